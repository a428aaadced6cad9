#include "codegen/kernels/vector/functions.h"

#include <algorithm>
#include <span>

#include "codegen/kernels/vector/requantizer.h"
#include "codegen/loops/c_writer.h"

namespace ingot::simd {
namespace {

struct Spelling {
  Fn fn;
  std::string_view vector;
  std::string_view scalar = "";  // Empty if one-lane kernels leave it to the general lowering.
  int cost = 1;
};

constexpr Spelling kFloatSpellings[] = {
    {Fn::kAdd, "$0 + $1", "$0 + $1"},
    {Fn::kSub, "$0 - $1", "$0 - $1"},
    {Fn::kMul, "$0 * $1", "$0 * $1"},
    {Fn::kDiv, "$0 / $1", "$0 / $1", 3},
    {Fn::kNeg, "-$0", "-$0"},
    {Fn::kAbs, "ingot_vf_abs($0)", "fabsf($0)"},
    {Fn::kMin, "ingot_vf_min($0, $1)", "$0 < $1 ? $0 : $1"},
    {Fn::kMax, "ingot_vf_max($0, $1)", "$0 > $1 ? $0 : $1"},
    {Fn::kSqrt, "ingot_vf_sqrt($0)", "sqrtf($0)", 4},
    {Fn::kExp, "ingot_vf_exp($0)", "expf($0)", 18},
    {Fn::kSigmoid, "ingot_vf_sigmoid($0)", "1.0f / (1.0f + expf(-$0))", 18},
    {Fn::kTanh, "ingot_vf_tanh($0)", "tanhf($0)", 20},
    {Fn::kErf, "ingot_vf_erf($0)", "erff($0)", 24},
    {Fn::kFloor, "ingot_vf_floor($0)"},
    {Fn::kCeil, "ingot_vf_ceil($0)"},
    {Fn::kRoundEven, "ingot_vf_round_even($0)"},
    {Fn::kRoundAway, "ingot_vf_round_away($0)", "", 3},
    {Fn::kSelect, "ingot_vf_select($0 != 0, $1, $2)", "", 2},
};

// For lanes of every type.
constexpr Spelling kComparisonSpellings[] = {
    {Fn::kEqual, "-($0 == $1)"},
    {Fn::kNotEqual, "-($0 != $1)"},
    {Fn::kLess, "-($0 < $1)"},
    {Fn::kLessEqual, "-($0 <= $1)"},
};

// For integers of every width: results cannot leave the operands' range.
constexpr Spelling kIntegerSpellings[] = {
    {Fn::kMin, "ingot_vi_min($0, $1)"},
    {Fn::kMax, "ingot_vi_max($0, $1)"},
    {Fn::kAnd, "$0 & $1"},
    {Fn::kOr, "$0 | $1"},
    {Fn::kXor, "$0 ^ $1"},
    {Fn::kSelect, "ingot_vi_select($0 != 0, $1, $2)", "", 2},
};

constexpr Spelling kInt32Spellings[] = {
    {Fn::kAdd, "ingot_vi_add($0, $1)"},
    {Fn::kSub, "ingot_vi_sub($0, $1)"},
    {Fn::kMul, "ingot_vi_mul($0, $1)", "", 2},
    {Fn::kMulHigh, "ingot_vi_saturating_mul_high($0, $1)", "", 10},
    {Fn::kRoundingShiftRight,
     "ingot_vi_rounding_shift($0, ingot_vi_min(ingot_vi_max($1, ingot_vi_zero()), "
     "ingot_vi_splat(31)))",
     "", 8},
};

std::optional<Formula> LookUp(std::span<const Spelling> table, Fn fn, const Simd& simd) {
  for (const Spelling& row : table) {
    const std::string_view text = simd.is_scalar() ? row.scalar : row.vector;
    if (row.fn == fn && !text.empty()) return Formula{std::string(text), row.cost};
  }
  return {};
}

std::optional<Formula> MapFormula(Fn fn, DType type, const Simd& simd) {
  if (InfoOf(fn).gives_bool) return LookUp(kComparisonSpellings, fn, simd);
  if (type == DType::kF32) return LookUp(kFloatSpellings, fn, simd);
  if (type == DType::kBool && fn == Fn::kNot) return Formula{"$0 ^ 1"};
  if (auto formula = LookUp(kIntegerSpellings, fn, simd)) return formula;
  return type == DType::kI32 ? LookUp(kInt32Spellings, fn, simd) : std::nullopt;
}

// The lowest bits of the int32 `x`, as a value of `type`.
std::string Wrapped(const std::string& x, DType type) {
  if (type == DType::kU8) return x + " & 255";
  return type == DType::kI8 ? "(ingot_vi)((ingot_vu)" + x + " << 24) >> 24" : x;
}

// Whether `value` is clamped between literals that fit an int32, as quantisation leaves it.
bool IsClampedToInt32(const Graph& graph, ValueId value) {
  bool has_floor = false, has_ceiling = false;
  for (const Node* node = graph.producer(value); node && node->as<op::Map>();
       node = graph.producer(node->operands.back())) {
    const Fn fn = node->as<op::Map>()->fn;
    if (fn == Fn::kRoundEven || fn == Fn::kRoundAway) continue;
    const auto& limit = graph.values[node->operands[0]].constant;
    if ((fn != Fn::kMin && fn != Fn::kMax) || !limit || !limit->is_literal()) break;
    if (!(std::abs(limit->Load().ToDoubles()[0]) < INT32_MAX)) break;
    (fn == Fn::kMax ? has_floor : has_ceiling) = true;
  }
  return has_floor && has_ceiling;
}

std::optional<Formula> CastFormula(const Graph& graph, ValueId operand, DType to) {
  if (to == DType::kBool) return Formula{"-($0 != 0)"};
  if (to == DType::kF32) return Formula{"ingot_vi_to_float($0)"};
  if (graph.type(operand).dtype != DType::kF32) return Formula{Wrapped("$0", to)};
  if (!IsClampedToInt32(graph, operand)) return {};
  return Formula{Wrapped("ingot_vf_to_int($0)", to), 3};
}

}  // namespace

std::optional<Formula> FormulaOf(const Graph& graph, const Node& node, const Simd& simd) {
  const auto held = [&](ValueId id) { return simd.Holds(graph.type(id).dtype); };
  if (!IsPerElement(node.op) || !held(node.results[0]) ||
      !std::all_of(node.operands.begin(), node.operands.end(), held)) {
    return {};
  }
  if (const auto* add = node.as<op::QAdd>()) {
    return SizeOf(graph.type(node.results[0]).dtype) == 1 ? QuantizedSum(*add, simd) : std::nullopt;
  }
  if (const auto* cast = node.as<op::Cast>()) return CastFormula(graph, node.operands[0], cast->to);
  return MapFormula(node.as<op::Map>()->fn, graph.type(node.operands.back()).dtype, simd);
}

}  // namespace ingot::simd
