#pragma once

#include <cstdint>

namespace ingot::sandbox {

// `ingotd FLAG MEMORY_BYTES` is a compile's process, with its Channel as descriptor 3.
inline constexpr char kChildFlag[] = "--compile-process";

// Confines this process, waits for one job, does it and exits.
[[noreturn]] void RunChild(int64_t memory_bytes);

}  // namespace ingot::sandbox
