#include "passes/ir/checks.h"

#include <algorithm>
#include <numeric>

#include "passes/ir/ranges.h"
#include "support/diagnostic.h"

namespace ingot {

void CheckAll(Value holds, Fault fault) {
  Shape axes(holds.rank());
  std::iota(axes.begin(), axes.end(), 0);
  holds.builder().Add(op::Check{fault}, {Reduce(holds, Combine::kMin, axes)});
}

void CheckEqual(const Size& a, const Size& b, Builder& builder) {
  const Size gap = a - b;
  if (gap == 0) return;
  if (gap.least() > 0 || gap.most() < 0)
    Fail(code::kInvalidModel, "the sizes {} and {} must be equal", a.ToString(), b.ToString());
  CheckAll(Equal(gap.value(builder), 0.0), Fault::kShape);
}

void CheckAtMost(const Size& a, const Size& b, Fault fault, Builder& builder) {
  const Size excess = a - b;
  if (excess.most() <= 0) return;
  if (excess.least() > 0)
    Fail(code::kInvalidModel, "the size {} must be at most {}", a.ToString(), b.ToString());
  CheckAll(LessEqual(excess.value(builder), 0.0), fault);
}

void CheckIndices(Value indices, const Size& lowest, const Size& highest) {
  if (!IsInteger(indices.dtype())) Fail(code::kInvalidModel, "indices must be integers");
  Builder& b = indices.builder();
  if (indices.elements() == 0) return;
  if (const std::optional<Constant> known = indices.constant()) {
    const auto [low, high] = std::ranges::minmax(known->Load().ToInts());
    if (low < lowest.least() || high > highest.most()) {
      Fail(code::kInvalidModel, "the index {} is out of range: it must be from {} to {}",
           low < lowest.least() ? low : high, lowest.least(), highest.most());
    }
    CheckAtMost(lowest, low, Fault::kIndex, b);
    return CheckAtMost(high, highest, Fault::kIndex, b);
  }
  if (RangeOf(b.graph(), indices.id()).IsWithin(lowest.most(), highest.least())) return;
  const bool narrow = SizeOf(indices.dtype()) < 4 || indices.dtype() == DType::kI32;
  const Value wide = Cast(indices, narrow ? DType::kI32 : DType::kI64);
  const Value from_lowest = GreaterEqual(wide, lowest.As(wide.dtype(), b));
  CheckAll(And(from_lowest, LessEqual(wide, highest.As(wide.dtype(), b))), Fault::kIndex);
}

Value Divisor(Value divisor) {
  if (IsFloat(divisor.dtype()) || divisor.elements() == 0) return divisor;
  if (const std::optional<Constant> known = divisor.constant()) {
    if (std::ranges::count(known->Load().ToInts(), 0) > 0)
      Fail(code::kInvalidModel, "an integer is divided by zero");
    return divisor;
  }
  const ValueRange range = RangeOf(divisor.builder().graph(), divisor.id());
  if (range.low <= 0 && range.high >= 0) CheckAll(NotEqual(divisor, 0.0), Fault::kDomain);
  return divisor;
}

Value IndicesInto(Value x, int64_t axis, Value indices) {
  CheckIndices(indices, 0, SizeAlong(x, axis) - 1);
  return Cast(indices, DType::kI32);
}

Value SignedIndicesInto(Value x, int64_t axis, Value indices) {
  const Size size = SizeAlong(x, axis);
  CheckIndices(indices, 0 - size, size - 1);
  const Value index = Cast(indices, DType::kI32);
  if (RangeOf(x.builder().graph(), indices.id()).low >= 0) return index;
  const Value negative = Less(index, 0.0);
  return Select(negative, index + size.As(DType::kI32, x.builder()), index);
}

}  // namespace ingot
