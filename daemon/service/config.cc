#include "daemon/service/config.h"

#include "daemon/access/tokens.h"
#include "support/diagnostic.h"
#include "support/flags/flags.h"
#include "support/flags/settings_file.h"
#include "support/locations.h"

namespace ingot {
namespace {

std::string CheckedAddress(const std::string& text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos || colon == 0 || colon + 1 == text.size()) {
    Fail(kUsageError, "'{}' is neither HOST:PORT nor unix:PATH", text);
  }
  if (!text.starts_with("unix:")) IntegerFlag(text.substr(colon + 1), 0, 65535);
  return text;
}

// Each of these is a flag, and also a key of the config file.
void DefineSettings(DaemonConfig& config, Flags& flags) {
  flags
      .Add(
          "--listen", "ADDRESS",
          "HOST:PORT or unix:PATH; port 0 picks a free one (default: a socket in the cache folder)",
          [&](const std::string& text) { config.listen.push_back(CheckedAddress(text)); })
      .Repeated();
  flags.Add("--cache-dir", "DIR", "The cache (default: $INGOT_CACHE_DIR, or ~/.cache/ingot)",
            &config.cache_dir);
  flags.Add("--cache-size", "SIZE", "The cache's limit (default: $INGOT_CACHE_SIZE, or 20G)",
            [&](const std::string& text) { config.cache_size = ByteSizeFlag(text); });
  flags.Add("--data-dir", "DIR",
            "Tuning records (default: ~/.local/share/ingot, or a named cache's folder there)",
            &config.data_dir);
  flags
      .Add("--toolchain", "NAME=COMPILER",
           "A C compiler for --emit lib, in order of preference (default: the usual ones on PATH)",
           [&](const std::string& text) {
             config.toolchains.configured.push_back(PairFlag(text, "NAME=COMPILER"));
           })
      .Repeated();
  flags.Add("--backends-dir", "DIR",
            "Vendors' compilers (default: $INGOT_BACKENDS_DIR, or ~/.local/share/ingot/backends)",
            &config.backends.folder);
  flags.Add("--backend-timeout", "SECONDS", "The longest that one of them may run (default: 7200)",
            [&](const std::string& text) {
              config.backends.timeout = std::chrono::seconds(IntegerFlag(text, 1, 1'000'000));
            });
  flags.Add("--backend-memory", "SIZE", "The address space that one of them may use (default: 64G)",
            [&](const std::string& text) { config.backends.memory_limit = ByteSizeFlag(text); });
  flags.Add("--jobs", "N", "How many C compilers may run at once (default: one per core)",
            &config.toolchains.jobs);
}

void ChooseFolders(DaemonConfig& config) {
  if (config.cache_dir.empty()) config.cache_dir = NamedCacheDir().value_or(Path());
  const Path usual_data =
      (config.cache_dir.empty() ? UserDataDir() : DataDirOfCache(config.cache_dir)).value_or("");
  if (config.data_dir.empty()) config.data_dir = usual_data;
  if (!config.cache_dir.empty() && config.data_dir == usual_data) {
    config.former_data_dir = std::filesystem::absolute(config.cache_dir / "records");
  }
  if (config.cache_dir.empty()) config.cache_dir = UserCacheDir().value_or(Path());
  if (config.cache_dir.empty() && !config.once) {
    Fail(kUsageError, "HOME is not set, so --cache-dir must name the cache's folder");
  }
  Path& backends = config.backends.folder;
  if (backends.empty()) backends = EnvironmentValue("INGOT_BACKENDS_DIR").value_or("");
  if (backends.empty() && UserDataDir()) backends = *UserDataDir() / "backends";
  for (Path* folder : {&config.cache_dir, &config.data_dir, &backends}) {
    if (!folder->empty()) *folder = std::filesystem::absolute(*folder);
  }
}

}  // namespace

std::optional<DaemonConfig> LoadDaemonConfig(int argc, const char* const* argv) {
  DaemonConfig config;
  Path file;
  std::vector<CommandSyntax> syntax(1);
  syntax[0].summary = "Ingot's daemon: compiles neural networks to C, and caches the work";
  Flags& flags = syntax[0].flags;
  DefineSettings(config, flags);
  config.shared.Define(flags);
  const Flags settings = flags;
  flags.Add("--config", "FILE", "A TOML file of these settings; flags override it", &file);
  std::string grant;
  flags.Add("--add-token", "TEAM=ROLE",
            "Add a token for compile, worker or admin to the --tokens file, print it, and exit",
            &grant);
  flags.Switch("--private", "For clients: exit when idle", &config.is_private);
  flags.Switch("--once", "For clients: use a temporary cache, and exit when standard input ends",
               &config.once);

  if (const auto size = EnvironmentValue("INGOT_CACHE_SIZE"))
    flags.Find("--cache-size")->Apply(*size);
  const std::optional<ParsedCommand> parsed = ParseCommandLine("ingotd", syntax, argc, argv);
  if (!parsed) return std::nullopt;
  if (!file.empty()) {
    SettingsTable table = ReadSettingsFile(file);
    for (const std::string& name : parsed->flags_given) table.Drop(name);
    table.ApplyTo(settings);
  }
  if (!grant.empty()) {
    if (config.shared.access.tokens.empty()) Fail(kUsageError, "--add-token needs --tokens");
    fmt::print("{}\n", AddToken(config.shared.access.tokens, grant));
    return std::nullopt;
  }
  // A private daemon's clients look for it in its cache folder.
  if (config.is_private) config.listen.clear();
  // A temporary one reads the same file, and may run beside the one that has the page's port.
  if (config.once) config.shared.web.clear();
  config.toolchains.allow_any_installed = config.is_private;
  ChooseFolders(config);
  std::vector<std::string> addresses = config.listen;
  if (!config.shared.web.empty()) addresses.push_back(config.shared.web);
  CheckListening(config.shared.access, addresses);
  return config;
}

}  // namespace ingot
