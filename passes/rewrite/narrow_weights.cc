#include <map>
#include <set>
#include <tuple>

#include "passes/ir/narrow.h"
#include "passes/rewrite/passes.h"
#include "passes/rewrite/rewriter.h"

// Brings layers with narrow weights into the shapes whose kernels keep them narrow, and finds the
// tables that are also the weights of a product.
namespace ingot {
namespace {

// A convolution this small stays in cache, and is faster as floats, which Winograd's method needs.
constexpr int64_t kMostWidenedWeights = 160 << 10, kFewestWidenedPixels = 64;
constexpr int64_t kSmallestTiedTable = 1 << 14;

const NarrowForm* StoredForm(Value x) { return x.is_stored() ? x.constant()->narrow() : nullptr; }

Value ShapeConvolution(const Site& site, const op::Conv& conv, const PassContext& context) {
  const Value x = site.operands[0], weights = site.operands[1];
  const NarrowForm* form = StoredForm(weights);
  if (form == nullptr) return {};
  if (conv == op::Conv{Window::Of(Shape(conv.window.rank(), 1))} &&
      !form->SuitsAnyTile(weights.rank() - 1))
    return MatMul(x, Transpose(Reshape(weights, {weights.dim(0), -1}), {1, 0}));
  const TensorType& result = site.graph.type(site.node.results[0]);
  const bool is_3x3 =
      conv.window.size == Shape{3, 3} && conv.window.stride == Shape{1, 1} && conv.groups == 1;
  if (!context.hosted || !context.for_speed || !is_3x3 ||
      weights.elements() > kMostWidenedWeights ||
      result.elements() / result.shape.back() < kFewestWidenedPixels) {
    return {};
  }
  return site.b.Add(conv, {x, site.b.Const(Widened(*weights.constant()))});
}

Value ShapeNarrowLayer(const Site& site, const PassContext& context) {
  if (const auto* conv = site.node.as<op::Conv>()) return ShapeConvolution(site, *conv, context);
  if (site.node.op != Op(op::Gather{0}) || site.operands[0].rank() <= 2 ||
      !StoredForm(site.operands[0]))
    return {};
  const Value rows = Reshape(site.operands[0], {site.operands[0].dim(0), -1});
  return Reshape(Gather(rows, site.operands[1], 0), site.graph.shape(site.node.results[0]));
}

// Equal sizes and forms are enough: kernels pack their own constants, and only equal bytes are
// shared.
Graph WithTablesTied(Graph graph) {
  std::map<std::tuple<Shape, NarrowForm::Kind, int>,
           std::pair<std::set<ValueId>, std::set<ValueId>>>
      uses;
  for (const Node& node : graph.nodes) {
    const bool is_table = node.op == Op(op::Gather{0});
    if (!is_table && !node.as<op::MatMul>()) continue;
    const ValueId id = node.operands[is_table ? 0 : 1];
    const auto& [type, producer, constant] = graph.values[id];
    if (producer >= 0 || !constant || type.dtype != DType::kF32 || type.rank() != 2 ||
        type.elements() < kSmallestTiedTable || type.shape[0] == type.shape[1]) {
      continue;
    }
    const NarrowForm form = FormOf(*constant);
    auto& [tables, matrices] =
        uses[{is_table ? type.shape : Shape{type.shape[1], type.shape[0]}, form.kind, form.bits}];
    (is_table ? tables : matrices).insert(id);
  }
  for (auto& [kind, users] : uses) {
    auto& [tables, matrices] = users;
    if (tables.empty() || matrices.size() != 1) continue;
    tables.merge(matrices);
    for (const ValueId id : tables) {
      Constant& constant = graph.values[id].constant.value();
      NarrowForm form = FormOf(constant);
      form.is_tied = true;
      constant = constant.WithNarrow(std::move(form));
    }
  }
  return graph;
}

}  // namespace

Graph NarrowWeights(const Graph& graph, const PassContext& context) {
  return WithTablesTied(
      Rewrite(graph, [&](const Site& site) { return ShapeNarrowLayer(site, context); }));
}

}  // namespace ingot
