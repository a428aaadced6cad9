#pragma once

#include <optional>

#include "passes/ir/routines.h"

// The routines of integer sequence models, with the bits of TensorFlow Lite Micro. Each builder
// below adds one, and says what its operands are.
namespace ingot {

// Whether a routine can take the rescale: it must shift right.
inline bool ShiftsRight(Rescale rescale) { return rescale.multiplier != 0 && rescale.shift < 0; }

// int8 [batch, units]: each `rank` rows of ring[batch, filters, memory] times their weights, plus
// bias. Both are int16. The rings' newest elements lie at `head`, and weights start with the
// oldest.
Value TimeFilters(Value ring, Value head, Value weights, Value bias, int64_t rank, Rescale rescale,
                  int32_t zero);

// Both take an LSTM's two int16 Q3 projections, [batch, 4 * units], in the order input, forget,
// output, cell. The first gives the next int16 `cell`, within +-`limit`, or any if that is zero.
Value LstmCell(Value direct, Value recurrent, Value cell, Rescale fresh, int32_t limit);
// The hidden state, from that cell, whose unit is 2^`power`.
Value LstmHidden(Value direct, Value recurrent, Value cell, int power, const Affine& hidden);

// int8 x[batch, height, width, channels], between the sources of each result's row and column.
// These are int32 [size, 3]: two positions, and the second one's share of 1024.
inline Value Bilinear(Value x, Value rows, Value columns) {
  return Routine(RoutineKind::kBilinear, {x, rows, columns});
}

// For routines.cc. The first gives nothing if the operands do not suit.
std::optional<TensorType> SequenceRoutineType(const op::Routine& routine,
                                              const std::vector<TensorType>& operands);
Value DecomposeSequenceRoutine(const op::Routine& routine, const std::vector<Value>& operands);

}  // namespace ingot
