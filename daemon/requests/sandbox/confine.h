#pragma once

#include <cstdint>
#include <string>

namespace ingot::sandbox {

// The exit status of a confined process that has reached its limit on memory.
inline constexpr int kOutOfMemoryStatus = 77;
inline constexpr int kMostCpuSeconds = 3600;

// Leaves this process its memory, up to `memory_bytes`, its threads and the descriptors that it has
// or is sent. It can then open no file or socket, and start, signal or trace no process. This is a
// seccomp filter, which needs no privilege, namespace or Landlock. Returns why the filter could not
// be installed, or nothing; the limits hold either way. Call it before any thread starts.
std::string ConfineThisProcess(int64_t memory_bytes);

}  // namespace ingot::sandbox
