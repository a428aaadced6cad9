#include <algorithm>
#include <cmath>

#include "passes/rewrite/passes.h"
#include "passes/rewrite/patterns.h"
#include "passes/rewrite/rewriter.h"

// Folds the per-channel scales and offsets that follow a float convolution or matrix product, as of
// a batch norm, into its weights and one bias.
namespace ingot {
namespace {

// product + bias, where the product has stored weights and the bias may be absent.
struct LinearLayer {
  Value product, bias;
};

std::optional<LinearLayer> AsLinearLayer(Value x) {
  LinearLayer layer{x};
  if (const auto sum = WithConstant(x, Fn::kAdd)) layer = {sum->first, sum->second};
  const bool linear = layer.product.As<op::Conv>() || layer.product.As<op::MatMul>();
  if (!linear || !layer.product.operand(1).is_stored()) return std::nullopt;
  if (layer.bias && !IsPerChannel(layer.bias, layer.product)) return std::nullopt;
  return layer;
}

// Infinite if any is a NaN.
double LargestMagnitude(Value constant) {
  double largest = 0;
  for (const double number : constant.constant()->Load().ToDoubles())
    largest = std::isnan(number) ? HUGE_VAL : std::max(largest, std::abs(number));
  return largest;
}

// Whether scaled terms could overflow, and so sum to NaN where the scaled sum is only infinite.
bool ScalingMayOverflow(const LinearLayer& layer, Value scale) {
  if (!scale.constant()) return true;
  const bool is_half = scale.dtype() == DType::kF16;
  const double factor = LargestMagnitude(scale), limit = is_half ? 0x1p8 : 0x1p48;
  if (factor <= (is_half ? 1 : 0x1p10)) return false;  // Spares reading the weights.
  return !(factor * LargestMagnitude(layer.product.operand(1)) <= limit) ||
         (layer.bias && !(factor * LargestMagnitude(layer.bias) <= limit));
}

Value ScaleLayer(const LinearLayer& layer, Value scale) {
  // Scaled, narrow weights would be wide.
  if (layer.product.operand(1).constant()->narrow() || ScalingMayOverflow(layer, scale)) return {};
  const Op op = layer.product.producer()->op;
  const Value weights = layer.product.operand(1);
  Shape along_outputs(weights.rank(), 1);
  (IsAnyOf<op::Conv>(op) ? along_outputs.front() : along_outputs.back()) = scale.elements();
  Builder& b = scale.builder();
  const std::string origin = b.origin();
  b.SetOrigin(layer.product.producer()->origin);
  const Value product =
      b.Add(op, {layer.product.operand(0), weights * Reshape(scale, along_outputs)});
  b.SetOrigin(origin);
  return layer.bias ? product + layer.bias * scale : product;
}

// Whether the operand's layer feeds this node alone, so that changing it computes nothing twice.
bool OwnsLayer(const Site& site, int operand) {
  if (!site.IsOnlyReader(operand)) return false;
  const Node* node = site.graph.producer(site.node.operands[operand]);
  while (node != nullptr && node->as<op::Map>()) {
    const ValueId id =
        node->operands[site.graph.values[node->operands[0]].is_stored() ? node->operands.size() - 1
                                                                        : 0];
    if (site.consumers[id].size() > 1) return false;
    node = site.graph.producer(id);
  }
  return true;
}

Value FoldAffine(const Site& site) {
  const auto* map = site.node.as<op::Map>();
  if (map == nullptr || site.operands.size() != 2 || !IsFloat(site.operands[0].dtype())) return {};
  const bool commutes = map->fn == Fn::kAdd || map->fn == Fn::kMul;
  const int side = commutes && site.operands[0].is_stored() ? 1 : 0;
  const Value x = site.operands[side], constant = site.operands[1 - side];
  const auto layer = constant.is_stored() ? AsLinearLayer(x) : std::nullopt;
  if (!layer || !IsPerChannel(constant, x) || !OwnsLayer(site, side)) return {};

  if (map->fn == Fn::kMul) return ScaleLayer(*layer, constant);
  if (map->fn == Fn::kDiv) return ScaleLayer(*layer, 1.0 / constant);
  if (map->fn != Fn::kAdd && map->fn != Fn::kSub) return {};
  const Value offset = map->fn == Fn::kAdd ? constant : -constant;
  return layer->product + (layer->bias ? layer->bias + offset : offset);
}

}  // namespace

Graph FoldIntoWeights(const Graph& graph, const PassContext&) { return Rewrite(graph, FoldAffine); }

}  // namespace ingot
