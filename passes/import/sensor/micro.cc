#include "passes/import/sensor/micro.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "passes/ir/fixed_math.h"
#include "passes/ir/integer_ops.h"
#include "passes/ir/routines.h"

namespace ingot::sensor {
namespace {

using fixed::Left;
using fixed::Right;

constexpr int kWeightBits = 12;  // Of the window and of the filter bank.

Value WideProduct(Value a, Operand b) { return Cast(a, DType::kU64) * b; }
Value HighPart(Value wide, int64_t shift) {
  return Cast(Right(wide, static_cast<double>(shift)), DType::kU32);
}

// The `bits` that follow the leading one.
Value LeadingFraction(Value x, Value zeros, int bits) {
  return Cast(And(Right(Left(x, And(zeros, 31)), 31 - bits), (1 << bits) - 1), DType::kI32);
}

// log(1 + x) as the reference gets it from newlib or glibc: by a series in float32, with 1 + x as a
// power of two times 1 + f. The rounded logarithm would change two of the usual filter bank's
// weights.
float SingleLog1p(float x) {
  constexpr float kLn2High = 0x1.62e3p-1f, kLn2Low = 0x1.2fefa2p-17f;
  const float sum = 1 + x;
  const int octave = std::ilogb(sum * std::numbers::sqrt2_v<float>);
  const float f = octave == 0 ? x : std::ldexp(sum, -octave) - 1;
  const float lost = octave == 0 ? 0 : (sum >= 2 ? 1 - (sum - x) : x - (sum - 1)) / sum;
  const float s = f / (2 + f), half_square = 0.5f * f * f, k = static_cast<float>(octave);
  float series = 0;
  for (int power = 15; power > 1; power -= 2)
    series = s * s * (2 / static_cast<float>(power) + series);
  return k * kLn2High - ((half_square - (s * (half_square + series) + (k * kLn2Low + lost))) - f);
}

// The tables are computed in float32, as the reference's are. Cosines and powers go through float64
// here, so that the last bit of this machine's library does not reach them.
float MicroMel(float hertz) { return 1127.0f * SingleLog1p(hertz / 700.0f); }
double MicroWeight(float fraction) { return std::floor(fraction * (1 << kWeightBits) + 0.5f); }

int64_t TransformLength(const MicroSettings& s) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(s.window)));
}

// By which a root of the filter bank's sums falls short of the true magnitude.
int CorrectionBits(const MicroSettings& s) {
  return std::countr_zero(static_cast<uint64_t>(TransformLength(s))) - kWeightBits / 2;
}

Value MicroWindow(Builder& b, int64_t size) {
  const float turn = std::numbers::pi_v<float> * 2 / static_cast<float>(size);
  std::vector<double> weights;
  for (int64_t i = 0; i < size; ++i) {
    const double angle = turn * (static_cast<float>(i) + 0.5f);
    weights.push_back(MicroWeight(0.5f - 0.5f * static_cast<float>(std::cos(angle))));
  }
  return b.Const(Tensor::FromDoubles({DType::kI16, {size}}, weights));
}

// Each bin is shared between the two bands whose centres lie around it.
std::vector<std::vector<double>> MicroBands(const MicroSettings& s) {
  const int64_t last = TransformLength(s) / 2;
  const float bin_hertz = 0.5f * static_cast<float>(s.rate) / static_cast<float>(last);
  const float low = MicroMel(s.low),
              spacing = (MicroMel(s.high) - low) / static_cast<float>(s.bands + 1);
  std::vector<std::vector<double>> rows(s.bands, std::vector<double>(last + 1));
  auto bin = static_cast<int64_t>(1.5f + s.low / bin_hertz);
  float below = low;
  for (int64_t band = 0; band <= s.bands; ++band) {
    const float above = low + spacing * static_cast<float>(band + 1);
    for (float mel; bin <= last && (mel = MicroMel(static_cast<float>(bin) * bin_hertz)) <= above;
         ++bin) {
      const float falling = (above - mel) / (above - below);
      if (band > 0) rows[band - 1][bin] = MicroWeight(falling);
      if (band < s.bands) rows[band][bin] = MicroWeight(1 - falling);
    }
    below = above;
  }
  return rows;
}

Value MicroGains(Builder& b, const MicroSettings& s) {
  const auto gain = [&](double noise) {
    const float level = std::ldexp(static_cast<float>(noise),
                                   CorrectionBits(s) - static_cast<int>(s.smoothing_bits));
    const auto power =
        static_cast<float>(std::pow(double{level + s.gain_offset}, double{-s.gain_strength}));
    const float scaled = std::ldexp(power, static_cast<int>(s.gain_bits));
    return TruncateToInt(std::min<float>(scaled, INT16_MAX) + 0.5f);
  };
  std::vector<int64_t> table = {gain(0), gain(1)};
  for (int octave = 1; octave < 32; ++octave) {
    const double start = std::ldexp(1, octave);
    const int64_t first = gain(start), half_rise = gain(1.5 * start) - first,
                  rise = gain(2 * start) - first;
    const int64_t slope = 4 * half_rise - rise;
    table.insert(table.end(),
                 {first, static_cast<int16_t>(slope), static_cast<int16_t>(rise - slope), 0});
  }
  return b.Ints(DType::kI16, table);
}

}  // namespace

Value SubtractNoise(Value signal, Value& noise, const NoiseRule& rule) {
  Builder& b = signal.builder();
  const auto by_band = [&](const int64_t(&pair)[2]) {
    std::vector<int64_t> factors(signal.elements());
    for (size_t band = 0; band < factors.size(); ++band) factors[band] = pair[band % 2];
    return Cast(b.Ints(DType::kU32, factors), DType::kU64);
  };
  const auto bits = static_cast<double>(rule.smoothing_bits);
  const Value scaled = Left(signal, bits), fresh = WideProduct(scaled, by_band(rule.smoothing));
  noise = HighPart(fresh + WideProduct(noise, by_band(rule.memory)), rule.fraction_bits);
  if (rule.clamps) noise = Min(noise, scaled);
  const Value least =
      HighPart(WideProduct(signal, static_cast<double>(rule.least_signal)), rule.fraction_bits);
  return Max(Right(scaled - Min(noise, scaled), bits), least);
}

Value ControlGain(Value signal, Value noise, Value gains, int64_t shift) {
  const Value zeros = fixed::LeadingZeros(noise), fraction = LeadingFraction(noise, zeros, 10);
  const Value small = Cast(Min(noise, 2), DType::kI32);
  const Value octave = Max(122 - Cast(zeros, DType::kI32) * 4, small);
  const auto term = [&](int index) { return Cast(Gather(gains, octave + index, 0), DType::kI32); };
  const Value curve = Right(term(2) * fraction, 5), slope = curve + term(1) * 32;
  const Value rise = Right(slope * fraction + (1 << 14), 15);
  const Value gain = Cast(Cast(rise + term(0), DType::kI16), DType::kU32);
  const Value ratio = HighPart(WideProduct(signal, Cast(gain, DType::kU64)), shift);
  const Value quiet = Right(ratio * ratio, 20), loud = Right(ratio, 6) - 64;
  return Select(Less(ratio, 8192), quiet, loud);
}

Value ScaledLog(Value x, int64_t scale) {
  // How far log2(1 + f) lies above f, in units of 2^-16.
  std::vector<int64_t> bulges;
  for (int i = 0; i <= 128; ++i)
    bulges.push_back(std::llround(65536 * (std::log2(1 + i / 128.0) - i / 128.0)));
  const Value table = x.builder().Ints(DType::kU16, bulges);
  const Value zeros = fixed::LeadingZeros(x), fraction = LeadingFraction(x, zeros, 16);
  const Value segment = Right(fraction, 9), bulge = Cast(Gather(table, segment, 0), DType::kI32);
  const Value change = Cast(Gather(table, segment + 1, 0), DType::kI32) - bulge;
  const Value part = Right(change * And(fraction, 511), 16) + bulge + fraction;
  const Value whole = Left(31 - zeros, 16), log2 = whole + Cast(part, DType::kU32);
  const Value log = HighPart(WideProduct(log2, std::round(65536 * std::numbers::ln2)) + 32768, 16);
  const Value scaled = Right(log * static_cast<double>(scale) + 32768, 16);
  return Select(Greater(x, 1), scaled, 0);
}

Value ForEachFrame(Value sound, int64_t size, int64_t step, const TensorType& row, Values& carried,
                   const std::function<Value(Value, Values&)>& features) {
  const int64_t frames = (sound.dim(0) - size) / step + 1;
  if (frames <= kMostUnrolledFrames) {
    Values rows;
    for (int64_t i = 0; i < frames; ++i)
      rows.push_back(Unsqueeze(features(Slice(sound, 0, i * step, size), carried), 0));
    return Concat(rows, 0);
  }
  Builder& b = sound.builder();
  carried.push_back(Full(b, {row.dtype, {frames, row.elements()}}, 0));
  carried = Repeat(b, frames, carried, [&](Value index, const Values& before) {
    Values after(before.begin(), before.end() - 1);
    const Value fresh =
        features(DynamicSlice(sound, 0, index * static_cast<double>(step), size), after);
    after.push_back(DynamicUpdate(before.back(), 0, index, Unsqueeze(fresh, 0)));
    return after;
  });
  const Value rows = carried.back();
  carried.pop_back();
  return rows;
}

std::string MicroSettings::Problem() const {
  const auto is_fraction = [](float x) { return x >= 0 && x <= 1; };
  if (window < 3 || window > 16384 || step < 1 || step > window)
    return "the window must have 3 to 16384 samples, and the step at most as many";
  if (bands < 1 || bands > 1024) return "there must be 1 to 1024 bands";
  if (!(low >= 0 && low < high && 2 * high <= static_cast<float>(rate)))
    return "the bands must lie between zero and half the sample rate";
  if (!is_fraction(even_smoothing) || !is_fraction(odd_smoothing) || !is_fraction(least_signal))
    return "the noise's factors must lie between 0 and 1";
  if (std::max({smoothing_bits, gain_bits, log_shift}) > 31 ||
      std::min(smoothing_bits, log_shift) < 0)
    return "a count of bits must be 0 to 31";
  if (controls_gain &&
      !(gain_bits >= CorrectionBits(*this) + 12 && smoothing_bits >= CorrectionBits(*this) &&
        gain_offset >= 0 && std::isfinite(gain_strength)))
    return "the gain control has too few bits for this window, or a negative offset";
  return "";
}

Value MicroLevels(Value sound, Value& noise, const MicroSettings& s) {
  Builder& b = sound.builder();
  const auto fraction = [](float x) { return static_cast<int64_t>(x * (1 << 14)); };
  const int64_t even = fraction(s.even_smoothing), odd = fraction(s.odd_smoothing);
  const NoiseRule rule{
      {even, odd}, {(1 << 14) - even, (1 << 14) - odd}, fraction(s.least_signal), s.smoothing_bits};
  const Value window = MicroWindow(b, s.window),
              gains = s.controls_gain ? MicroGains(b, s) : Value();
  const auto bands = MicroBands(s);
  const int correction = CorrectionBits(s);

  // Every frame shares one table of weights.
  std::optional<std::pair<op::Routine, Value>> bank;
  const auto filtered = [&](Value energy) {
    if (bank) return b.Add(bank->first, {energy, bank->second});
    const Value sums = FilterBank(energy, bands);
    if (const auto routine = sums.As<op::Routine>()) bank = {*routine, sums.operand(1)};
    return sums;
  };
  Values carried = {noise};
  const Value rows = ForEachFrame(
      sound, s.window, s.step, {DType::kU32, {s.bands}}, carried,
      [&](Value frame, Values& estimate) {
        frame = Routine(RoutineKind::kWindow, {frame, window}, {kWeightBits});
        const Value shift = Routine(RoutineKind::kHeadroom, {frame}, {0});
        const Value spectrum = Routine(RoutineKind::kFourier, {frame, shift}, {TransformLength(s)});
        const Value energy =
            Routine(RoutineKind::kEnergy, {Reshape(spectrum, {-1})}, {0, spectrum.dim(0)});
        const Value roots = Routine(RoutineKind::kRoot, {filtered(energy)});
        const Value y =
            SubtractNoise(Right(roots, And(Cast(shift, DType::kU32), 15)), estimate[0], rule);
        return gains ? ControlGain(y, estimate[0], gains, s.gain_bits - correction - 12) : y;
      });
  noise = carried[0];
  return rows;
}

Value MicroFeatures(Value levels, const MicroSettings& s) {
  if (!s.takes_log) return Cast(Min(levels, UINT16_MAX), DType::kU16);
  const int correction = CorrectionBits(s);
  const Value corrected = correction < 0 ? Right(levels, -correction) : Left(levels, correction);
  return Cast(Min(ScaledLog(corrected, int64_t{1} << s.log_shift), UINT16_MAX), DType::kU16);
}

// They rise with the level unless a step wraps, and soon saturate, so a table usually holds all.
Value MicroFeatureBytes(Value levels, const MicroSettings& s) {
  constexpr int64_t kMostTabulated = 4096;
  const auto bytes = [&](Value x) {
    const Value features = Cast(MicroFeatures(x, s), DType::kU32);
    return Saturated(Cast((features * 256 + 333) / 666, DType::kI32) + INT8_MIN, DType::kI8);
  };
  Builder scratch;
  std::vector<int64_t> all(kMostTabulated);
  std::iota(all.begin(), all.end(), 0);
  std::vector<int64_t> table =
      bytes(scratch.Ints(DType::kU32, all)).constant().value().Load().ToInts();
  const bool may_wrap = CorrectionBits(s) > 5 || s.log_shift > 10;
  if (may_wrap || table.back() != INT8_MAX) return bytes(levels);
  table.erase(std::ranges::find(table, INT8_MAX) + 1, table.end());
  const Value index = Cast(Min(levels, static_cast<double>(table.size() - 1)), DType::kI32);
  return Gather(levels.builder().Ints(DType::kI8, table), index, 0);
}

}  // namespace ingot::sensor
