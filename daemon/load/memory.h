#pragma once

// What Linux tells of this process's memory.

#include <sys/types.h>

#include <cstdint>

namespace ingot {

// The machine's memory, or the limit of our control group (a container's, a systemd unit's).
int64_t AvailableMemory();

// Resident bytes that are not files': the kernel can drop a mapped model's pages by itself.
int64_t UsedMemory();

// Hands back to the system what the allocator holds unused.
void ReleaseFreeMemory();

// How many pages a thread of this process has touched for the first time.
int64_t PageFaultsOf(pid_t thread);

}  // namespace ingot
