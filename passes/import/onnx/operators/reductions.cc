#include <cmath>

#include "passes/import/onnx/operators/common.h"
#include "passes/ir/size.h"

namespace ingot::onnx_import {
namespace {

Shape ReducedAxes(const Call& call) {
  const Shape axes = call.ListFrom("axes", 1, "the axes of a reduction").value_or(Shape{});
  return axes.empty() && !call.Flag("noop_with_empty_axes") ? AxesFrom(call.input(0), 0) : axes;
}

using Reduction = std::function<Value(Value x, const Shape& axes, bool keep)>;

auto ReduceWith(Reduction reduce) {
  return [reduce = std::move(reduce)](const Call& call) {
    return reduce(call.input(0), ReducedAxes(call), call.Flag("keepdims", true));
  };
}

auto ReduceWith(Combine combine) {
  return ReduceWith(
      [combine](Value x, const Shape& axes, bool keep) { return Reduce(x, combine, axes, keep); });
}

// For the reductions that need floats but take integers too.
auto ReduceAsFloats(Reduction reduce) {
  return ReduceWith([reduce = std::move(reduce)](Value x, const Shape& axes, bool keep) {
    return Cast(reduce(IsFloat(x.dtype()) ? x : Cast(x, DType::kF64), axes, keep), x.dtype());
  });
}

Value SumOfMagnitudes(Value x, const Shape& axes, bool keep) {
  return Reduce(Abs(x), Combine::kSum, axes, keep);
}
Value SumOfSquares(Value x, const Shape& axes, bool keep) {
  return Reduce(x * x, Combine::kSum, axes, keep);
}
Value EuclideanNorm(Value x, const Shape& axes, bool keep) {
  return Sqrt(SumOfSquares(x, axes, keep));
}
Value LogOfSum(Value x, const Shape& axes, bool keep) {
  return Log(Reduce(x, Combine::kSum, axes, keep));
}

Value LogSumExp(Value x, const Shape& axes, bool keep) {
  const Value largest = Reduce(x, Combine::kMax, axes);
  const Value shift = Select(Less(Abs(largest), HUGE_VAL), largest, 0.0);
  const Value log = LogOfSum(Exp(x - shift), axes, keep);
  return log + Reshape(shift, log.shape());
}

auto PositionOfExtreme(bool largest) {
  return [largest](const Call& call) {
    const Value x = call.input(0);
    const int axis = x.Axis(call.Int("axis", 0));
    const bool last = call.Flag("select_last_index");
    Value index = call.b().Add(op::TopK{axis, 1, largest}, {last ? Reverse(x, axis) : x});
    if (last) index = (SizeAlong(x, axis) - 1).As(index.dtype(), call.b()) - index;
    return Cast(call.Flag("keepdims", true) ? index : Squeeze(index, axis), DType::kI64);
  };
}

Results DefineTopK(const Call& call) {
  const Value x = call.input(0);
  const int axis = x.Axis(call.Int("axis", -1));
  const int64_t k = call.has(1) ? call.KnownInt(1, "the size of a TopK") : call.Int("k");
  const Value index = call.b().Add(op::TopK{axis, k, call.Flag("largest", true)}, {x});
  return {GatherElements(x, index, axis), Cast(index, DType::kI64)};
}

// Each round doubles how many elements a result covers, and no exponent is ever positive.
Results DefineLogCumSumExp(const Call& call) {
  Value y = call.input(0);
  const int axis = y.Axis(call.Int("axis", 0));
  for (int64_t covered = 1; covered < y.dim(axis); covered *= 2) {
    Shape before(y.rank(), 0), after(y.rank(), 0);
    before[axis] = covered;
    after[axis] = -covered;
    const Value earlier = Pad(y, before, after, -HUGE_VAL), distance = Abs(y - earlier);
    const Value gap = Select(Equal(y, earlier), 0.0, distance);  // Of equal infinities too.
    const Value excess = Apply(Fn::kLog1p, Exp(-gap));
    y = Max(y, earlier) + excess;
  }
  return y;
}

auto CumulativeWith(Combine combine) {
  return [combine](const Call& call) {
    const Value x = call.input(0);
    return Cumulative(x, call.KnownInt(1, "the axis of a " + call.node().op), combine,
                      call.Flag("exclusive"), call.Flag("reverse"));
  };
}

}  // namespace

Operators ReductionOperators() {
  return {
      {"ArgMax", 1, PositionOfExtreme(true)},
      {"ArgMin", 1, PositionOfExtreme(false)},
      {"CumProd", 26, CumulativeWith(Combine::kProduct)},
      {"CumSum", 11, CumulativeWith(Combine::kSum)},
      {"LogCumSumExp", 29, DefineLogCumSumExp},
      {"ReduceL1", 1, ReduceWith(SumOfMagnitudes)},
      {"ReduceL2", 1, ReduceAsFloats(EuclideanNorm)},
      {"ReduceLogSum", 1, ReduceAsFloats(LogOfSum)},
      {"ReduceLogSumExp", 1, ReduceAsFloats(LogSumExp)},
      {"ReduceMax", 1, ReduceWith(Combine::kMax)},
      {"ReduceMean", 1, ReduceWith(Mean)},
      {"ReduceMin", 1, ReduceWith(Combine::kMin)},
      {"ReduceProd", 1, ReduceWith(Combine::kProduct)},
      {"ReduceSum", 1, ReduceWith(Combine::kSum)},
      {"ReduceSumSquare", 1, ReduceWith(SumOfSquares)},
      {"TopK", 1, DefineTopK},
  };
}

}  // namespace ingot::onnx_import
