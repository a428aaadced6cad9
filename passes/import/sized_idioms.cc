#include "passes/import/sized_idioms.h"

#include <cmath>

#include "passes/ir/checks.h"

namespace ingot {

void RefuseSizes(std::string_view what, Value x) {
  throw Error(
      {.code = code::kDynamicShape,
       .message = fmt::format("{} needs fixed sizes, but is given {}", what, DescribeSizes(x)),
       .hint = "give the inputs one shape, or several with --shape, or end the model before "
               "this node with --cut-at TENSOR"});
}

Value RangeBetween(ImportContext& context, const std::string& name, Value start, Value limit,
                   Value delta) {
  Builder& b = start.builder();
  for (Value* number : {&start, &limit, &delta}) *number = Reshape(*number, {});
  const std::optional<Size> first = Size::OfNumber(start), last = Size::OfNumber(limit);
  const int64_t step = Size::OfNumber(delta).value_or(0).known().value_or(0);
  Size count;
  if (first && last && step != 0) {
    count = (step > 0 ? *last - *first : *first - *last).AtLeast(0).CeilOver(std::abs(step));
  } else {
    CheckAll(NotEqual(delta, 0.0), Fault::kShape);
    const DType real = IsFloat(start.dtype()) ? start.dtype() : DType::kF64;
    const Value span = Cast(limit - start, real);
    count = Size::Of(Cast(Apply(Fn::kCeil, span / Cast(delta, real)), DType::kI64)).AtLeast(0);
  }
  const Value steps = Cast(IotaOf(b, context.Bounded(name, {count}, b)[0]), start.dtype());
  return steps * delta + start;
}

Value PositionsOfBest(Value x, int axis, const Size& k, bool largest) {
  Builder& b = x.builder();
  if (k.known()) return b.Add(op::TopK{axis, *k.known(), largest}, {x});
  CheckAtMost(0, k, Fault::kShape, b);
  CheckAtMost(k, SizeAlong(x, axis), Fault::kShape, b);
  const int64_t most = std::min(k.most(), x.dim(axis));
  Sizes sizes = SizesOfAxes(x);
  sizes[axis] = k.AtLeast(0).AtMost(most);
  const Tensor worst = IdentityOf(largest ? Combine::kMax : Combine::kMin, x.dtype());
  const Value all = Filled(x, b.Const(Constant::Literal(worst)));
  return Limited(b.Add(op::TopK{axis, most, largest}, {all}), sizes);
}

// Compares all pairs, which takes time but next to no memory.
Distinct FindDistinct(Value x, bool sorted) {
  Builder& b = x.builder();
  const Size count = SizeAlong(x, 0);
  const Value rows = Reshape(x, {x.dim(0), -1});
  const Value mine = Unsqueeze(rows, 1), other = Unsqueeze(rows, 0);
  const Value place = IotaOf(b, count, x.dim(0));
  const auto first_where = [&](Value holds) {
    const Value at = Select(holds, Iota(b, holds.dim(-1)), static_cast<double>(holds.dim(-1)));
    return Reduce(at, Combine::kMin, {-1}, /*keep_dims=*/false);
  };
  const Value same = Reduce(Equal(mine, other), Combine::kMin, {2}, /*keep_dims=*/false);
  const Value first = Min(first_where(same), place), is_first = Equal(first, place);
  Value precedes = Less(place, Unsqueeze(first, 1));
  if (sorted && rows.dim(1) == 1) precedes = Squeeze(Less(other, mine), 2);
  if (sorted && rows.dim(1) > 1) {
    const Value lower = first_where(Less(other, mine));
    precedes = Less(lower, first_where(Less(mine, other)));
  }
  const auto tally = [&](Value holds) {
    return Reduce(Select(holds, b.IntLiteral(DType::kI32, 1), 0.0), Combine::kSum, {-1}, false);
  };
  const Value which = tally(And(precedes, is_first));
  const Value blank = Limited(Full(b, place.type(), 0), 0, Size::Of(tally(is_first)));
  return {b.Add(op::Scatter{0}, {blank, which, first}),
          b.Add(op::Scatter{0, Combine::kSum}, {blank, which, Full(b, place.type(), 1)}), which};
}

Value SampledAt(Value x, int axis, Value sources) {
  const Value last = (SizeAlong(x, axis) - 1).As(DType::kI32, x.builder());
  return Gather(x, Min(Cast(sources, DType::kI32), last), axis);
}

Taps LinearTaps(Value at) {
  const Value below = Apply(Fn::kFloor, at), fraction = at - below;
  return {{below, 1.0 - fraction}, {below + 1.0, fraction}};
}

Taps CubicTaps(Value at, double a) {
  const auto near = [a](Value d) { return (d * (a + 2) - (a + 3)) * d * d + 1.0; };
  const auto far = [a](Value d) { return ((d - 5.0) * d + 8.0) * d * a - 4 * a; };
  const Value below = Apply(Fn::kFloor, at), t = at - below;
  return {{below - 1.0, far(t + 1.0)},
          {below, near(t)},
          {below + 1.0, near(1.0 - t)},
          {below + 2.0, far(2.0 - t)}};
}

Value SampledBy(Value x, int axis, const Taps& taps) {
  Value sum;
  for (const Tap& tap : taps) {
    Shape spread(x.rank() - axis, 1);
    spread[0] = tap.weight.dim(0);
    const Value term =
        SampledAt(x, axis, tap.position) * Reshape(Cast(tap.weight, x.dtype()), spread);
    sum = sum ? sum + term : term;
  }
  return sum;
}

}  // namespace ingot
