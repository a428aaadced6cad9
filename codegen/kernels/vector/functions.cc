#include "codegen/kernels/vector/functions.h"

#include <algorithm>
#include <cmath>
#include <cstring>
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
    {Fn::kAdd, "$a + $b", "$a + $b"},
    {Fn::kSub, "$a - $b", "$a - $b"},
    {Fn::kMul, "$a * $b", "$a * $b"},
    {Fn::kDiv, "$a / $b", "$a / $b", 3},
    {Fn::kNeg, "-$a", "-$a"},
    {Fn::kAbs, "ingot_vf_abs($a)", "fabsf($a)"},
    {Fn::kMin, "ingot_vf_min($a, $b)", "$a < $b ? $a : $b"},
    {Fn::kMax, "ingot_vf_max($a, $b)", "$a > $b ? $a : $b"},
    {Fn::kSqrt, "ingot_vf_sqrt($a)", "sqrtf($a)", 4},
    {Fn::kExp, "ingot_vf_exp($a)", "expf($a)", 18},
    {Fn::kSigmoid, "ingot_vf_sigmoid($a)", "1.0f / (1.0f + expf(-$a))", 18},
    {Fn::kTanh, "ingot_vf_tanh($a)", "tanhf($a)", 20},
    {Fn::kErf, "ingot_vf_erf($a)", "erff($a)", 24},
    {Fn::kExpm1, "ingot_vf_expm1($a)", "expm1f($a)", 32},
    {Fn::kLog, "ingot_vf_log($a)", "logf($a)", 28},
    {Fn::kLog1p, "ingot_vf_log1p($a)", "log1pf($a)", 36},
    {Fn::kSin, "ingot_vf_sin($a)", "", 28},
    {Fn::kCos, "ingot_vf_cos($a)", "", 28},
    {Fn::kTan, "ingot_vf_tan($a)", "", 32},
    {Fn::kPow, "ingot_vf_pow($a, $b)", "", 80},
    {Fn::kFloor, "ingot_vf_floor($a)"},
    {Fn::kCeil, "ingot_vf_ceil($a)"},
    {Fn::kRoundEven, "ingot_vf_round_even($a)"},
    {Fn::kRoundAway, "ingot_vf_round_away($a)", "", 3},
    {Fn::kSelect, "ingot_vf_select($a != 0, $b, $c)", "", 2},
};

// For lanes of every type.
constexpr Spelling kComparisonSpellings[] = {
    {Fn::kEqual, "-($a == $b)"},
    {Fn::kNotEqual, "-($a != $b)"},
    {Fn::kLess, "-($a < $b)"},
    {Fn::kLessEqual, "-($a <= $b)"},
};

// For integers of every width: results cannot leave the operands' range.
constexpr Spelling kIntegerSpellings[] = {
    {Fn::kMin, "ingot_vi_min($a, $b)"},
    {Fn::kMax, "ingot_vi_max($a, $b)"},
    {Fn::kAnd, "$a & $b"},
    {Fn::kOr, "$a | $b"},
    {Fn::kXor, "$a ^ $b"},
    {Fn::kSelect, "ingot_vi_select($a != 0, $b, $c)", "", 2},
};

constexpr Spelling kInt32Spellings[] = {
    {Fn::kAdd, "ingot_vi_add($a, $b)"},
    {Fn::kSub, "ingot_vi_sub($a, $b)"},
    {Fn::kMul, "ingot_vi_mul($a, $b)", "", 2},
    {Fn::kMulHigh, "ingot_vi_saturating_mul_high($a, $b)", "", 10},
    {Fn::kRoundingShiftRight,
     "ingot_vi_rounding_shift($a, ingot_vi_min(ingot_vi_max($b, ingot_vi_zero()), "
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
  if (type == DType::kBool && fn == Fn::kNot) return Formula{"$a ^ 1"};
  if (auto formula = LookUp(kIntegerSpellings, fn, simd)) return formula;
  return type == DType::kI32 ? LookUp(kInt32Spellings, fn, simd) : std::nullopt;
}

// The lowest bits of the int32 `x`, as a value of `type`.
std::string Wrapped(const std::string& x, DType type) {
  if (type == DType::kU8) return x + " & 255";
  return Substitute(
      type == DType::kI32 ? "$x" : "(ingot_vi)((ingot_vu)$x << $unused_bits) >> $unused_bits",
      "x"_a = x, "unused_bits"_a = 32 - 8 * SizeOf(type));
}

// Bounds on a float, from the literals that clamp and shift it, as in quantisation.
std::pair<double, double> ClampedBounds(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  const auto& constant = graph.values[value].constant;
  if (!node && constant && constant->is_literal()) {
    const double number = constant->Load().ToDoubles()[0];
    return {number, number};
  }
  const auto* map = node ? node->as<op::Map>() : nullptr;
  if (map && (map->fn == Fn::kRoundEven || map->fn == Fn::kRoundAway))
    return ClampedBounds(graph, node->operands[0]);
  // One operand must be a leaf, so that the search is a walk.
  if (map && node->operands.size() == 2 &&
      !(graph.producer(node->operands[0]) && graph.producer(node->operands[1]))) {
    const auto a = ClampedBounds(graph, node->operands[0]),
               b = ClampedBounds(graph, node->operands[1]);
    if (map->fn == Fn::kMin) return {std::min(a.first, b.first), std::min(a.second, b.second)};
    if (map->fn == Fn::kMax) return {std::max(a.first, b.first), std::max(a.second, b.second)};
    if (map->fn == Fn::kAdd) return {a.first + b.first, a.second + b.second};
    if (map->fn == Fn::kSub) return {a.first - b.second, a.second - b.first};
  }
  return {-HUGE_VAL, HUGE_VAL};
}

Formula LookUpFormula(const Constant& table) {
  const auto fill = [table](int32_t* words) {
    std::memcpy(words, table.Load().bytes().data(), 256);
  };
  return {Substitute("ingot_vi_look_up(ingot_vi_offset_and_clamp($$a, 0, 0, 255), $$table, $0)",
                     IsSigned(table.type().dtype) ? 1 : 0),
          12, 64, fill};
}

std::optional<Formula> CastFormula(const Graph& graph, ValueId operand, DType to) {
  if (to == DType::kBool) return Formula{"-($a != 0)"};
  if (to == DType::kF32) return Formula{"ingot_vi_to_float($a)"};
  if (graph.type(operand).dtype != DType::kF32) return Formula{Wrapped("$a", to)};
  const auto [low, high] = ClampedBounds(graph, operand);
  if (!(low > -1e9 && high < 1e9)) return {};
  return Formula{Wrapped("ingot_vf_to_int($a)", to), 3};
}

}  // namespace

bool IsPerElement(const Graph& graph, const Node& node) {
  if (!node.as<op::Gather>()) return IsElementwise(node.op) || node.as<op::QAdd>();
  const ValueInfo& table = graph.values[node.operands[0]];
  return table.is_stored() && table.type.shape == Shape{256} && SizeOf(table.type.dtype) == 1;
}

std::optional<Formula> FormulaOf(const Graph& graph, const Node& node, const Simd& simd) {
  const auto held = [&](ValueId id) { return simd.Holds(graph.type(id).dtype); };
  if (!IsPerElement(graph, node) || !held(node.results[0]) ||
      !std::all_of(node.operands.begin(), node.operands.end(), held)) {
    return {};
  }
  if (node.as<op::Gather>()) return LookUpFormula(*graph.values[node.operands[0]].constant);
  if (node.as<op::QAdd>()) {
    return SizeOf(graph.type(node.results[0]).dtype) == 1 ? QuantizedSum(node) : std::nullopt;
  }
  if (const auto* cast = node.as<op::Cast>()) return CastFormula(graph, node.operands[0], cast->to);
  return MapFormula(node.as<op::Map>()->fn, graph.type(node.operands.back()).dtype, simd);
}

}  // namespace ingot::simd
