#pragma once

#include "passes/ir/size.h"

// What a model may assume of its data, tested where it cannot be proved. A test is one pass over
// the data, apart from the kernels that use it, and those stay within their memory either way.
namespace ingot {

// Makes the run fail unless every element of `holds` is true.
void CheckAll(Value holds, Fault fault);

// Makes the run fail unless the integers `indices` lie in [lowest, highest]. Throws `invalid-model`
// if they are known not to.
void CheckIndices(Value indices, const Size& lowest, const Size& highest);

// Make the run fail unless two sizes compare so. Throw `invalid-model` if they never can.
void CheckEqual(const Size& a, const Size& b, Builder& builder);
void CheckAtMost(const Size& a, const Size& b, Fault fault, Builder& builder);

// Makes the run fail if `divisor` has an integer zero. Throws `invalid-model` if it is known to.
Value Divisor(Value divisor);

// `indices` into `axis` of `x`, checked, as int32.
Value IndicesInto(Value x, int64_t axis, Value indices);
// The same, where negative ones count from the end of the axis.
Value SignedIndicesInto(Value x, int64_t axis, Value indices);

// NumPy's take, checked, with no negative indices.
inline Value CheckedGather(Value x, Value indices, int64_t axis) {
  return Gather(x, IndicesInto(x, axis, indices), axis);
}

}  // namespace ingot
