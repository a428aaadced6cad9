#pragma once

#include <string>

namespace ingot {

struct Daemon;

// What the daemon has counted, and the state of its parts now, in Prometheus's text format.
std::string ScrapeMetrics(Daemon& daemon);

}  // namespace ingot
