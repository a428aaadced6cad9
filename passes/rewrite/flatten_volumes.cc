#include "passes/rewrite/flatten_volumes.h"

#include "passes/ir/windows.h"
#include "passes/rewrite/rewriter.h"

// Each plane of the result becomes an image.
namespace ingot {
namespace {

Window SomeAxesOf(const Window& window, int first, int count) {
  const auto some = [&](const Shape& all) {
    return Shape(all.begin() + first, all.begin() + first + count);
  };
  return {some(window.size), some(window.stride), some(window.dilation), some(window.pad_before),
          some(window.pad_after)};
}

// The planes under the window are put side by side, as more channels of each group.
template <typename Convolution>
Value ConvolvePlanes(Convolution conv, Operand zero, const Site& site) {
  const Window window = std::exchange(conv.window, SomeAxesOf(conv.window, 1, 2));
  const Shape& result = site.graph.shape(site.node.results[0]);
  const Value x = Pad(site.operands[0], {0, window.pad_before[0], 0, 0, 0},
                      {0, window.pad_after[0], 0, 0, 0}, zero);
  const int64_t images = result[0] * result[1];
  std::vector<Value> planes;
  for (int64_t k = 0; k < window.size[0]; ++k) {
    const Value plane = Slice(x, 1, k * window.dilation[0], result[1], window.stride[0]);
    planes.push_back(Reshape(plane, {images, x.dim(2), x.dim(3), conv.groups, -1}));
  }
  const Value joined = Reshape(Concat(planes, 4), {images, x.dim(2), x.dim(3), -1});
  const Value weights = Reshape(Transpose(site.operands[1], {0, 2, 3, 1, 4}),
                                {result[4], window.size[1], window.size[2], -1});
  return Reshape(site.b.Add(std::move(conv), {joined, weights}), result);
}

// Within each plane, and then across the planes.
Value PoolPlanes(const op::Pool& pool, const Site& site) {
  const Value x = site.operands[0];
  const Value planes = Pool(Reshape(x, {-1, x.dim(2), x.dim(3), x.dim(4)}),
                            SomeAxesOf(pool.window, 1, 2), pool.combine);
  Window across = SomeAxesOf(pool.window, 0, 2);
  across.size[1] = across.stride[1] = across.dilation[1] = 1;
  across.pad_before[1] = across.pad_after[1] = 0;
  return Reshape(Pool(Reshape(planes, {x.dim(0), x.dim(1), -1, x.dim(4)}), across, pool.combine),
                 site.graph.shape(site.node.results[0]));
}

Value FlattenVolume(const Site& site) {
  // The copy of the input grows with the window's depth.
  constexpr int64_t kDeepestWindow = 8;
  if (site.operands.empty() || site.operands[0].rank() != 5 || site.operands[0].elements() == 0)
    return {};
  if (const auto* pool = site.node.as<op::Pool>()) return PoolPlanes(*pool, site);
  const auto* conv = site.node.as<op::Conv>();
  const auto* quantized = site.node.as<op::QConv>();
  if (!conv && !quantized) return {};
  const Window& window = conv ? conv->window : quantized->window;
  if (window.size[0] > kDeepestWindow * window.stride[0]) return {};
  if (conv) return ConvolvePlanes(*conv, 0.0, site);
  return ConvolvePlanes(
      *quantized, site.b.Scalar(site.operands[0].dtype(), quantized->values.input_zero), site);
}

}  // namespace

Graph FlattenVolumes(const Graph& graph) { return Rewrite(graph, FlattenVolume); }

}  // namespace ingot
