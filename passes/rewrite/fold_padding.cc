#include "passes/rewrite/flatten_volumes.h"
#include "passes/rewrite/passes.h"
#include "passes/rewrite/patterns.h"
#include "passes/rewrite/rewriter.h"

namespace ingot {
namespace {

// Moves a spatial Pad of `zero` in front of a convolution into its window.
template <typename Convolution>
Value AbsorbPadding(Convolution conv, double zero, const Site& site) {
  const Value padded = site.operands[0];
  const auto pad = padded.As<op::Pad>();
  if (!pad || UniformValue(padded.operand(1)) != zero) return {};
  if (pad->before.front() + pad->after.front() + pad->before.back() + pad->after.back() != 0)
    return {};
  for (int axis = 0; axis < conv.window.rank(); ++axis) {
    conv.window.pad_before[axis] += pad->before[axis + 1];
    conv.window.pad_after[axis] += pad->after[axis + 1];
  }
  return site.b.Add(std::move(conv), {padded.operand(0), site.operands[1]});
}

// Pads after a reshape that only adds or drops unit axes, where a convolution can reach the Pad.
Value PadAfterReshape(Value padded, const Shape& shape) {
  const op::Pad pad = *padded.As<op::Pad>();
  op::Pad moved{Shape(shape.size()), Shape(shape.size())};
  Shape unpadded = shape;
  size_t to = 0;
  for (int axis = 0; axis < padded.rank(); ++axis) {
    if (padded.dim(axis) == 1) continue;
    while (to < shape.size() && shape[to] == 1) ++to;
    if (to == shape.size() || shape[to] != padded.dim(axis)) return {};
    moved.before[to] = pad.before[axis];
    moved.after[to] = pad.after[axis];
    unpadded[to++] = padded.operand(0).dim(axis);
  }
  return padded.builder().Add(std::move(moved),
                              {Reshape(padded.operand(0), unpadded), padded.operand(1)});
}

Value FoldPad(const Site& site) {
  if (site.operands.empty() || !site.operands[0].As<op::Pad>()) return {};
  if (const auto* conv = site.node.as<op::Conv>()) return AbsorbPadding(*conv, 0, site);
  if (const auto* conv = site.node.as<op::QConv>())
    return AbsorbPadding(*conv, conv->values.input_zero, site);
  const auto* reshape = site.node.as<op::Reshape>();
  return reshape && site.IsOnlyReader(0) ? PadAfterReshape(site.operands[0], reshape->shape)
                                         : Value();
}

// Vector kernels copy the parts of a concatenation, where a Pad tests each element's place.
Value PadAsConcatenations(const Site& site) {
  const auto* pad = site.node.as<op::Pad>();
  if (pad == nullptr) return {};
  Value x = site.operands[0];
  for (int axis = x.rank(); axis-- > 0;) {
    if (x.varies(axis) && pad->after[axis] > 0) return {};
    const auto border = [&](int64_t size) {
      Shape shape = x.shape();
      shape[axis] = size;
      return Broadcast(Reshape(site.operands[1], {}), shape);
    };
    const Value before = border(pad->before[axis]);
    x = Concat({before, x, border(pad->after[axis])}, axis);
  }
  return x;
}

}  // namespace

Graph FoldPadding(const Graph& graph, const PassContext& context) {
  const Graph folded = Rewrite(graph, FoldPad);
  return context.hosted ? Rewrite(FlattenVolumes(folded), PadAsConcatenations) : folded;
}

}  // namespace ingot
