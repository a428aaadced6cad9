// Resizing, and the Fourier transform.
#include <algorithm>
#include <cmath>

#include "passes/import/tflite/operator.h"
#include "passes/ir/fixed_math.h"
#include "passes/ir/fourier.h"
#include "passes/ir/resize.h"
#include "passes/ir/sequence.h"

namespace ingot::tflite {
namespace {

// Tables of positions and sines are made at compile time, so their sizes are bounded.
constexpr int64_t kLongestResizedAxis = 1 << 20;
// One spatial axis of a resize. The step between samples is `from` / `to`.
struct ResizedAxis {
  int axis;
  int64_t size, new_size, from, to;
  bool half_pixel;

  ResizedAxis(const Operator& op, int index)
      : axis(index), size(op.In(0, 4).dim(index)), half_pixel(op.Flag("half_pixel")) {
    const bool stated = !op.In(1).constant() && op.StatedShape() && op.StatedShape()->size() == 4;
    const Shape sizes = stated ? Shape{(*op.StatedShape())[1], (*op.StatedShape())[2]}
                               : op.Ints(1, "the result's size");
    op.Require(sizes.size() == 2 && sizes[axis - 1] > 0, "it needs a positive height and width");
    new_size = sizes[axis - 1];
    if (new_size > kLongestResizedAxis) {
      Fail(code::kOverLimit, "a resized axis has at most {} elements", kLongestResizedAxis);
    }
    const int corner = op.Flag("align_corners") && new_size > 1 ? 1 : 0;
    from = size - corner;
    to = new_size - corner;
  }

  float step() const { return static_cast<float>(from) / static_cast<float>(to); }
  // Where a bilinear resize of floats samples its input.
  float Source(int64_t i) const {
    const float offset = half_pixel ? 0.5f : 0;
    return (static_cast<float>(i) + offset) * step() - offset;
  }
};

Value ResizeToNearest(Operator& op) {
  std::vector<Shape> sources(4);
  for (const ResizedAxis& a : {ResizedAxis(op, 1), ResizedAxis(op, 2)}) {
    for (int64_t i = 0; i < a.new_size; ++i) {
      const float at = (static_cast<float>(i) + (a.half_pixel ? 0.5f : 0)) * a.step();
      sources[a.axis].push_back(TruncateToInt(op.Flag("align_corners") ? std::round(at) : at));
    }
  }
  return ResizeNearest(op.In(0), sources);
}

// The two neighbours of each output position, and their shares: of 1 for floats, else of 1024.
struct Taps {
  Value source[2], share[2];

  Taps(Builder& b, const ResizedAxis& a, DType type) {
    const double whole = IsFloat(type) ? 1 : 1024;
    const int64_t step = (1024 * a.from + a.to / 2) / a.to;
    Shape lows, highs;
    std::vector<double> shares;
    for (int64_t i = 0; i < a.new_size; ++i) {
      const double at =
          IsFloat(type) ? a.Source(i) : (i * step + (a.half_pixel ? step / 2 - 512 : 0)) / whole;
      lows.push_back(std::max<int64_t>(TruncateToInt(at), 0));
      highs.push_back(std::min(TruncateToInt(std::ceil(at)), a.size - 1));
      shares.push_back((at - static_cast<double>(lows.back())) * whole);
    }
    Shape shape(4 - a.axis, 1);
    shape[0] = a.new_size;
    source[0] = b.Ints(DType::kI32, lows);
    source[1] = b.Ints(DType::kI32, highs);
    share[1] = b.Const(Tensor::FromDoubles({type, shape}, shares));
    share[0] = whole - share[1];
  }

  Value Table() const {
    return Concat(
        {Reshape(source[0], {-1, 1}), Reshape(source[1], {-1, 1}), Reshape(share[1], {-1, 1})}, 1);
  }
};

Value ResizeBilinearFloats(Operator& op) {
  Value x = op.In(0);
  for (const ResizedAxis& a : {ResizedAxis(op, 2), ResizedAxis(op, 1)}) {
    std::vector<double> sources(a.new_size);
    for (int64_t i = 0; i < a.new_size; ++i) sources[i] = a.Source(i);
    x = ResizeFiltered(x, a.axis, sources, {});
  }
  return x;
}

Value ResizeBilinear(Operator& op) {
  if (IsFloat(op.In(0).dtype())) return ResizeBilinearFloats(op);
  // uint8 is interpolated in floats, and int16 would overflow int32.
  const Value x = Stated(op.In(0), op.InInfo(0));
  const DType type = x.dtype() == DType::kU8 ? DType::kF32 : DType::kI64;
  const DType across = IsFloat(type) ? type : DType::kI32;
  const Taps rows(op.builder(), ResizedAxis(op, 1), across);
  const Taps columns(op.builder(), ResizedAxis(op, 2), across);
  if (x.dtype() == DType::kI8) {
    const Value row_table = rows.Table();
    return Bilinear(x, row_table, columns.Table());
  }
  const auto corner = [&](int row, int column) {
    return Cast(Gather(Gather(x, rows.source[row], 1), columns.source[column], 2), across);
  };
  Value sum;
  const auto add = [&](Value term) { sum = sum ? sum + term : term; };
  for (const int i : {0, 1}) {
    if (IsFloat(type)) {  // The reference's order, which decides how uint8 rounds.
      for (const int row : {0, 1}) add(corner(row, i) * rows.share[row] * columns.share[i]);
    } else {
      const Value left = corner(i, 0) * columns.share[0];
      const Value line = Cast(left + corner(i, 1) * columns.share[1], type);
      add(line * Cast(rows.share[i], type));
    }
  }
  if (IsFloat(type)) return Cast(sum + 0.5, x.dtype());
  const Value away = sum + (1 << 19) - Cast(Less(sum, 0), type);
  return Cast(fixed::Right(away, 20), x.dtype());
}

Value RealFourier2d(Operator& op) {
  const Shape lengths = op.Ints(1, "the transform's size");
  op.Require(lengths.size() == 2 && lengths[0] > 0 && lengths[1] > 0,
             "the transform needs two positive lengths");
  // Longer inputs are cropped; shorter ones count as padded with zeros.
  const Value x = op.In(0);
  Shape after(x.rank(), 0);
  after.end()[-2] = lengths[0] - x.dim(-2);
  Value spectrum = RealFourier(Pad(x, Shape(x.rank(), 0), after, 0), lengths[1]);
  if (lengths[0] > 1)
    spectrum = MoveAxis(ComplexFourier(MoveAxis(spectrum, -3, -2), false), -2, -3);
  const Slot z{.value = Squeeze(Slice(spectrum, -1, 0, 1), -1),
               .imaginary = Squeeze(Slice(spectrum, -1, 1, 1), -1)};
  op.SetOut(0, z);
  return {};
}

}  // namespace

std::span<const Row> ResampleRows() {
  static constexpr Row kRows[] = {
      {"RESIZE_BILINEAR", kReal, ResizeBilinear, "old_height? old_width? align_corners half_pixel"},
      {"RESIZE_NEAREST_NEIGHBOR", kAny, ResizeToNearest, "align_corners half_pixel"},
      {"RFFT2D", kFloat, RealFourier2d, "",
       "A matrix product if a length has a prime factor above 5"},
  };
  return kRows;
}

}  // namespace ingot::tflite
