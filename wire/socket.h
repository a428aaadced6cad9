#pragma once

#include <string>

#include "support/files.h"

namespace ingot::wire {

// A non-blocking connection to the Unix socket at `path`; empty if nothing listens there.
FileDescriptor ConnectUnix(const std::string& path);

}  // namespace ingot::wire
