#include "support/samples/wav.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "support/diagnostic.h"

namespace ingot {
namespace {

template <typename T>
T RiffValue(std::string_view bytes, size_t at) {
  if (at + sizeof(T) > bytes.size()) Fail(code::kInvalidInput, "the WAV file is cut short");
  T value;
  std::memcpy(&value, bytes.data() + at, sizeof value);
  return value;
}

double WavSample(std::string_view bytes, bool is_float) {
  if (is_float) return bytes.size() == 4 ? RiffValue<float>(bytes, 0) : RiffValue<double>(bytes, 0);
  if (bytes.size() == 1) return (RiffValue<uint8_t>(bytes, 0) - 128) / 128.0;
  int32_t value = 0;
  std::memcpy(reinterpret_cast<char*>(&value) + 4 - bytes.size(), bytes.data(), bytes.size());
  return std::ldexp(value, -31);
}

}  // namespace

std::optional<std::string_view> RiffChunk(std::string_view file, std::string_view name) {
  for (size_t at = 12; at + 8 <= file.size();) {
    const size_t size = RiffValue<uint32_t>(file, at + 4);
    // A recorder that writes to a pipe cannot know the size, and gives the largest.
    if (file.substr(at, 4) == name) return file.substr(at + 8, size);
    at += 8 + size + size % 2;
  }
  return std::nullopt;
}

bool IsWavFile(std::string_view file) {
  return file.starts_with("RIFF") && file.size() >= 12 && file.substr(8, 4) == "WAVE";
}

Sound DecodeWav(std::string_view file) {
  constexpr int kIntegers = 1, kFloats = 3, kExtensible = 0xfffe;
  const std::string_view format = RiffChunk(file, "fmt ").value_or("");
  const std::string_view data = RiffChunk(file, "data").value_or("");
  const int kind =
      RiffValue<uint16_t>(format, RiffValue<uint16_t>(format, 0) == kExtensible ? 24 : 0);
  const size_t channels = RiffValue<uint16_t>(format, 2);
  const size_t width = (RiffValue<uint16_t>(format, 14) + 7) / 8;
  if (kind == kFloats ? width != 4 && width != 8 : kind != kIntegers || width == 0 || width > 4) {
    Fail(code::kInvalidInput, "the WAV file is compressed: save it as PCM");
  }
  Sound sound{.sample_rate = RiffValue<uint32_t>(format, 4)};
  if (channels == 0 || sound.sample_rate == 0 || data.size() < channels * width) {
    Fail(code::kInvalidInput, "the WAV file holds no sound");
  }
  sound.samples.resize(data.size() / (channels * width));
  for (size_t i = 0; i < sound.samples.size() * channels; ++i) {
    sound.samples[i / channels] +=
        WavSample(data.substr(i * width, width), kind == kFloats) / channels;
  }
  return sound;
}

Tensor SoundStack(const Sound& sound, const ModelPort& port, int64_t hop) {
  constexpr int64_t kMostStacked = int64_t{1} << 28;
  const DType dtype = port.type.dtype;
  const int64_t window = port.type.elements(), length = std::ssize(sound.samples);
  if (WithoutUnitAxes(port.type.shape).size() != 1 || !(IsFloat(dtype) || IsSigned(dtype))) {
    throw Error({.code = code::kInvalidInput,
                 .message = fmt::format("it is sound, but '{}' is {}, which is no row of samples",
                                        port.name, port.type.ToString()),
                 .hint = "a model that takes features needs its front end: see --front-end"});
  }
  if (port.sample_rate != 0 && port.sample_rate != sound.sample_rate) {
    throw Error({.code = code::kInvalidInput,
                 .message = fmt::format("it has {} samples a second, but '{}' takes {}",
                                        sound.sample_rate, port.name, port.sample_rate),
                 .hint = fmt::format("resample it: sox IN.wav -r {} OUT.wav", port.sample_rate)});
  }
  const int64_t count = 1 + CeilDiv(std::max<int64_t>(length - window, 0), hop);
  if (count > kMostStacked / window) {
    Fail(code::kOverLimit, "its windows hold more than {} samples: split it", kMostStacked);
  }
  const bool is_real = IsFloat(dtype) || port.scale != 0;
  const double loudest = is_real ? 1 : dtype == DType::kI8 ? 128 : 32768;
  return Tensor::Build<double>({DType::kF64, {count, window}}, [&](double* out) {
    for (int64_t i = 0; i < count * window; ++i) {
      const int64_t at = i / window * hop + i % window;
      if (at < length) out[i] = sound.samples[at] * loudest;
    }
  });
}

}  // namespace ingot
