#include "passes/ir/ranges.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <unordered_map>

namespace ingot {
namespace {

using Bound = ValueRange::Bound;

// Larger constants are weights, whose type says nearly all.
constexpr int64_t kMostElementsScanned = 1 << 16;

ValueRange Hull(const ValueRange& a, const ValueRange& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

// For a function that is monotonic in each argument while the other is fixed.
template <typename Function>
ValueRange OverCorners(const ValueRange& a, const ValueRange& b, Function f) {
  const auto [low, high] =
      std::minmax({f(a.low, b.low), f(a.low, b.high), f(a.high, b.low), f(a.high, b.high)});
  return {low, high};
}

ValueRange Truth(bool always, bool never) { return {always ? 1 : 0, never ? 0 : 1}; }

// Before wrapping or saturation. Nothing where no rule applies.
std::optional<ValueRange> RangeOfMap(Fn fn, DType type, const std::vector<ValueRange>& in) {
  const ValueRange& a = in[0];
  const ValueRange& b = in.back();
  if (fn == Fn::kSelect) return a.high == 0 ? b : a.low > 0 ? in[1] : Hull(in[1], b);
  if (IsFloat(type) || type == DType::kU64) {
    return InfoOf(fn).gives_bool ? std::optional(Truth(false, false)) : std::nullopt;
  }
  const int width = 8 * SizeOf(type);
  const auto shifted = [&](auto f) {
    return b.IsWithin(0, width - 1) ? std::optional(OverCorners(a, b, f)) : std::nullopt;
  };
  switch (fn) {
    case Fn::kNeg:
      return ValueRange{-a.high, -a.low};
    case Fn::kAbs:
      return ValueRange{std::max({a.low, -a.high, Bound{0}}), std::max(-a.low, a.high)};
    case Fn::kAdd:
      return OverCorners(a, b, std::plus<>());
    case Fn::kSub:
      return OverCorners(a, b, std::minus<>());
    case Fn::kMul:
      return OverCorners(a, b, std::multiplies<>());
    case Fn::kDiv:
      return b.low > 0 ? std::optional(OverCorners(a, b, std::divides<>())) : std::nullopt;
    case Fn::kRem:
      if (b.low <= 0) return std::nullopt;
      return ValueRange{a.low < 0 ? 1 - b.high : 0, b.high - 1};
    case Fn::kMin:
      return ValueRange{std::min(a.low, b.low), std::min(a.high, b.high)};
    case Fn::kMax:
      return ValueRange{std::max(a.low, b.low), std::max(a.high, b.high)};
    case Fn::kLess:
      return Truth(a.high < b.low, a.low >= b.high);
    case Fn::kLessEqual:
      return Truth(a.high <= b.low, a.low > b.high);
    case Fn::kEqual:
    case Fn::kNotEqual:
      return Truth(false, false);
    case Fn::kAnd:
      if (a.low < 0 && b.low < 0) return std::nullopt;
      return ValueRange{0, a.low < 0 ? b.high : b.low < 0 ? a.high : std::min(a.high, b.high)};
    case Fn::kLeadingZeros:
      return ValueRange{0, width};
    case Fn::kShiftLeft:
    case Fn::kSaturatingShiftLeft:
      return shifted([](Bound x, Bound n) { return x * (Bound{1} << n); });
    case Fn::kShiftRight:
      return shifted([](Bound x, Bound n) { return x >> n; });
    case Fn::kRoundingShiftRight:
      return shifted([](Bound x, Bound n) {
        const Bound half = (Bound{1} << n) >> 1;
        return x < 0 ? -((half - x) >> n) : (x + half) >> n;
      });
    case Fn::kMulHigh:
      return OverCorners(a, b, [&](Bound x, Bound y) {
        return (x * y + (Bound{1} << (width - 2))) >> (width - 1);
      });
    default:
      return std::nullopt;
  }
}

std::optional<ValueRange> RangeOfNode(const Graph& group, const Node& node,
                                      const std::vector<ValueRange>& in) {
  if (const auto* iota = node.as<op::Iota>()) return ValueRange{0, iota->size - 1};
  if (IsControl(node.op)) return std::nullopt;
  const TensorType& operand = group.type(node.operands[0]);
  if (const auto* map = node.as<op::Map>())
    return RangeOfMap(map->fn, group.type(node.operands.back()).dtype, in);
  if (const auto* cast = node.as<op::Cast>()) {
    if (cast->to == DType::kBool && operand.dtype != DType::kBool) return Truth(false, false);
    return IsFloat(operand.dtype) ? std::nullopt : std::optional(in[0]);
  }
  if (IsView(node.op) || IsAnyOf<op::Gather, op::Vary>(node.op)) return in[0];
  if (IsAnyOf<op::Pad, op::Concat>(node.op))
    return std::accumulate(in.begin(), in.end(), in[0], Hull);
  if (const auto* top = node.as<op::TopK>()) return ValueRange{0, operand.shape[top->axis] - 1};
  const auto* reduce = node.as<op::Reduce>();
  if (reduce == nullptr || operand.elements() == 0) return std::nullopt;
  // An axis that varies may be empty.
  const bool varies = !group.values[node.operands[0]].extents.empty();
  if (reduce->combine == Combine::kMin || reduce->combine == Combine::kMax)
    return varies ? std::nullopt : std::optional(in[0]);
  if (reduce->combine != Combine::kSum) return std::nullopt;
  const int64_t count = operand.elements() / group.type(node.results[0]).elements();
  const ValueRange sum{in[0].low * count, in[0].high * count};
  return varies ? Hull(sum, {}) : sum;
}

class RangeFinder {
 public:
  explicit RangeFinder(const Graph& graph) : graph_(graph) {}

  ValueRange Of(ValueId id, int depth = 0) {
    constexpr int kDeepest = 128;
    if (const auto known = known_.find(id); known != known_.end()) return known->second;
    const ValueInfo& value = graph_.values[id];
    const ValueRange whole = ValueRange::Of(value.type.dtype);
    if (IsFloat(value.type.dtype) || depth == kDeepest) return whole;
    std::optional<ValueRange> exact;
    if (const Node* node = graph_.producer(id)) {
      std::vector<ValueRange> operands;
      for (const ValueId operand : node->operands) operands.push_back(Of(operand, depth + 1));
      exact = RangeOfNode(graph_, *node, operands);
    } else if (value.constant && value.type.dtype != DType::kU64 && value.type.elements() > 0 &&
               value.type.elements() <= kMostElementsScanned) {
      const auto [low, high] = std::ranges::minmax(value.constant->Load().ToInts());
      exact = ValueRange{low, high};
    }
    // A result that may wrap or saturate keeps the range of its type.
    return known_[id] = exact && exact->IsWithin(whole) ? *exact : whole;
  }

 private:
  const Graph& graph_;
  std::unordered_map<ValueId, ValueRange> known_;
};

}  // namespace

ValueRange ValueRange::Of(DType type) {
  if (IsFloat(type)) return {};
  // A caller's bool is a byte, which may hold anything.
  const Bound values = Bound{1} << (8 * SizeOf(type));
  return IsSigned(type) ? ValueRange{-values / 2, values / 2 - 1} : ValueRange{0, values - 1};
}

ValueRange RangeOf(const Graph& graph, ValueId id) { return RangeFinder(graph).Of(id); }

std::vector<ValueRange> RangesOf(const Graph& graph) {
  RangeFinder finder(graph);
  std::vector<ValueRange> ranges(graph.values.size());
  for (ValueId id = 0; id < ranges.size(); ++id) ranges[id] = finder.Of(id);
  return ranges;
}

ValueRange AccumulatorRange(int64_t bias, std::span<const int16_t> weights,
                            std::span<const ValueRange> inputs) {
  ValueRange sum{bias, bias};
  for (size_t x = 0; x < inputs.size(); ++x) {
    int64_t positive = 0, negative = 0;
    for (size_t i = x; i < weights.size(); i += inputs.size())
      (weights[i] > 0 ? positive : negative) += weights[i];
    sum.low += positive * inputs[x].low + negative * inputs[x].high;
    sum.high += positive * inputs[x].high + negative * inputs[x].low;
  }
  return sum;
}

}  // namespace ingot
