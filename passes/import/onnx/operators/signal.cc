// Fourier transforms, and the windows and filter banks that go with them.

#include <numbers>

#include "passes/import/onnx/operators/common.h"
#include "passes/ir/checks.h"
#include "passes/ir/varying.h"

namespace ingot::onnx_import {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

Value FloatIota(Builder& b, int64_t size) { return Cast(Iota(b, size), DType::kF64); }

// The first `bins` of the transform of x[..., samples, 1 or 2], padded to `length`: [..., bins,
// parts]. One part is the real one.
Value Fourier(Value x, int64_t length, int64_t bins, bool inverse, int64_t parts = 2) {
  Builder& b = x.builder();
  Require(length > 0, "the length of a transform must be positive");
  Require(x.dim(-1) == 1 || x.dim(-1) == 2, "the last axis must hold a real or a complex number");
  x = Slice(x, -2, 0, std::min(x.dim(-2), length));
  const auto n = static_cast<double>(length);
  const Value sample = Unsqueeze(FloatIota(b, x.dim(-2)), 1);
  const Value turns = Cast(Apply(Fn::kRem, sample * FloatIota(b, bins), n), DType::kI32);
  const Value angles = FloatIota(b, length) * ((inverse ? kTurn : -kTurn) / n);
  const auto table = [&](Fn fn) {
    return Gather(Cast(Apply(fn, angles) / (inverse ? n : 1), x.dtype()), turns, 0);
  };
  const Value cos = table(Fn::kCos), sin = table(Fn::kSin);
  std::vector<Value> rows = {Stack({cos, sin}, -1)};
  if (x.dim(-1) == 2) rows.push_back(Stack({-sin, cos}, -1));
  const Value matrix = Stored(AsMatrix(Slice(Stack(rows, 1), 3, 0, parts), 2));
  Shape shape = x.shape();
  shape.end()[-2] = bins;
  shape.back() = parts;
  return Reshape(MatMul(AsMatrix(x, -2), matrix), shape);
}

// The real signal whose spectrum begins with x[..., bins, 2], and goes on as its mirror image.
Value InverseOfHalf(Value x, int64_t length) {
  x = Slice(x, -2, 0, std::min(x.dim(-2), length / 2 + 1));
  const Value twice_the_bin = Unsqueeze(FloatIota(x.builder(), x.dim(-2)), 1) * 2.0;
  const Value mirrored = NotEqual(Apply(Fn::kRem, twice_the_bin, static_cast<double>(length)), 0.0);
  return Fourier(x * (Cast(mirrored, x.dtype()) + 1.0), length, length, /*inverse=*/true,
                 /*parts=*/1);
}

Results DefineDft(const Call& call) {
  const Value x = call.input(0);
  const int64_t axis = call.has(2) ? call.KnownInt(2, "the axis of a DFT")
                                   : call.Int("axis", call.opset() < 20 ? 1 : -2);
  const bool from_half = call.Flag("onesided") && call.Flag("inverse");
  const int64_t length = call.has(1) ? call.KnownInt(1, "the length of a DFT")
                         : from_half ? 2 * (x.dim(axis) - 1)
                                     : x.dim(axis);
  if (from_half) return MoveAxis(InverseOfHalf(MoveAxis(x, axis, -2), length), -2, axis);
  const int64_t bins = call.Flag("onesided") ? length / 2 + 1 : length;
  return MoveAxis(Fourier(MoveAxis(x, axis, -2), length, bins, call.Flag("inverse")), -2, axis);
}

Results DefineStft(const Call& call) {
  constexpr std::string_view kPurpose = "the frames of an STFT";
  const Value x = call.input(0).rank() == 2 ? Unsqueeze(call.input(0), 2) : call.input(0, 3);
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
  return Fourier(frames, length, call.Flag("onesided", true) ? length / 2 + 1 : length,
                 /*inverse=*/false);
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
      "A matrix product, so its weights grow with the square of the length";
  return {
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
