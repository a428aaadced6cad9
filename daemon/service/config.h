#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daemon/backends/backend.h"
#include "daemon/requests/library/toolchains.h"
#include "daemon/service/shared_settings.h"
#include "support/files.h"

namespace ingot {

// A daemon's settings: its flags, over its config file, over the defaults.
struct DaemonConfig {
  std::vector<std::string> listen;  // Empty for the socket in the cache folder.
  Path cache_dir;
  int64_t cache_size = int64_t{20} << 30;
  Path data_dir;         // For what is not disposable. Not made until something needs it.
  Path former_data_dir;  // Where release 0.1 kept that, if it was elsewhere.
  ToolchainSettings toolchains;
  BackendSettings backends;
  SharedSettings shared;

  // Started by a client: it exits when idle, or when its cache folder is deleted.
  bool is_private = false;
  // Also has a temporary cache, and exits when its standard input ends.
  bool once = false;
};

// Nothing after printing help, the version or a new token. Throws a usage Error, or one that names
// the line of a mistake in the config file.
std::optional<DaemonConfig> LoadDaemonConfig(int argc, const char* const* argv);

}  // namespace ingot
