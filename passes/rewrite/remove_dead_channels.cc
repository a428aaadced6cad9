#include <algorithm>

#include "passes/rewrite/channel_ranges.h"
#include "passes/rewrite/passes.h"
#include "passes/rewrite/rewriter.h"

// Training often leaves filters that are all zero, or that never lift their ReLU. This pass removes
// each channel that every later convolution ignores or sees as a constant, which it then adds to
// that convolution's bias. Results stay the same, bit for bit.
namespace ingot {
namespace {

// The nodes that must agree on a set of channels: the convolution that makes them, the channelwise
// nodes that pass them on, and the convolutions that mix them.
struct Web {
  std::vector<int32_t> makers;  // The first is the source.
  std::vector<int32_t> mixers;
};

template <typename T>
std::vector<T> Picked(const std::vector<T>& items, const std::vector<int64_t>& kept) {
  std::vector<T> picked;
  for (const int64_t i : kept) picked.push_back(items[i]);
  return picked;
}

class ChannelPruner {
 public:
  ChannelPruner(const Graph& graph, int64_t multiple)
      : graph_(graph), ranges_(graph), consumers_(graph.Consumers()), multiple_(multiple) {}

  Graph Run() {
    bool changed = false;
    // Last first: removing a layer's outputs can leave more of its inputs unused.
    for (auto index = static_cast<int32_t>(graph_.nodes.size()); index-- > 0;) {
      const std::optional<Web> web = IsDense(index) ? WebFrom(index) : std::nullopt;
      if (web && Prune(*web)) changed = true;
    }
    // Rebuilding checks the edited types, and drops the old weights.
    return changed ? Rewrite(graph_, [](const Site&) { return Value(); }) : std::move(graph_);
  }

 private:
  bool IsDense(int32_t index) const {
    const Node& node = graph_.nodes[index];
    return HasStoredFilters(graph_, node) && node.as<op::QConv>()->groups == 1;
  }

  std::optional<Web> WebFrom(int32_t source) const {
    Web web{.makers = {source}};
    for (size_t i = 0; i < web.makers.size(); ++i) {
      for (const int32_t reader : consumers_[graph_.nodes[web.makers[i]].results[0]]) {
        if (reader < 0 || !(IsDense(reader) || IsChannelwise(graph_, graph_.nodes[reader])))
          return std::nullopt;
        (IsDense(reader) ? web.mixers : web.makers).push_back(reader);
      }
    }
    return web;
  }

  // The centred value that a mixer always finds in a channel, at its borders too.
  std::optional<int64_t> ConstantInput(const Node& mixer, int64_t channel) const {
    const op::QConv& conv = *mixer.as<op::QConv>();
    const ValueRange range = ranges_.Of(mixer.operands[0], channel);
    const int64_t value = range.low - conv.values.input_zero;
    if (range.low != range.high || (value != 0 && conv.window.IsPadded())) return std::nullopt;
    return value;
  }

  std::vector<bool> NeededChannels(const Web& web, int64_t channels) const {
    std::vector<bool> needed(channels);
    for (const int32_t index : web.mixers) {
      const Node& mixer = graph_.nodes[index];
      const std::vector<int16_t> weights = CenteredWeights(graph_, mixer);
      for (int64_t c = 0; c < channels; ++c) {
        if (ConstantInput(mixer, c)) continue;
        for (size_t i = c; i < weights.size() && !needed[c]; i += channels)
          needed[c] = weights[i] != 0;
      }
    }
    return needed;
  }

  bool Prune(const Web& web) {
    const int64_t channels = graph_.shape(graph_.nodes[web.makers[0]].results[0]).back();
    std::vector<bool> keep = NeededChannels(web, channels);
    const int64_t needed = std::count(keep.begin(), keep.end(), true);
    // Kernels work on several channels at once, so a few dead ones stay to fill the last tile.
    int64_t spare = RoundUp(std::max<int64_t>(needed, 1), multiple_) - needed;
    if (needed + spare >= channels) return false;
    std::vector<int64_t> kept;
    for (int64_t c = 0; c < channels; ++c) {
      keep[c] = keep[c] || spare-- > 0;
      if (keep[c]) kept.push_back(c);
    }
    for (const int32_t index : web.mixers) NarrowInputs(graph_.nodes[index], keep, kept);
    for (const int32_t index : web.makers) NarrowOutputs(graph_.nodes[index], kept);
    return true;
  }

  void NarrowWeights(Node& node, int axis, const std::vector<int64_t>& kept) {
    Builder b;
    const Value weights = b.Const(*graph_.values[node.operands[1]].constant);
    const Value narrow = Gather(weights, b.Ints(DType::kI32, kept), axis);
    node.operands[1] = static_cast<ValueId>(graph_.values.size());
    graph_.values.push_back({.type = narrow.type(), .constant = narrow.constant()});
  }

  void NarrowInputs(Node& mixer, const std::vector<bool>& keep, const std::vector<int64_t>& kept) {
    std::vector<int64_t>& bias = std::get<op::QConv>(mixer.op).values.bias;
    const std::vector<int16_t> weights = CenteredWeights(graph_, mixer);
    const size_t per_output = weights.size() / bias.size();
    for (size_t c = 0; c < keep.size(); ++c) {
      const int64_t value = keep[c] ? 0 : ConstantInput(mixer, static_cast<int64_t>(c)).value_or(0);
      for (size_t i = c; i < weights.size() && value != 0; i += keep.size())
        bias[i / per_output] += value * weights[i];
    }
    for (int64_t& sum : bias) sum = static_cast<int32_t>(sum);  // As the accumulator would wrap.
    NarrowWeights(mixer, -1, kept);
  }

  void NarrowOutputs(Node& node, const std::vector<int64_t>& kept) {
    const auto count = static_cast<int64_t>(kept.size());
    graph_.values[node.results[0]].type.shape.back() = count;
    if (auto* reshape = std::get_if<op::Reshape>(&node.op)) reshape->shape.back() = count;
    auto* conv = std::get_if<op::QConv>(&node.op);
    if (conv == nullptr) return;
    if (conv->groups > 1) conv->groups = count;
    conv->values.bias = Picked(conv->values.bias, kept);
    std::vector<Rescale>& rescales = conv->values.output.rescales;
    if (rescales.size() > 1) rescales = Picked(rescales, kept);
    NarrowWeights(node, 0, kept);
  }

  Graph graph_;
  const ChannelRanges ranges_;  // Of the graph as it was: each web's channels change only once.
  std::vector<std::vector<int32_t>> consumers_;
  int64_t multiple_;
};

}  // namespace

Graph RemoveDeadChannels(const Graph& graph, const PassContext& context) {
  return ChannelPruner(graph, context.hosted ? 8 : 4).Run();
}

}  // namespace ingot
