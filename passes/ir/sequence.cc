#include "passes/ir/sequence.h"

#include <algorithm>

#include "passes/ir/fixed_math.h"
#include "passes/ir/integer_ops.h"

namespace ingot {
namespace {

Value ParameterAt(Value parameters, int index) {
  return Reshape(Slice(parameters, 0, index, 1), {});
}

// Parameters start with a multiplier and a shift to the right.
Value ShrunkBy(Value x, Value parameters) {
  const Value product = fixed::Mul(x, ParameterAt(parameters, 0));
  return fixed::RoundedRight(product, ParameterAt(parameters, 1));
}

Value WithinInt16(Value x) { return Clamp(x, INT16_MIN, INT16_MAX); }

// (ring, weights twice over, where the ring's first element has its weight, bias, parameters).
Value FilteredRings(const std::vector<Value>& in, int64_t rank) {
  const int64_t memory = in[0].dim(2);
  const Value weights =
      DynamicSlice(in[1], 1, Clamp(in[2], 0, static_cast<double>(memory)), memory);
  const Value wide = Cast(in[0], DType::kI32), terms = wide * Cast(weights, DType::kI32);
  const Value sums =
      Reduce(Reshape(terms, {in[0].dim(0), -1, rank * memory}), Combine::kSum, {2}, false);
  const Value steps = ShrunkBy(sums + in[3], in[4]);
  return Saturated(steps + ParameterAt(in[4], 2), DType::kI8);
}

// (direct, recurrent, cell, parameters).
Value LstmGate(const std::vector<Value>& in, int gate) {
  const int64_t units = in[2].dim(1);
  const auto part = [&](Value all) {
    return Cast(Slice(all, 1, gate * units, units), DType::kI32);
  };
  const Value direct = part(in[0]), sum = WithinInt16(direct + part(in[1])) * 3;
  return gate == 3 ? fixed::Tanh16(sum) : fixed::Logistic16(sum);
}

Value NextLstmCell(const std::vector<Value>& in) {
  const Value admit = LstmGate(in, 0),
              fresh = WithinInt16(ShrunkBy(admit * LstmGate(in, 3), in[3]));
  const Value forget = LstmGate(in, 1);
  const Value kept = WithinInt16(Rescaled(forget * Cast(in[2], DType::kI32), {RescaleOf(0x1p-15)}));
  const Value lowest = ParameterAt(in[3], 2);
  return Cast(Clamp(kept + fresh, lowest, ParameterAt(in[3], 3)), DType::kI16);
}

Value NextLstmHidden(const std::vector<Value>& in, DType type) {
  const Value cell = Cast(in[2], DType::kI32), scaled = cell * ParameterAt(in[3], 3);
  const Value rounded = scaled + ParameterAt(in[3], 4);
  const Value tanh = fixed::Tanh16(fixed::Right(rounded, ParameterAt(in[3], 5)));
  const Value steps = ShrunkBy(LstmGate(in, 2) * tanh, in[3]);
  return Saturated(steps + ParameterAt(in[3], 2), type);
}

Value BilinearPixels(const std::vector<Value>& in) {
  Value y = Cast(in[0], DType::kI32);
  for (const int axis : {1, 2}) {
    const auto column = [&](int index) { return Squeeze(Slice(in[axis], 1, index, 1), 1); };
    const Value near = Gather(y, column(0), axis), rise = Gather(y, column(1), axis) - near;
    const Value change = rise * Reshape(column(2), axis == 1 ? Shape{-1, 1, 1} : Shape{-1, 1});
    y = near * 1024 + change;
  }
  return Cast(fixed::RoundedRight(y, 20), DType::kI8);
}

}  // namespace

Value TimeFilters(Value ring, Value head, Value weights, Value bias, int64_t rank, Rescale rescale,
                  int32_t zero) {
  Builder& b = ring.builder();
  Value twice = Concat({weights, weights}, 1);
  if (twice.constant()) twice = b.Const(*twice.constant());
  const Value start = static_cast<double>(ring.dim(2) - 1) - head;
  return Routine(
      RoutineKind::kTimeFilters,
      {ring, twice, start, bias, b.Ints(DType::kI32, {rescale.multiplier, -rescale.shift, zero})},
      {rank});
}

Value LstmCell(Value direct, Value recurrent, Value cell, Rescale fresh, int32_t limit) {
  const Shape parameters = {fresh.multiplier, -fresh.shift, limit > 0 ? -limit : INT16_MIN,
                            limit > 0 ? limit : INT16_MAX};
  return Routine(RoutineKind::kLstmCell,
                 {direct, recurrent, cell, cell.builder().Ints(DType::kI32, parameters)});
}

Value LstmHidden(Value direct, Value recurrent, Value cell, int power, const Affine& hidden) {
  const Rescale rescale = RescaleOf(0x1p-30 / hidden.scale);
  const int left = std::clamp(power + 12, 0, 14), right = std::clamp(-power - 12, 0, 30);
  const Shape parameters = {rescale.multiplier, -rescale.shift,    hidden.zero_point,
                            3 << left,          (1 << right) >> 1, right};
  return Routine(RoutineKind::kLstmHidden,
                 {direct, recurrent, cell, cell.builder().Ints(DType::kI32, parameters)},
                 {SizeOf(hidden.dtype)});
}

std::optional<TensorType> SequenceRoutineType(const op::Routine& routine,
                                              const std::vector<TensorType>& in) {
  using enum DType;
  const Shape& x = in[0].shape;
  const int64_t setting = routine.settings.empty() ? 0 : routine.settings[0];
  const auto given = [&](const std::vector<TensorType>& operands, TensorType result) {
    return in == operands ? std::optional(std::move(result)) : std::nullopt;
  };
  if (routine.kind == RoutineKind::kSoftmax)
    return given({{kI8, x}, {kI32, {256}}}, {setting == 1 ? kI8 : kI16, x});
  if (routine.kind == RoutineKind::kBilinear) {
    if (x.size() != 4 || in.size() != 3) return std::nullopt;
    const int64_t rows = in[1].elements() / 3, columns = in[2].elements() / 3;
    return given({{kI8, x}, {kI32, {rows, 3}}, {kI32, {columns, 3}}},
                 {kI8, {x[0], rows, columns, x[3]}});
  }
  if (routine.kind == RoutineKind::kTimeFilters) {
    if (x.size() != 3 || setting <= 0 || x[1] % setting != 0) return std::nullopt;
    const int64_t units = x[1] / setting;
    return given({{kI16, x}, {kI16, {x[1], 2 * x[2]}}, {kI32, {}}, {kI32, {units}}, {kI32, {3}}},
                 {kI8, {x[0], units}});
  }
  if (x.size() != 2 || x[1] % 4 != 0) return std::nullopt;
  const Shape cell = {x[0], x[1] / 4};
  const int64_t parameters = routine.kind == RoutineKind::kLstmCell ? 4 : 6;
  return given({{kI16, x}, {kI16, x}, {kI16, cell}, {kI32, {parameters}}},
               {setting == 1 ? kI8 : kI16, cell});
}

Value DecomposeSequenceRoutine(const op::Routine& routine, const std::vector<Value>& in) {
  const DType result = routine.settings == Shape{1} ? DType::kI8 : DType::kI16;
  if (routine.kind == RoutineKind::kSoftmax) return SoftmaxByTable(in[0], in[1], result);
  if (routine.kind == RoutineKind::kBilinear) return BilinearPixels(in);
  if (routine.kind == RoutineKind::kTimeFilters) return FilteredRings(in, routine.settings[0]);
  return routine.kind == RoutineKind::kLstmCell ? NextLstmCell(in) : NextLstmHidden(in, result);
}

}  // namespace ingot
