#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "codegen/kernels/vector/epilogue.h"

namespace ingot::simd {

// An operand of a MatMul, broadcast to one matrix per matrix of the result.
struct Matrices {
  // Nothing if the operand is more than views of memory.
  static std::optional<Matrices> Of(const Graph& graph, const Node& product, int operand);

  ValueId source = -1;
  int64_t start = 0;
  Axis matrix, row, column;
};

// A Conv, QConv, pool or MatMul, as a window that slides over images. A matrix product has a
// window of 1x1, one image per matrix, and one pixel per row.
struct Convolution {
  // Nothing if the group's anchor is none of those, or its operands are more than views.
  // A QConv of int16 counts only `with_int16`.
  static std::optional<Convolution> Of(const Graph& graph, const Simd& simd,
                                       bool with_int16 = false);

  const op::QConv* quantized() const { return node->as<op::QConv>(); }
  int64_t taps() const { return window.size[0] * window.size[1]; }
  int64_t channels() const { return groups * group_channels; }
  int64_t input_channels() const { return groups * group_inputs; }
  bool IsPointwise() const { return taps() == 1 && !window.IsPadded(); }
  // Whether all images use the same weights, and those are known.
  bool HasStoredWeights() const;
  // Whether a row of the input is one run of memory.
  bool HasDenseRows() const;

  // How many of the result's images, lines, pixels of a line and channels exist at run time.
  Reach ImageReach() const { return ReachOf(images, height * width * channels()); }
  Reach LineReach() const { return ReachOf(height, width * channels()); }
  Reach PixelReach() const { return ReachOf(width, channels()); }
  Reach ChannelReach() const { return ReachOf(channels(), 1); }
  Reach ReachOf(int64_t steps, int64_t unit) const {
    return {*graph, node->results[0], steps, unit};
  }
  // How many of a block's `tiles` share the fetching of the next weights. If sizes vary, there may
  // be only a few.
  int64_t FetchingTiles(int64_t tiles) const {
    return graph->sizes.empty() ? tiles : std::min<int64_t>(tiles, 4);
  }
  // The C variable with the present depth of a matrix product, if that varies.
  std::string PresentDepth() const;

  // Makes all pixels of a pointwise convolution one line, if they are evenly spaced.
  void FlattenPixels();
  // Renumbers the channels so that neighbours in the output are neighbours here, as after a depth
  // to space. Only the weights and `channel_order` have to follow.
  void OrderChannelsAsOutput(Epilogue& epilogue);
  // Lets the output overwrite the input from behind, and a driver keep few rows, for a kernel whose
  // rows are those of the output. `reads_first` says that a row is read before any is written.
  void DescribeRows(const Epilogue& epilogue, bool reads_first, KernelCode& code) const;

  const Graph* graph = nullptr;
  const Node* node = nullptr;
  Window window = Window::Of({1, 1});
  int64_t images = 1, height = 1, width = 1;  // Of the result.
  int64_t groups = 1, group_channels = 1, group_inputs = 1;

  struct {
    DType type = DType::kF32;
    ValueId source = -1;
    int64_t start = 0;
    Axis image, y, x, channel;
  } input;
  struct Weights {
    ValueId source = -1;  // None for a pool.
    int64_t start = 0;
    Axis image, channel, y, x, input;
  } weights;
  Axis channel_order;  // The layer's own number for each channel.
};

}  // namespace ingot::simd
