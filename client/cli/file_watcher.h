#pragma once

#include <chrono>
#include <functional>
#include <set>

#include "support/files.h"

namespace ingot::cli {

// Waits until the files have stopped changing and no program has one open for writing, so that a
// slow exporter's half-written model is not compiled. A file that stays open but unchanged for
// half a minute counts as written. `pause` must take about the time that it is given.
//
// It looks at the paths, not at inotify's events: that also serves files that are replaced or
// deleted, symbolic links that are turned, and network and container mounts.
void AwaitQuiet(const std::set<Path>& paths,
                const std::function<void(std::chrono::milliseconds)>& pause);

}  // namespace ingot::cli
