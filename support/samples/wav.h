#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "support/model_port.h"

// WAV files. Any bytes are safe to decode: what cannot be read throws `invalid-input`, with a
// message that leaves naming the file to the caller.
namespace ingot {

struct Sound {
  int64_t sample_rate = 0;
  std::vector<double> samples;  // From -1 to 1: the mean of the file's channels.

  double SecondsAt(int64_t sample) const {
    return static_cast<double>(sample) / static_cast<double>(sample_rate);
  }
};

bool IsWavFile(std::string_view file);
// Integers of 8 to 32 bits, or floats.
Sound DecodeWav(std::string_view file);

// `sound` as a stack of real numbers for `port`, one item every `hop` samples, with silence after
// its end. Plain integers span their type's range. Throws if the port is for another rate.
Tensor SoundStack(const Sound& sound, const ModelPort& port, int64_t hop);

// The first chunk of that name in a RIFF file, as WAV and WebP files are.
std::optional<std::string_view> RiffChunk(std::string_view file, std::string_view name);

}  // namespace ingot
