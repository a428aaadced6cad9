#pragma once

#include <optional>
#include <vector>

#include "codegen/kernels/vector/byte_pairs.h"
#include "codegen/kernels/vector/convolution.h"
#include "codegen/kernels/vector/narrow_panels.h"
#include "codegen/kernels/vector/panels.h"
#include "codegen/kernels/vector/stage.h"
#include "codegen/kernels/vector/tile_shape.h"

namespace ingot::simd {

// How a convolution or matrix product is cut up.
//
// An image is cut into blocks: bands of lines, or strips of one line. For each block and each
// panel of weights, tiles sweep the block. A block's input and a panel are sized to stay in cache
// together; a panel that is too deep for that is swept in slices, with the sums kept in scratch.
// Sums grow in the same order under every schedule.
struct ProductPlan {
  // The facts about weights that choose the arithmetic.
  static Settings Examine(const Convolution& conv, const Simd& simd);
  // Decides what does not depend on the schedule.
  ProductPlan(const Convolution& conv, const Simd& simd, const Settings& facts);

  std::vector<Knob> Knobs(Goal goal) const;
  void Schedule(const Settings& schedule);

  // The tile for `pixels` of each of its lines, and `vectors` of one slice of a panel.
  Tile TileOf(int64_t pixels, int64_t vectors) const;
  // One channel's weights, in the order in which a tile meets them.
  Axis Filter() const;
  // How many neighbouring elements a tile reads without a jump.
  int64_t Run() const;
  // The steps of a row, through all slices.
  Axis WholeDepth() const;
  // Whether a block is at most one line, with all its panels, whatever the caches hold.
  bool by_lines() const { return simd.is_scalar() || (simd.keeps_lines() && conv.height > 1); }
  int64_t blocks() const { return conv.images * bands * strips; }
  int64_t panel_channels() const { return panels.vectors * simd.lanes() / panels.fold; }
  int64_t group_panels() const { return CeilDiv(panels.group_vectors, panels.vectors); }
  int64_t block_tiles() const { return band_lines / tile_lines * strip_tiles; }
  int64_t all_panels() const { return conv.groups * group_panels(); }
  int64_t weight_bytes() const { return panels.bytes(conv, simd); }
  // Of one block and one panel.
  int64_t sums_bytes() const {
    return block_tiles() * tile_lines * line.size * panels.vectors * simd.bytes();
  }

  Convolution conv;
  Simd simd;
  DType element = DType::kF32;  // Of the input, as tiles read it.
  bool is_staged = false, shares_weights = false;
  Panels panels;
  std::optional<NarrowPanels> narrow;
  std::optional<BytePairs> pairs;

  // From the schedule.
  int64_t tile_lines = 1, unroll = 1;
  Partition line;  // Into tiles.
  int64_t band_lines = 1, bands = 1, strip_tiles = 1, strips = 1;
  int64_t slices = 1;
  int64_t batch_panels = 1;  // The most panels that take their turns at one slice of the input.
  bool prefetches = false;
  std::optional<Stage> stage;
  // In elements, between the inputs of neighbouring outputs, groups and slices.
  int64_t line_stride = 0, pixel_stride = 0, group_stride = 0, slice_stride = 0;
  std::vector<Digit> depth;  // Of one slice.

 private:
  // Whether the taps of one row of the window are one run of the input.
  bool JoinsTaps() const;
  TileProblem Problem(int64_t fold) const;
  void ChooseArithmetic(const Settings& facts);
  void ChooseFold();
  void ListTaps();
  void CutBlocks(int64_t block_bytes);
  // The steps of a whole row, given the input's strides.
  std::vector<Digit> Depth(int64_t y, int64_t x, int64_t channel) const;
  void CutSlices(int64_t slice_bytes);
  void LayOutDepth();
};

}  // namespace ingot::simd
