#include "codegen/loops/shortcuts.h"

#include <algorithm>
#include <cmath>

#include "codegen/loops/c_writer.h"
#include "passes/ir/ranges.h"

namespace ingot {
namespace {

// A fact is named for its value and what was proved, as in "%7.small".
// Its index, count, divisor or float cannot be out of range.
constexpr std::string_view kInRange = "in_range";
// The operand that the fact's number names lies within 2^30, or is at least zero.
constexpr std::string_view kSmall = "small", kNotNegative = "not_negative";
// A comparison always gives the fact's number.
constexpr std::string_view kDecided = "decided";
// The two halves of a clamp to a whole type: one passes the named operand on, and the other
// saturates it.
constexpr std::string_view kPassesOn = "passes_on";
constexpr std::pair<DType, std::string_view> kSaturations[] = {
    {DType::kI8, "to_int8"}, {DType::kU8, "to_uint8"}, {DType::kI16, "to_int16"}};

// In these patterns $0 is the operand that the fact's number names and $1 the other, $2 is that
// number, and $3 the width of the operands.
struct Form {
  Fn fn;
  std::string_view fact, pattern;
};
constexpr Form kForms[] = {
    {Fn::kShiftLeft, kInRange, "(int$3_t)((uint$3_t)$0 << $1)"},
    {Fn::kSaturatingShiftLeft, kInRange, "(int$3_t)((uint$3_t)$0 << $1)"},
    {Fn::kShiftRight, kInRange, "$0 >> $1"},
    {Fn::kDiv, kInRange, "$0 / $1"},
    {Fn::kRem, kInRange, "$0 % $1"},
    {Fn::kRoundingShiftRight, kNotNegative, "ingot_round_shift_unsigned($0, $1)"},
    {Fn::kRoundingShiftRight, kSmall, "ingot_round_shift_small($0, $1)"},
    {Fn::kRoundingShiftRight, kInRange, "ingot_round_shift($0, $1)"},
    {Fn::kMulHigh, kSmall, "ingot_mul_high_small($0, $1)"},
    {Fn::kMulHigh, kNotNegative, "ingot_mul_high($1, $0)"},
    {Fn::kMax, kPassesOn, "((void)$1, $0)"},
    {Fn::kMin, kSaturations[0].second, "((void)$1, ingot_saturate_int8($0))"},
    {Fn::kMin, kSaturations[1].second, "((void)$1, ingot_saturate_uint8($0))"},
    {Fn::kMin, kSaturations[2].second, "((void)$1, ingot_saturate_int16($0))"},
    {Fn::kLess, kDecided, "((void)$0, (void)$1, $2)"},
    {Fn::kLessEqual, kDecided, "((void)$0, (void)$1, $2)"},
};

std::string FactName(ValueId result, std::string_view what) {
  return Substitute("%$0.$1", result, what);
}

class Prover {
 public:
  explicit Prover(const Graph& group)
      : group_(group), ranges_(RangesOf(group)), consumers_(group.Consumers()) {}

  Settings Run() {
    for (const Node& node : group_.nodes) {
      if (const auto* map = node.as<op::Map>()) ProveOfMap(node, map->fn);
      if (node.as<op::Cast>()) Prove(node, kInRange, IsClampedFloat(node.operands[0]));
      if (const auto* gather = node.as<op::Gather>()) {
        const int64_t size = group_.shape(node.operands[0])[gather->axis];
        Prove(node, kInRange, ranges_[node.operands[1]].IsWithin(0, size - 1));
      }
    }
    return std::move(facts_);
  }

 private:
  bool Prove(const Node& node, std::string_view what, bool holds, int64_t number = 0) {
    if (holds) facts_[FactName(node.results[0], what)] = number;
    return holds;
  }

  const Node* MapOf(ValueId id, Fn fn) const {
    const Node* node = group_.producer(id);
    return node != nullptr && node->op == Op(op::Map{fn}) ? node : nullptr;
  }

  // Whether it is Min(Max(x, low), high), which is never NaN, with limits that int32 holds.
  bool IsClampedFloat(ValueId id) const {
    const auto has_limit = [&](const Node* node) {
      if (node == nullptr) return false;
      const std::optional<Constant>& limit = group_.values[node->operands[1]].constant;
      return limit && limit->is_literal() && std::abs(limit->Load().ToDoubles()[0]) < 0x1p31;
    };
    const Node* min = MapOf(id, Fn::kMin);
    return group_.type(id).dtype == DType::kF32 && has_limit(min) &&
           has_limit(MapOf(min->operands[0], Fn::kMax));
  }

  // The operand of a Min or Max whose partner is always `limit`, or -1.
  int Limited(const Node& node, int64_t limit) const {
    const auto is_limit = [&](int i) { return ranges_[node.operands[i]].IsWithin(limit, limit); };
    return is_limit(1) ? 0 : is_limit(0) ? 1 : -1;
  }

  void ProveSaturation(const Node& min) {
    for (const auto& [type, fact] : kSaturations) {
      const int outer = Limited(min, HighestOf(type));
      const Node* max = outer < 0 ? nullptr : MapOf(min.operands[outer], Fn::kMax);
      if (max == nullptr || consumers_[max->results[0]].size() != 1) continue;
      const int inner = Limited(*max, LowestOf(type));
      Prove(min, fact, Prove(*max, kPassesOn, inner >= 0, inner), outer);
    }
  }

  void ProveOfMap(const Node& node, Fn fn) {
    const DType type = group_.type(node.operands.back()).dtype;
    if (type != DType::kI32 && type != DType::kI64) return;
    const ValueRange a = ranges_[node.operands[0]], b = ranges_[node.operands.back()];
    const ValueRange result = ranges_[node.results[0]];
    const bool tame_count = b.IsWithin(0, 8 * SizeOf(type) - 1);
    const bool small = a.IsWithin(-(1 << 30), (1 << 30) - 1);
    if (fn == Fn::kShiftLeft || fn == Fn::kShiftRight) {
      Prove(node, kInRange, tame_count);
    } else if (fn == Fn::kSaturatingShiftLeft) {
      Prove(node, kInRange, tame_count && !ValueRange::Of(type).IsWithin(result));
    } else if (fn == Fn::kDiv || fn == Fn::kRem) {
      Prove(node, kInRange, b.low > 0);
    } else if (fn == Fn::kRoundingShiftRight && tame_count) {
      if (!Prove(node, kNotNegative, a.low >= 0) && !Prove(node, kSmall, small))
        Prove(node, kInRange, a.low > INT32_MIN);
    } else if (fn == Fn::kMulHigh) {
      if (!Prove(node, kSmall, small && b.low >= 0))
        Prove(node, kNotNegative, a.low >= 0 || b.low >= 0, b.low >= 0 ? 1 : 0);
    } else if (fn == Fn::kMin && type == DType::kI32) {
      ProveSaturation(node);
    } else if (fn == Fn::kLess || fn == Fn::kLessEqual) {
      Prove(node, kDecided, result.low == result.high, static_cast<int64_t>(result.low));
    }
  }

  const Graph& group_;
  std::vector<ValueRange> ranges_;
  std::vector<std::vector<int32_t>> consumers_;
  Settings facts_;
};

}  // namespace

Settings ProveShortcuts(const Graph& group) { return Prover(group).Run(); }

bool IsProvedInRange(const Settings& facts, ValueId result) {
  return facts.contains(FactName(result, kInRange));
}

std::string ShortcutExpression(const Settings& facts, ValueId result, Fn fn, DType type,
                               const std::vector<std::string>& operands) {
  for (const Form& form : kForms) {
    const auto fact = form.fn == fn ? facts.find(FactName(result, form.fact)) : facts.end();
    if (fact == facts.end()) continue;
    const int64_t named = fact->second;
    return Substitute(form.pattern, operands[named], operands[1 - named], named, 8 * SizeOf(type));
  }
  return "";
}

}  // namespace ingot
