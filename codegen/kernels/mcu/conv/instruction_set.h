#pragma once

#include <string_view>

#include "codegen/kernels/mcu/assembly.h"
#include "codegen/kernels/mcu/conv/plan.h"

namespace ingot::mcu {

// How a dense tile of some number of pixels is cut.
struct DenseShape {
  int64_t channels = 1;
  int64_t step_depth = 1;  // The elements of each window that it takes at a time.
  Gather gather = Gather::kNone;
  bool has_one_step = false;  // It takes the whole window at once, rounded up to `step_depth`.
};

// All that planning and packing know of an instruction set. Each has a file that defines one.
struct InstructionSet {
  bool (*serves)(const Layer& layer, const Arithmetic& arithmetic, const Target& target);
  // The routine (x, out, constants, pixels), which computes all channels of one group for a
  // positive multiple of the tile's pixels. With row pointers, `x` is the array of them.
  Routine (*tile)(const ConvPlan& plan, const Tile& tile, KernelCode& code);
  // Of that routine, by tiles of pixels.
  RoutineCost (*cost)(const ConvPlan& plan, const Tile& tile, const Target& target);

  // Dense layers. `plain` is how the input is read if its elements need no change.
  DenseShape (*shape)(const ConvPlan& plan, Gather plain);
  int64_t most_pixels = 1;
  // The byte of a step that holds a channel's weight for one of its elements. If null, the channels
  // of an element are neighbours.
  int64_t (*weight_offset)(const ConvPlan& plan, int64_t channel, int64_t element) = nullptr;

  // Another set, which takes over tiles of several pixels if it serves their layer.
  const InstructionSet* for_several_pixels = nullptr;
  // The scratch that a tile needs before its panel.
  int64_t (*work_bytes)(const ConvPlan& plan) = nullptr;
  // The defaults for the knobs `scratch` and `loop_bytes`. The second leaves room in a cache of 1
  // KiB for the rest of a tile, or is zero if tiles take no notice.
  int64_t panel_bytes = 1024;
  int64_t loop_bytes = 0;
  bool has_winograd = false;

  // Channelwise layers.
  int64_t lanes = 1;
  // For bytes, where a row is one pixel and so shares nothing with its neighbours.
  int64_t lanes_of_one_pixel = 1;
  int64_t most_channelwise_pixels = 4;

  // The macro under which its tiles and gathers are Thumb-2 assembly, if they ever are.
  std::string_view guard;
  // One instruction multiplies two pairs of halfwords, which are loaded as words.
  bool multiplies_pairs = false;
  // Each window starts at a word, as it does with `multiplies_pairs`.
  bool aligns_windows = false;
  // Its rescales may be linear: see linear_rescale.h.
  bool has_high_multiply = false;
  // Rescales are vectors of plain multipliers and shifts.
  bool has_vectors = false;
  // A tile sums its inputs as it goes, so all weights are stored with an offset, as unsigned.
  bool sums_inputs = false;
  // Otherwise, what is added to each stored weight.
  int32_t weight_bias = 0;
};

extern const InstructionSet kHeliumTiles, kDspTiles, kThumb1Tiles, kThumb1PairTiles, kRiscvTiles,
    kMac16Tiles, kPortableTiles;

// The best that the target has for the layer.
const InstructionSet& InstructionSetFor(const Layer& layer, const Arithmetic& arithmetic,
                                        const Target& target);

// The number of channels, of those given, that wastes least of the plan's groups.
int64_t FittestWidth(const ConvPlan& plan, std::initializer_list<int64_t> widths);

}  // namespace ingot::mcu
