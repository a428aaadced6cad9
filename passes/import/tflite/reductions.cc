// Reductions, scans and normalisations.
#include <algorithm>
#include <cmath>

#include "passes/import/tflite/operator.h"
#include "passes/ir/fixed_math.h"
#include "passes/ir/windows.h"

namespace ingot::tflite {
namespace {

Shape ReducedAxes(const Operator& op) {
  return op.In(0).rank() == 0 ? Shape() : op.Ints(1, "the axes");
}

// Drops the reduced axes from `kept`, unless the options keep them.
Value WithoutAxes(const Operator& op, Value kept) {
  if (op.Flag("keep_dims")) return kept;
  return Reduce(kept, Combine::kMax, ReducedAxes(op), /*keep_dims=*/false);
}

template <Combine kCombine>
Value Reduction(Operator& op) {
  return WithoutAxes(op, Reduce(op.In(0), kCombine, ReducedAxes(op)));
}

template <bool kMean>
Value Summation(Operator& op) {
  const Value x = op.In(0);
  const Shape axes = ReducedAxes(op);
  if (op.IsQuantized()) {
    return WithoutAxes(op, QuantizedSum(x, op.InAffine(), op.OutAffine(), axes, kMean));
  }
  if (!kMean) return Reduction<Combine::kSum>(op);
  const Value mean = Mean(IsFloat(x.dtype()) ? x : Cast(x, DType::kI64), axes);
  return WithoutAxes(op, Cast(mean, x.dtype()));
}

Value ReduceProduct(Operator& op) {
  if (!op.IsQuantized()) return Reduction<Combine::kProduct>(op);
  const Value product = Reduce(op.Floats(0), Combine::kProduct, ReducedAxes(op));
  return WithoutAxes(op, Quantized(product, op.OutAffine(), Rounding::kTiesAway));
}

template <bool kLargest>
Value ArgExtreme(Operator& op) {
  const Value x = op.In(0);
  const int axis = x.Axis(op.Int(1, "the axis"));
  const Value position = op.builder().Add(op::TopK{axis, 1, kLargest}, {x});
  return Cast(Squeeze(position, axis), op.OutInfo().dtype());
}

Value TopKOperator(Operator& op) {
  const Value x = op.In(0);
  const int64_t k = op.In(1).constant() || !op.StatedShape() ? op.Int(1, "the result's size")
                                                             : op.StatedShape()->back();
  const Value positions = op.builder().Add(op::TopK{x.Axis(-1), k}, {x});
  op.SetOut(1, Cast(positions, op.OutInfo(1).dtype()));
  return GatherElements(x, positions, -1);
}

Value RunningSum(const Operator& op, Value x) {
  return Cumulative(x, op.Int(1, "the axis"), Combine::kSum, op.Flag("exclusive"),
                    op.Flag("reverse"));
}

Value CumulativeSum(Operator& op) {
  if (!op.IsQuantized()) return RunningSum(op, op.In(0));
  const Affine in = op.InAffine(), out = op.OutAffine();
  // The reference starts from minus the zero point, and this follows it.
  const Value sum = Centered(RunningSum(op, Centered(op.In(0), in.zero_point)), in.zero_point);
  const Rescale rescale = RescaleOf(std::ldexp(double{in.scale} / out.scale, -19));
  return Requantized(sum * (1 << 19), out.Limited({rescale}), out.dtype);
}

Value L2Normalization(Operator& op) {
  if (!op.IsQuantized()) {
    const Value x = op.In(0);
    return x / Max(Sqrt(Reduce(x * x, Combine::kSum, {-1})), 1e-6);
  }
  const Value x = Centered(op.In(0), op.InAffine().zero_point);
  const fixed::Factor inverse = fixed::InverseSqrt(Reduce(x * x, Combine::kSum, {-1}));
  // The uint8 kernel scales by 128 before it rounds; the int8 one adds 7 to the shift.
  const Value y = IsShifted(op.InInfo(0))
                      ? fixed::Times(x * 128, inverse)
                      : fixed::Times(x, {inverse.multiplier, inverse.shift + 7});
  return Saturated(y, DType::kI8);
}

Value LocalResponseNormalization(Operator& op) {
  const Value x = op.In(0);
  const int64_t radius = std::clamp<int64_t>(op.Option<int32_t>("radius"), 0, x.dim(-1));
  Window window = Window::Of({2 * radius + 1});
  window.pad_before = window.pad_after = {radius};
  const Value sums = Pool(Reshape(x * x, {-1, x.dim(-1), 1}), window, Combine::kSum);
  const Value base =
      Reshape(sums, x.shape()) * op.Option<float>("alpha") + op.Option<float>("bias");
  return x * Apply(Fn::kPow, base, -op.Option<float>("beta"));
}

}  // namespace

std::span<const Row> ReductionRows() {
  static constexpr Row kRows[] = {
      {"ARG_MAX", kNumbers | kBool, ArgExtreme<true>, "type?"},
      {"ARG_MIN", kNumbers | kBool, ArgExtreme<false>, "type?"},
      {"CUMSUM", kFloat | kInts | Only(DType::kI8), CumulativeSum, "exclusive reverse"},
      {"L2_NORMALIZATION", kFloat | kBytes, L2Normalization},
      {"LOCAL_RESPONSE_NORMALIZATION", kFloat, LocalResponseNormalization,
       "radius bias alpha beta"},
      {"MEAN", kNumbers, Summation<true>, "keep_dims"},
      {"REDUCE_ALL", kBool, Reduction<Combine::kMin>, "keep_dims"},
      {"REDUCE_ANY", kBool, Reduction<Combine::kMax>, "keep_dims"},
      {"REDUCE_MAX", kNumbers | kBool, Reduction<Combine::kMax>, "keep_dims"},
      {"REDUCE_MIN", kNumbers | kBool, Reduction<Combine::kMin>, "keep_dims"},
      {"REDUCE_PROD", kNumbers, ReduceProduct, "keep_dims",
       "Quantised values are multiplied as floats"},
      {"SUM", kNumbers, Summation<false>, "keep_dims"},
      {"TOPK_V2", kNumbers, TopKOperator},
  };
  return kRows;
}

}  // namespace ingot::tflite
