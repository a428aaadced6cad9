#include "client/cli/server_settings.h"

#include "support/diagnostic.h"
#include "support/locations.h"
#include "support/text.h"

namespace ingot::cli {
namespace {

bool IsSwitchedOn(const char* variable, const std::string& value) {
  const std::string word = LowerCase(value);
  if (word == "1" || word == "true" || word == "yes" || word == "on") return true;
  if (word == "0" || word == "false" || word == "no" || word == "off") return false;
  Fail(kUsageError, "{} is '{}', but must be 1, true, yes or on, or 0, false, no or off", variable,
       value);
}

}  // namespace

void ServerSettings::Define(Flags& flags) {
  const auto with_default = [](const char* variable, Flag& flag) {
    flag.help += fmt::format(" [${}]", variable);
    const std::optional<std::string> value = EnvironmentValue(variable);
    if (!value || (flag.is_switch() && !IsSwitchedOn(variable, *value))) return;
    try {
      flag.Apply(flag.is_switch() ? "" : *value);
    } catch (const Error& error) {
      Fail(kUsageError, "{}, which sets {}", variable, error.what());
    }
  };
  with_default(
      "INGOT_SERVER",
      flags.Add("--server", "ADDRESS",
                "HOST:PORT, grpcs://HOST:PORT, unix:PATH, or 'once' for a daemon that ends "
                "with this command (default: a private daemon)",
                &endpoint.address));
  // No flag takes the token itself, since other users can read a command line.
  endpoint.token = EnvironmentValue("INGOT_TOKEN").value_or("");
  with_default("INGOT_TOKEN_FILE",
               flags.Add("--token-file", "FILE", "The server's token, in place of $INGOT_TOKEN",
                         &endpoint.token_file));
  with_default("INGOT_TLS_CA", flags.Add("--tls-ca", "FILE", "Who signed the server's certificate",
                                         &endpoint.tls_ca));
  with_default("INGOT_TLS_CERT",
               flags.Add("--tls-cert", "FILE", "A client certificate", &endpoint.tls_cert));
  with_default("INGOT_TLS_KEY", flags.Add("--tls-key", "FILE", "Its key", &endpoint.tls_key));
  with_default("INGOT_RETRY_FOR",
               flags.Add("--retry-for", "SECONDS",
                         "How long to wait for a server (default: 5, or 600 if it is overloaded)",
                         [this](const std::string& text) {
                           retry_time = std::chrono::seconds(IntegerFlag(text, 0, 86400));
                         }));
  with_default(
      "INGOT_FALLBACK",
      flags.Switch("--fallback", "Compile on a private daemon if the server is down or full",
                   &fall_back));
}

}  // namespace ingot::cli
