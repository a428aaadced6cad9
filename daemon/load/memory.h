#pragma once

// What Linux tells of memory.

#include <sys/types.h>

#include <cstdint>

namespace ingot {

// The machine's memory, or the limit of our control group (a container's, a systemd unit's).
int64_t AvailableMemory();

// Resident bytes that are not files': the kernel can drop a mapped model's pages by itself.
int64_t UsedMemory(pid_t process);

// Hands back to the system what the allocator holds unused.
void ReleaseFreeMemory();

}  // namespace ingot
