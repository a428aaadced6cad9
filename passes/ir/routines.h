#pragma once

#include <string_view>
#include <vector>

#include "passes/ir/build.h"

// The kinds of op::Routine. Unless a comment says otherwise, one works on each row of the last axis
// of its first operand. Integer ones have the bits of TensorFlow Lite Micro's signal library.
namespace ingot {

enum class RoutineKind : uint8_t {
  // (int16 x, int16 weights[n]), {shift}: (x * weights) >> shift, saturated.
  kWindow,
  // (int16 x), {restarts}: int32[..., 1], how far left the row can be shifted. No shift holds
  // -32768, so it is passed over, or with `restarts` so is all before it, and the negative samples
  // that rise from it.
  kHeadroom,
  // (x, and for int16 perhaps an int32[..., 1] to shift it left by), {length}: the transform of the
  // real `x`, padded to `length`, as [..., length / 2 + 1, 2]. See fourier.h.
  kFourier,
  // (int16 x[..., 2 n]), {start, end}: uint32[..., n], the sum of the squares of each pair from
  // `start` to
  // `end`, and zero elsewhere.
  kEnergy,
  // (x, weights), {start, width, start, width...}: the weighted sum of each band. The weights of
  // the bands follow one another. Floats give floats, and uint32 by uint16 gives uint64.
  kFilterBank,
  // (uint64 x): the nearest square root of each element as uint32, but not rounded up to 2^16.
  kRoot,
  // (int8 x, int32 table[256]), {bytes of a result}: see SoftmaxByTable in integer_ops.h.
  kSoftmax,
  // (state, fresh): the elements of both in order, less as many of the first as `fresh` has, in the
  // shape of `state`. It works in place.
  kSlide,
  // These are in sequence.h.
  kTimeFilters,
  kLstmCell,
  kLstmHidden,
  kBilinear,
};

inline bool IsByRows(RoutineKind kind) { return kind < RoutineKind::kSlide; }
std::string_view RoutineName(RoutineKind kind);
// Throws `invalid-model` if the operands do not suit it.
TensorType RoutineType(const op::Routine& routine, const std::vector<TensorType>& operands);
Value DecomposeRoutine(const op::Routine& routine, const std::vector<Value>& operands);

// No kernel takes sizes that vary, so on such operands it adds the decomposition, or a transform of
// all the rows that there is room for.
Value Routine(RoutineKind kind, const std::vector<Value>& operands, Shape settings = {});

// The weighted sums of `x`, with a row of `weights` for each and a column for each element of a row
// of `x`. The zeros at the ends of the rows are neither stored nor multiplied.
Value FilterBank(Value x, const std::vector<std::vector<double>>& weights);

// `shape` with `last` in place of its last size.
Shape WithLastSizes(Shape shape, const Shape& last);

}  // namespace ingot
