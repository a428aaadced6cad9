#pragma once

#include <functional>
#include <optional>

#include "passes/quantize/quantize.h"
#include "passes/rewrite/rewriter.h"

// Rounding weights alone, which needs no samples.
namespace ingot::quantize {

// The stored float weights of a convolution, a product or an embedding.
struct LayerWeights {
  // Nothing if the node has none, or too few to gain by.
  static std::optional<LayerWeights> Of(const Site& site);

  // About what they take.
  int64_t BytesAt(Precision precision) const;
  // A constant with their shape and a narrow form. Throws `invalid-model` if one is not finite.
  Value At(Precision precision, bool rounds_inputs) const;

  Value values;
  int operand = 1;
  bool is_matrix = false;  // Its channels come last. In all others they come first.
  // Whether a channel's weights may be in blocks, and the layer's input rounded in groups: those
  // that are read by a product or a gather.
  bool is_flat = false;

  int64_t channels() const { return values.dim(is_matrix ? 1 : 0); }
  int64_t depth() const { return values.elements() / channels(); }
};

// The node with other weights. With `simulate`, it also spells out the rounding of its input that
// the weights allow, which portable C would not do.
Value WithWeights(const Site& site, const LayerWeights& layer, Value weights, bool simulate);

struct Narrowing {
  std::function<Precision(const Site&, const LayerWeights&)> precision;
  bool rounds_inputs = false;
  bool simulate = false;
};
Graph WithNarrowWeights(const Graph& graph, const Narrowing& narrowing);

}  // namespace ingot::quantize
