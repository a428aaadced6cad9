#pragma once

#include <functional>

#include "passes/import/regions.h"

// TensorFlow Lite Micro's audio front end, bit for bit: the steps that its signal operators expose,
// and the whole. Magnitudes are uint32.
namespace ingot::sensor {

// Fractions of 2^`fraction_bits`, for even and odd bands.
struct NoiseRule {
  int64_t smoothing[2], memory[2];
  int64_t least_signal, smoothing_bits, fraction_bits = 14;
  bool clamps = false;  // The estimate never exceeds the signal.
};
// Gives the signal without its noise, and renews the estimate of that.
Value SubtractNoise(Value signal, Value& noise, const NoiseRule& rule);

// Per-channel energy normalisation. `gains` is an int16 table of quadratics, one for each octave.
Value ControlGain(Value signal, Value noise, Value gains, int64_t shift);

// `scale` times the natural logarithm, or zero for 0 and 1.
Value ScaledLog(Value x, int64_t scale);

inline constexpr int64_t kMostUnrolledFrames = 4;

// Stacks what `features` gives, of the type `row`, for each frame of the vector `sound`. Many
// frames are taken in a loop, so that only one is in memory.
Value ForEachFrame(Value sound, int64_t size, int64_t step, const TensorType& row, Values& carried,
                   const std::function<Value(Value frame, Values& carried)>& features);

struct MicroSettings {
  int64_t rate, window, step, bands;  // Hertz, samples, samples, and a count.
  float low, high;
  int64_t smoothing_bits;
  float even_smoothing, odd_smoothing, least_signal;
  bool controls_gain;
  float gain_strength, gain_offset;
  int64_t gain_bits;
  bool takes_log;
  int64_t log_shift;

  // What is wrong with them, or an empty string.
  std::string Problem() const;
};

// uint32 [frames, bands] from the int16 vector `sound`. `noise` starts as a zero for each band.
Value MicroLevels(Value sound, Value& noise, const MicroSettings& settings);
// The uint16 feature of each of those.
Value MicroFeatures(Value levels, const MicroSettings& settings);
// The same as int8, as firmware makes them: 0 to 666 over the whole range.
Value MicroFeatureBytes(Value levels, const MicroSettings& settings);

}  // namespace ingot::sensor
