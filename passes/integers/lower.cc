#include "passes/integers/lower.h"

#include <algorithm>
#include <map>

#include "passes/integers/forms.h"
#include "passes/ir/decompose.h"
#include "passes/ir/narrow.h"
#include "passes/rewrite/patterns.h"
#include "passes/rewrite/rewriter.h"

namespace ingot::integers {
namespace {

// An elementwise function of one tensor of integers.
class FunctionOfIntegers {
 public:
  // Absent, if `y` is no such function.
  Value AsTable(Value y, const op::Quantize& quantize) {
    if (!Collect(y) || !source_) return {};
    const OriginScope origin(y);
    const auto function = [&](Value x) {
      std::map<ValueId, Value> values;
      for (const ValueId leaf : leaves_) values[leaf] = x;
      for (const auto& [id, node] : nodes_) {
        std::vector<Value> operands;
        for (const ValueId operand : node.operands) {
          const bool known = values.contains(operand);
          operands.push_back(known ? values[operand] : Reshape({&y.builder(), operand}, {}));
        }
        values[id] = y.builder().Add(node.op, operands);
      }
      return values[y.id()];
    };
    const auto& [x, from] = *source_;
    if (from.dtype != DType::kI8) {
      const bool may_interpolate = quantize.rounding == Rounding::kNear;
      return may_interpolate
                 ? Reshape(QuantizedFunction(x, from, quantize.format, function), y.shape())
                 : Value();
    }
    const auto table = [&](Value all) {
      return y.builder().Add(quantize, {function(Dequantized(all, from))});
    };
    return Reshape(Tabulated(x, table), y.shape());
  }

 private:
  bool Collect(Value x) {
    constexpr size_t kMostNodes = 64;
    if (x.constant()) return x.elements() == 1;
    if (const std::optional<Source> source = SourceOf(x)) {
      if (!source_) source_ = source;
      leaves_.push_back(x.id());
      return source_->integers == source->integers && source_->format == source->format;
    }
    if (!x.producer() || !IsElementwise(x.producer()->op) || nodes_.size() >= kMostNodes)
      return false;
    const auto [entry, is_new] = nodes_.emplace(x.id(), *x.producer());
    const std::vector<ValueId>& operands = entry->second.operands;
    return !is_new || std::all_of(operands.begin(), operands.end(),
                                  [&](ValueId id) { return Collect({&x.builder(), id}); });
  }

  std::optional<Source> source_;
  std::vector<ValueId> leaves_;
  std::map<ValueId, Node> nodes_;  // By result, which is an order in which they can run.
};

// Lowers one Quantize.
class QuantizeLowering {
 public:
  explicit QuantizeLowering(const op::Quantize& quantize) : quantize_(quantize) {}

  Value Lower(Value y) {
    const Affine& format = quantize_.format;
    Value integers = Fused(
        y, {format, quantize_.rounding, format.Nearest(-HUGE_VALF), format.Nearest(HUGE_VALF)});
    if (!integers) integers = FunctionOfIntegers().AsTable(y, quantize_);
    return integers ? integers : Decompose(quantize_, {y});
  }

 private:
  static Value Clamped(Value x, const Wanted& to) {
    if (to.min > LowestOf(x.dtype())) x = Max(x.builder().Scalar(x.dtype(), to.min), x);
    return to.max < HighestOf(x.dtype()) ? Min(x.builder().Scalar(x.dtype(), to.max), x) : x;
  }

  Value Fused(Value y, const Wanted& to) {
    if (y.constant() || --nodes_left_ < 0) return {};
    if (const std::optional<Source> x = SourceOf(y); x && x->format == to.format)
      return Clamped(x->integers, to);
    if (y.Is(Fn::kMax) || y.Is(Fn::kMin)) return FusedClamp(y, to);
    if (y.As<op::Concat>()) return FusedJoin(y, to);
    // A transposed convolution ends in a crop. Smaller slices would each compute all of a layer.
    const bool crops = y.As<op::Slice>() && 2 * y.elements() > y.operand(0).elements();
    if (crops || y.As<op::Reshape>() || y.As<op::Transpose>()) {
      const Value inner = Fused(y.operand(0), to);
      const OriginScope origin(y);
      return inner ? y.builder().Add(y.producer()->op, {inner}) : Value();
    }
    for (const auto form : {LayerForm, BinaryForm, AverageForm}) {
      if (const Value integers = form(y, to)) return integers;
    }
    return {};
  }

  Value FusedClamp(Value y, Wanted to) {
    const int side = y.operand(0).constant() ? 1 : 0;
    const Value bound = y.operand(1 - side);
    const std::optional<double> number = bound.elements() == 1 ? UniformValue(bound) : std::nullopt;
    if (!number || y.operand(side).shape() != y.shape()) return {};
    const Tensor level = y.builder().Add(quantize_, {bound}).constant().value().Load();
    const auto limit = std::clamp(static_cast<int32_t>(level.ToInts()[0]), to.min, to.max);
    (y.Is(Fn::kMax) ? to.min : to.max) = limit;
    return Fused(y.operand(side), to);
  }

  Value FusedJoin(Value y, const Wanted& to) {
    std::vector<Value> parts;
    for (size_t i = 0; i < y.producer()->operands.size(); ++i)
      parts.push_back(y.operand(static_cast<int>(i)));
    if (std::none_of(parts.begin(), parts.end(), [](Value x) { return SourceOf(x).has_value(); }))
      return {};
    const OriginScope origin(y);
    nodes_left_ += std::ssize(parts) - 1;
    for (Value& part : parts) part = --joins_left_ > 0 ? Lower(part) : Decompose(quantize_, {part});
    return Clamped(y.builder().Add(y.producer()->op, parts), to);
  }

  op::Quantize quantize_;
  int64_t nodes_left_ = 256, joins_left_ = 1024;
};

Value LowerQuantize(const Site& site) {
  const auto* quantize = site.node.as<op::Quantize>();
  // A reference that rounds floats itself is followed bit for bit.
  if (!quantize || quantize->rounding == Rounding::kTiesAway) return {};
  return QuantizeLowering(*quantize).Lower(site.operands[0]);
}

// For layers with stored integers, whose results stay floats.
Value LowerToFloats(const Site& site) {
  if (IsAnyOf<op::Conv, op::MatMul>(site.node.op)) return LayerInFloats(site.Keep());
  // An embedding becomes a narrow table, as a product of the same weights has them.
  constexpr int64_t kShortestRow = 32;
  const auto* dequantize = site.node.as<op::Dequantize>();
  if (!dequantize || site.operands[0].As<op::Gather>() != op::Gather{0} || !site.IsOnlyReader(0))
    return {};
  const Value table = site.operands[0].operand(0);
  if (!table.is_stored() || table.dtype() != DType::kI8 || table.rank() != 2 ||
      table.dim(1) < kShortestRow)
    return {};
  const Value scale = site.b.Scalar(DType::kF32, dequantize->format.scale);
  const Value zero = site.b.Scalar(DType::kF32, dequantize->format.zero_point);
  return Gather(Scaled(table, scale, zero), site.operands[0].operand(1), 0);
}

bool IsConversion(const Op& op) { return IsAnyOf<op::Quantize, op::Dequantize>(op); }

Value SpellConversion(const Site& site) {
  return IsConversion(site.node.op) ? Decompose(site.node.op, site.operands) : Value();
}

bool HasConversions(const Graph& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [](const Node& node) {
    if (!IsControl(node.op)) return IsConversion(node.op);
    Op op = node.op;
    return std::ranges::any_of(SubgraphsOf(op), [](GraphPtr* g) { return HasConversions(**g); });
  });
}

}  // namespace

std::optional<Source> SourceOf(Value x) {
  std::optional<Affine> format;
  const auto agrees = [&](const Affine& other) {
    return *(format = format.value_or(other)) == other;
  };
  const Value integers = ThroughMoves(x, [&](Value leaf) -> Value {
    if (const auto dequantize = leaf.As<op::Dequantize>())
      return agrees(dequantize->format) ? leaf.operand(0) : Value();
    if (format && leaf.elements() == 1 && UniformValue(leaf) == 0)
      return Reshape(x.builder().Scalar(format->dtype, format->zero_point), leaf.shape());
    const ScaledIntegers* form = ScaledFormOf(leaf);
    if (!form || form->scales.type().elements() > 1) return {};
    const Value stored = x.builder().Const(form->integers);
    const float scale = form->scales.Load().as<float>()[0];
    const double zero = form->zeros.Load().ToDoubles()[0] - (IsSigned(stored.dtype()) ? 0 : 128);
    const bool usable =
        IsUsableScale(scale) && zero == std::clamp<double>(std::round(zero), INT8_MIN, INT8_MAX);
    return usable && agrees({DType::kI8, scale, static_cast<int32_t>(zero)}) ? ToInt8(stored)
                                                                             : Value();
  });
  return integers ? std::optional(Source{integers, *format}) : std::nullopt;
}

}  // namespace ingot::integers

namespace ingot {

Graph LowerToIntegers(Graph graph) {
  using namespace integers;
  for (const auto rule : {LowerQuantize, LowerToFloats, SpellConversion}) {
    if (HasConversions(graph)) graph = Rewrite(graph, rule);
  }
  return graph;
}

}  // namespace ingot
