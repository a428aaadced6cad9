// Fourier transforms, and the windows and filter banks that go with them.

#include <numbers>
#include <set>

#include "passes/import/onnx/operators/common.h"
#include "passes/import/onnx/scope.h"
#include "passes/import/sized_idioms.h"
#include "passes/ir/checks.h"
#include "passes/ir/fourier.h"
#include "passes/ir/varying.h"

namespace ingot::onnx_import {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

Value FloatIota(Builder& b, int64_t size) { return Cast(Iota(b, size), DType::kF64); }

// x[..., n, 1 or 2] cut or padded to [..., length, 2].
Value FittedSpectrum(Value x, int64_t length) {
  Shape after(x.rank(), 0);
  after.end()[-2] = length - x.dim(-2);
  after.back() = 2 - x.dim(-1);
  return Pad(x, Shape(x.rank(), 0), after, 0.0);
}

// The first `bins` of the transform of x[..., samples, 1 or 2], padded to `length`.
Value Fourier(Value x, int64_t length, int64_t bins, bool inverse) {
  Require(length > 0, "the length of a transform must be positive");
  Require(x.dim(-1) == 1 || x.dim(-1) == 2, "the last axis must hold a real or a complex number");
  if (x.dim(-1) == 1 && !inverse && bins == length / 2 + 1)
    return RealFourier(Squeeze(x, -1), length);
  return Slice(ComplexFourier(FittedSpectrum(x, length), inverse), -2, 0, bins);
}

Results DefineDft(const Call& call) {
  const Value x = call.input(0);
  const int64_t axis = call.has(2) ? call.KnownInt(2, "the axis of a DFT")
                                   : call.Int("axis", call.opset() < 20 ? 1 : -2);
  if (x.varies(axis) || x.varies(-1)) RefuseSizes("a DFT along an axis that varies", x);
  const bool from_half = call.Flag("onesided") && call.Flag("inverse");
  const int64_t length = call.has(1) ? call.KnownInt(1, "the length of a DFT")
                         : from_half ? 2 * (x.dim(axis) - 1)
                                     : x.dim(axis);
  if (from_half) {
    Require(length > 0, "the length of a transform must be positive");
    const Value spectrum = FittedSpectrum(MoveAxis(x, axis, -2), length / 2 + 1);
    return MoveAxis(Unsqueeze(InverseRealFourier(spectrum, length), -1), -2, axis);
  }
  const int64_t bins = call.Flag("onesided") ? length / 2 + 1 : length;
  const Value spectrum = Fourier(MoveAxis(x, axis, -2), length, bins, call.Flag("inverse"));
  return call.scope().session().spectra.emplace_back(MoveAxis(spectrum, -2, axis));
}

Results DefineStft(const Call& call) {
  constexpr std::string_view kPurpose = "the frames of an STFT";
  const Value x = call.input(0).rank() == 2 ? Unsqueeze(call.input(0), 2) : call.input(0, 3);
  if (call.has(2) && call.input(2).varies()) RefuseSizes("the window of an STFT", call.input(2));
  const int64_t step = call.KnownInt(1, kPurpose);
  const int64_t length = call.has(2)   ? call.input(2, 1).dim(0)
                         : call.has(3) ? call.KnownInt(3, kPurpose)
                                       : x.dim(1);
  Require(step > 0 && length > 0 && length <= x.dim(1),
          "frames of {}, {} apart, do not fit {} samples", length, step, x.dim(1));
  CheckAtMost(length, SizeAlong(x, 1), Fault::kShape, call.b());
  const Size count = (SizeAlong(x, 1) - length).FloorOver(step) + 1;
  const Value starts = Unsqueeze(IotaOf(call.b(), count), 1) * static_cast<double>(step);
  Value frames = Gather(x, starts + Iota(call.b(), length), 1);
  if (call.has(2)) frames = frames * Unsqueeze(call.input(2), 1);
  const int64_t bins = call.Flag("onesided", true) ? length / 2 + 1 : length;
  return call.scope().session().spectra.emplace_back(
      Fourier(frames, length, bins, /*inverse=*/false));
}

bool ComesFromAnyOf(Value x, const std::vector<Value>& sources) {
  std::set<ValueId> seen;
  for (std::vector<Value> open = {x}; !open.empty() && !sources.empty();) {
    const Value value = open.back();
    open.pop_back();
    if (std::ranges::count(sources, value) > 0) return true;
    if (value.producer() == nullptr || !seen.insert(value.id()).second) continue;
    for (const ValueId operand : value.producer()->operands)
      open.emplace_back(&x.builder(), operand);
  }
  return false;
}

// Exporters write a bin's phase as atan(im / re). Our transform gives an empty bin exact zeros,
// where others leave rounding noise, so its phase must be atan2's zero and not NaN.
Results DefineAtan(const Call& call) {
  const Value x = call.input(0);
  if (!x.Is(Fn::kDiv) || !ComesFromAnyOf(x, call.scope().session().spectra))
    return Apply(Fn::kAtan, x);
  const Value re_is_zero = Equal(x.operand(1), 0.0);
  return Apply(Fn::kAtan, Select(And(Equal(x.operand(0), 0.0), re_is_zero), 0.0, x));
}

// a0 - a1 cos(t) + a2 cos(2t), for t over one turn.
auto CosineWindow(double a0, double a1, double a2) {
  return [=](const Call& call) {
    const int64_t size = call.KnownInt(0, "the size of a window");
    const Value t = FloatIota(call.b(), size) * kTurn /
                    static_cast<double>(call.Flag("periodic", true) ? size : size - 1);
    const Value second = Apply(Fn::kCos, t * 2.0) * a2;
    return Stored(Cast(a0 - Apply(Fn::kCos, t) * a1 + second,
                       call.TypeAttribute("output_datatype", DType::kF32)));
  };
}

Results DefineMelWeightMatrix(const Call& call) {
  constexpr std::string_view kPurpose = "the shape of a MelWeightMatrix";
  const int64_t bands = call.KnownInt(0, kPurpose), length = call.KnownInt(1, kPurpose);
  const auto number = [&](int index) { return Cast(OnlyElement(call.input(index)), DType::kF64); };
  // Mels are proportional to this, and only their spacing matters.
  const Value low = Apply(Fn::kLog1p, number(3) / 700.0),
              high = Apply(Fn::kLog1p, number(4) / 700.0);
  const Value spacing = (high - low) / static_cast<double>(bands + 2), rate = number(2);
  const Value hertz = Apply(Fn::kExpm1, FloatIota(call.b(), bands + 2) * spacing + low) * 700.0;
  const Value edges = Apply(Fn::kFloor, hertz * static_cast<double>(length + 1) / rate);
  const Value left = Slice(edges, 0, 0, bands), peak = Slice(edges, 0, 1, bands),
              right = Slice(edges, 0, 2, bands);
  const Value bin = Unsqueeze(FloatIota(call.b(), length / 2 + 1), 1), offset = bin - peak;
  const Value rise = peak - left, fall = right - peak;
  const Value width = Max(Select(Less(offset, 0.0), rise, fall), 1.0);
  return Stored(
      Cast(Relu(1.0 - Abs(offset) / width), call.TypeAttribute("output_datatype", DType::kF32)));
}

}  // namespace

Operators SignalOperators() {
  constexpr std::string_view kAsProduct =
      "A matrix product if the length has a prime factor above 5";
  return {
      {"Atan", 7, DefineAtan, "Of the result of a `DFT` or `STFT`, the phase `Atan(0 / 0)` is 0"},
      {"BlackmanWindow", 17, CosineWindow(0.42, 0.5, 0.08)},
      {"DFT", 17, DefineDft, kAsProduct},
      {"HammingWindow", 17, CosineWindow(25.0 / 46, 21.0 / 46, 0)},
      {"HammingWindow", 29,
       [](const Call& c) {
         return CosineWindow(c.Float("alpha", 0.54f), c.Float("beta", 0.46f), 0)(c);
       }},
      {"HannWindow", 17, CosineWindow(0.5, 0.5, 0)},
      {"MelWeightMatrix", 17, DefineMelWeightMatrix},
      {"STFT", 17, DefineStft, kAsProduct},
  };
}

}  // namespace ingot::onnx_import
