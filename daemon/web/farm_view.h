#pragma once

#include <string>

#include "html/html.h"

namespace ingot {

struct Daemon;

// A team's workers, and the curves of its latest tuning jobs.
Html FarmView(Daemon& daemon, const std::string& team);

}  // namespace ingot
