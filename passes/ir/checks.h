#pragma once

#include "passes/ir/build.h"

// What a model may assume of its data, tested where it cannot be proved. A test is one pass over
// the data, apart from the kernels that use it, and those stay within their memory either way.
namespace ingot {

// Makes the run fail unless every element of `holds` is true.
void CheckAll(Value holds, Fault fault);

// Makes the run fail unless the integers `indices` lie in [lowest, highest]. Throws `invalid-model`
// if they are known not to.
void CheckIndices(Value indices, int64_t lowest, int64_t highest);

// `indices` into `axis` of `x`, checked, as int32.
Value IndicesInto(Value x, int64_t axis, Value indices);
// The same, where negative ones count from the end of the axis.
Value SignedIndicesInto(Value x, int64_t axis, Value indices);

// NumPy's take, checked, with no negative indices.
inline Value CheckedGather(Value x, Value indices, int64_t axis) {
  return Gather(x, IndicesInto(x, axis, indices), axis);
}

}  // namespace ingot
