#pragma once

#include "daemon/service/config.h"

namespace ingot {

// The folder for a daemon's tuning records and jobs, clear of the user's own files. What lies in
// the former data folder is moved there first; if that fails, it is used where it is. The caller
// holds the cache folder's lock.
Path SettleDataFolder(const DaemonConfig& config);

}  // namespace ingot
