#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string_view>

#include "ingot/v1/farm.pb.h"

// What every party to farm.proto agrees on.
namespace ingot::wire {

inline constexpr size_t kFarmPartBytes = 512 << 10;
inline constexpr int kMostRepeats = 100'000;
inline constexpr auto kFarmHeartbeat = std::chrono::seconds(10);
inline constexpr auto kFarmSilenceLimit = std::chrono::seconds(60);

// Passes a tensor's bytes to `send`, as at least one part.
inline void SplitTensor(int index, std::string_view bytes,
                        const std::function<void(v1::TensorPart)>& send) {
  size_t offset = 0;
  do {
    v1::TensorPart part;
    part.set_index(index);
    part.set_offset(offset);
    part.set_data(std::string(bytes.substr(offset, kFarmPartBytes)));
    send(std::move(part));
  } while ((offset += kFarmPartBytes) < bytes.size());
}

}  // namespace ingot::wire
