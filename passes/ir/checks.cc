#include "passes/ir/checks.h"

#include <numeric>

#include "passes/ir/ranges.h"
#include "support/diagnostic.h"

namespace ingot {

void CheckAll(Value holds, Fault fault) {
  Shape axes(holds.rank());
  std::iota(axes.begin(), axes.end(), 0);
  holds.builder().Add(op::Check{fault}, {Reduce(holds, Combine::kMin, axes)});
}

void CheckIndices(Value indices, int64_t lowest, int64_t highest) {
  if (!IsInteger(indices.dtype())) Fail(code::kInvalidModel, "indices must be integers");
  if (const std::optional<Constant> known = indices.constant()) {
    for (const int64_t index : known->Load().ToInts()) {
      if (index >= lowest && index <= highest) continue;
      Fail(code::kInvalidModel, "the index {} is out of range: it must be from {} to {}", index,
           lowest, highest);
    }
    return;
  }
  if (RangeOf(indices.builder().graph(), indices.id()).IsWithin(lowest, highest)) return;
  const bool narrow = SizeOf(indices.dtype()) < 4 || indices.dtype() == DType::kI32;
  const Value wide = Cast(indices, narrow ? DType::kI32 : DType::kI64);
  const Value from_lowest = GreaterEqual(wide, static_cast<double>(lowest));
  CheckAll(And(from_lowest, LessEqual(wide, static_cast<double>(highest))), Fault::kIndex);
}

Value IndicesInto(Value x, int64_t axis, Value indices) {
  CheckIndices(indices, 0, x.dim(axis) - 1);
  return Cast(indices, DType::kI32);
}

Value SignedIndicesInto(Value x, int64_t axis, Value indices) {
  CheckIndices(indices, -x.dim(axis), x.dim(axis) - 1);
  const Value index = Cast(indices, DType::kI32);
  if (RangeOf(x.builder().graph(), indices.id()).low >= 0) return index;
  const Value negative = Less(index, 0.0);
  return Select(negative, index + static_cast<double>(x.dim(axis)), index);
}

}  // namespace ingot
