#include "daemon/service/shared_settings.h"

#include "support/diagnostic.h"

namespace ingot {
namespace {

Flags::Setter SizeSetter(int64_t& size) {
  return [&size](const std::string& text) { size = ByteSizeFlag(text); };
}

void DefineAccessSettings(SharedSettings& settings, Flags& flags) {
  AccessSettings& access = settings.access;
  flags.Add("--tokens", "FILE", "Require one of these tokens; see --add-token", &access.tokens);
  flags.Add("--tls-cert", "FILE", "Serve TCP with TLS: the certificate chain", &access.tls_cert);
  flags.Add("--tls-key", "FILE", "The certificate's key", &access.tls_key);
  flags.Add("--tls-client-ca", "FILE", "Require client certificates that this authority signed",
            &access.tls_client_ca);
  flags.Switch("--allow-insecure", "Serve other users and machines without TLS, tokens or seccomp",
               &access.allow_insecure);
  flags.Switch("--share-kernels", "Let teams reuse each other's kernels, which show layers' shapes",
               &settings.share_kernels);
  flags.Switch("--separate-kernels", "Keep them apart, as by default, despite --share-kernels",
               &settings.separate_kernels);
}

void DefineLoadSettings(SharedSettings& settings, Flags& flags) {
  LoadLimits& load = settings.load;
  flags.Add("--compiles", "N", "Compiles that run at once (default: one per core, at least 2)",
            &load.compiles);
  flags.Add("--team-compiles", "N", "How many of those one team may have (default: all)",
            &load.team_compiles);
  flags.Add("--queue", "N", "Compiles that may wait for a turn (default: 1000)", &load.queue);
  flags.Add("--team-queue", "N", "How many of those one team may have (default: 250)",
            &load.team_queue);
  flags.Add("--calls", "N", "Calls in progress at once (default: 2000)", &settings.calls);
  flags.Add("--team-calls", "N", "How many of those one team may have (default: 1000)",
            &settings.team_calls);
  flags.Add("--memory-budget", "SIZE", "Memory for all compiles (default: 3/4 of what there is)",
            SizeSetter(load.memory_budget));
  flags.Add("--max-model-size", "SIZE", "Of all the files of one compile (default: 64G)",
            SizeSetter(settings.max_model_size));
  flags.Add("--compile-timeout", "SECONDS",
            "For one compile, not counting its wait (default: none)", &load.compile_seconds);
  flags.Add("--drain-timeout", "SECONDS", "For calls to finish after SIGTERM (default: 20)",
            &settings.drain_seconds);
}

// The address of another server, and the files that it takes to be let in.
void DefineEndpoint(const std::string& flag, std::string help, wire::EndpointSettings& endpoint,
                    Flags& flags) {
  flags.Add(flag, "ADDRESS", std::move(help), [&endpoint](const std::string& text) {
    endpoint.address = wire::Endpoint({.address = text}).address();
  });
  flags.Add(flag + "-token", "FILE", "A bearer token for it", &endpoint.token_file);
  flags.Add(flag + "-tls-ca", "FILE", "The authority of its certificate (default: the system's)",
            &endpoint.tls_ca);
  flags.Add(flag + "-tls-cert", "FILE", "A client certificate for it", &endpoint.tls_cert);
  flags.Add(flag + "-tls-key", "FILE", "That certificate's key", &endpoint.tls_key);
}

void DefineRemoteCacheSettings(cache::RemoteSettings& remote, Flags& flags) {
  DefineEndpoint("--remote-cache", "A Remote Execution API cache to share with other daemons",
                 remote.server, flags);
  flags.Add("--remote-cache-instance", "NAME", "Its instance name", &remote.instance);
  flags.Add("--remote-cache-secret", "FILE", "The key with which the daemons encrypt its entries",
            &remote.secret_file);
  flags.Add("--remote-cache-timeout", "SECONDS", "For one call to it (default: 2)",
            [&remote](const std::string& text) {
              remote.timeout = std::chrono::seconds(IntegerFlag(text, 1, 3600));
            });
}

void DefineExecutorSettings(cache::ExecutorSettings& executor, Flags& flags) {
  DefineEndpoint("--executor", "A Remote Execution API server to run C compilers and tools on",
                 executor.server, flags);
  flags.Add("--executor-instance", "NAME", "Its instance name", &executor.instance);
  flags
      .Add("--executor-platform", "NAME=VALUE", "A property that chooses its workers",
           [&executor](const std::string& text) {
             executor.platform.insert(PairFlag(text, "NAME=VALUE"));
           })
      .Repeated();
  flags.Switch("--executor-trusted", "Also send it actions that carry weights", &executor.trusted);
  flags.Add("--executor-jobs", "N", "Its actions at once, for one build or job (default: 16)",
            &executor.jobs);
  flags.Add("--executor-wait", "SECONDS",
            "For a free worker, before the daemon does the work (default: 30)",
            &executor.wait_seconds);
}

}  // namespace

void SharedSettings::Define(Flags& flags) {
  DefineAccessSettings(*this, flags);
  DefineLoadSettings(*this, flags);
  flags.Add("--web", "HOST:PORT", "Serve the web page and /metrics here",
            [this](const std::string& text) {
              const size_t colon = text.rfind(':');
              if (colon == std::string::npos || colon == 0 || text.starts_with("unix:")) {
                Fail(kUsageError, "'{}' is not HOST:PORT", text);
              }
              IntegerFlag(text.substr(colon + 1), 0, 65535);
              web = text;
            });
  flags.Choice("--log-format", {"text", "json"}, "Of the lines on standard error (default: text)",
               &log_format);
  DefineRemoteCacheSettings(remote_cache, flags);
  DefineExecutorSettings(executor, flags);
  DefineEndpoint("--coordinator", "The daemon that runs the farm and writes tuning records",
                 coordinator, flags);
}

std::unique_ptr<cache::RemoteTier> SharedSettings::OpenRemoteTier() const {
  if (remote_cache.server.address.empty()) return nullptr;
  // These change under their keys, or only describe what this daemon holds.
  return std::make_unique<cache::RemoteTier>(
      remote_cache, std::set<std::string>{"answers", "chunks", "history", "sample"});
}

}  // namespace ingot
