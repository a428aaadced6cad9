#pragma once

#include <optional>
#include <vector>

#include "codegen/kernels/mcu/conv/arithmetic.h"
#include "codegen/kernels/mcu/conv/layer.h"
#include "codegen/loops/emitter.h"

// Every decision about one convolution. The writers of code and the packer only follow it.
//
// A row of outputs is cut into *strips*. The input under a strip is gathered into a *panel* in
// scratch, column by column and with its padding, so that the window of each pixel is contiguous
// and neighbouring windows overlap. A *tile* routine then computes a few pixels at a time, for a
// few channels at a time, with all their accumulators in registers. Where the input already has the
// panel's form, tiles read it *directly*. A padded channelwise layer does too little work per input
// to pay for gathering, so its tiles get a pointer to each kernel row, and those at the ends of a
// row have their padding written into their code. runtime/mcu_conv.c drives all this.
namespace ingot::mcu {

// How input elements become panel elements.
enum class Gather : uint8_t {
  kNone,  // Tiles read the input.
  kCopy,
  kFlip,   // The top bit is inverted: signed becomes unsigned, or the reverse.
  kWiden,  // Bytes become int16, with the middle two of every four swapped as SXTB16 leaves them.
};

struct Panel {
  Gather gather = Gather::kNone;
  DType type = DType::kI8;
  int64_t channels = 0;  // Of the input, in one group.
  // Whether neighbouring pixels share columns. If not, each pixel has its own window.
  bool shared = false;
  // Elements from one kernel row, kernel column and pixel to the next.
  int64_t row_pitch = 0, tap_pitch = 0, pixel_pitch = 0;
  int64_t column_elements = 0;
  int64_t strip_pixels = 0;
  int64_t bytes = 0;

  // What is added to an input element on its way here.
  int64_t OffsetFrom(DType input) const {
    return gather == Gather::kFlip ? LowestOf(type) - LowestOf(input) : 0;
  }
};

// One or two taps of a channelwise filter, which one instruction multiplies.
struct Term {
  int64_t first = 0;  // Indices into [kernel y][kernel x].
  std::optional<int64_t> second;
  int64_t weight_offset = 0;  // In bytes. The second weight follows the first.
  int64_t run = 0;            // Terms of one run read overlapping inputs.
};

// The pixels that a tile routine computes at a time.
struct Tile {
  int64_t pixels = 1;
  // Of the columns under them, this many at the start are padding, and then this many are input.
  int64_t padding_columns = 0;
  std::optional<int64_t> input_columns;
};

// A stretch of a row that one tile routine computes.
struct Stretch {
  Tile tile;
  int64_t pixels = 0;
};

// A group's constants are a header, and a record for each tile of channels: biases, weights,
// rescales. With offset weights, a dense layer first has a record without rescales, whose sums are
// subtracted from all others. The header's words are the output's zero point (on Armv6-M, the
// weights' offset), the shared multiplier and shift, and the padding in both halfwords.
constexpr int64_t kGroupHeaderBytes = 16;
// Before the first group: see runtime/mcu_conv.c.
constexpr int64_t kLayerHeaderBytes = 12;

struct ConvPlan {
  Layer layer;
  Arithmetic arithmetic;
  const InstructionSet* set = nullptr;
  const InstructionSet* set_for_several_pixels = nullptr;
  bool channelwise = false;
  Panel panel;

  // A channelwise layer is cut into groups too, to keep its panel small. Where a count is not a
  // multiple of its step, the last step goes back and repeats some channels.
  int64_t groups = 1;
  int64_t group_channels = 1;  // Outputs.
  int64_t tile_channels = 1;
  int64_t tile_pixels = 1;
  int64_t tail_pixels = 0;  // Of a second tile for the ends of rows, if there are any.

  // Dense layers: `steps` times, a tile takes `step_depth` elements of each window.
  int64_t steps = 0;
  int64_t step_depth = 1;
  int64_t loop_bytes = 0;    // About how much code one pass of the inner loop may be.
  bool interleave = false;   // Loads go between multiplies, for a core that issues both at once.
  bool merge_loads = false;  // Neighbouring words are loaded by one instruction.
  // Channelwise layers.
  std::vector<Term> terms;
  bool may_use_row_pointers = false;
  // If there are any, tiles read by row pointers, and these make up a row. Rows beyond the image
  // point at a tile's worth of padding in scratch.
  std::vector<Stretch> stretches;

  // See winograd.h. A "pixel" of a tile is then two by two outputs.
  bool winograd = false;
  // The constants are copied to scratch first, since flash is slow.
  bool copies_constants = false;

  int64_t weight_bytes = 0;  // In one record.
  // Scratch holds what tiles work in, then the panel, then any copy of the constants.
  int64_t work_bytes = 0;

  bool is_direct() const { return panel.gather == Gather::kNone; }
  bool by_row_pointers() const { return !stretches.empty(); }
  int64_t element_bytes() const { return SizeOf(panel.type); }
  int64_t pixel_bytes() const { return panel.pixel_pitch * element_bytes(); }
  int64_t in_pixel_bytes() const { return layer.in_channels * SizeOf(layer.input); }
  int64_t out_bytes() const { return SizeOf(layer.output); }
  int64_t out_pixel_bytes() const { return layer.out_channels * out_bytes(); }
  // A tile may be wider than its group.
  int64_t live_channels() const { return std::min(tile_channels, group_channels); }
  bool has_offset_record() const;
  // Whether a record has its even channels first, and then its odd ones.
  bool interleaves_channels() const;
  bool has_rescales() const { return !layer.raw && !arithmetic.shared_rescale; }
  int64_t bias_words() const { return tile_channels * (arithmetic.long_sums ? 2 : 1); }
  int64_t record_bytes() const {
    return 4 * bias_words() + weight_bytes + (has_rescales() ? 8 * tile_channels : 0);
  }
  int64_t group_bytes() const;
  int64_t constant_bytes() const { return kLayerHeaderBytes + groups * group_bytes(); }
  int64_t scratch_bytes() const {
    return work_bytes + panel.bytes + (copies_constants ? constant_bytes() : 0);
  }
  // The kernel's rows.
  int64_t rows() const { return winograd ? layer.batch * CeilDiv(layer.y.out, 2) : layer.rows(); }
  // What tiles saturate to.
  int64_t lowest_output() const {
    return arithmetic.clamp == Clamp::kNonNegative ? 0 : LowestOf(layer.output);
  }

  // The element of a window that holds a tap's first channel.
  int64_t TapOffset(int64_t tap) const;
  // With row pointers, which of them a tap reads. Otherwise zero.
  int64_t RowOf(int64_t tap) const { return by_row_pointers() ? tap / layer.x.kernel : 0; }
  // Where `tile` finds what is `element` elements into its first window, or nothing for padding.
  std::optional<int64_t> Locate(const Tile& tile, int64_t element) const;
  // Where a window holds input channel `channel`, counted from there.
  int64_t ChannelOffset(int64_t channel) const;
  // Dense layers: the byte of a step that holds a channel's weight for element `element`.
  int64_t WeightOffset(int64_t channel, int64_t element) const;
  // The byte of a record's weights for an element of the window, and for weight `i` of a filter.
  int64_t ElementPosition(int64_t channel, int64_t element) const {
    return element / step_depth * step_depth * tile_channels +
           WeightOffset(channel, element % step_depth);
  }
  int64_t DensePosition(int64_t channel, int64_t i) const {
    return ElementPosition(channel,
                           TapOffset(i / panel.channels) + ChannelOffset(i % panel.channels));
  }
  // Channelwise layers: the size of a term's weights.
  int64_t WeightSize(const Term& term) const {
    return term.second || arithmetic.offset_weights ? 2 : 1;
  }
  // The word of a record's biases where `channel`'s begins.
  int64_t BiasSlot(int64_t channel) const;
  // The words of a record's rescales that hold its multiplier and its shift.
  std::array<int64_t, 2> RescaleSlots(int64_t channel) const;
};

// What is decided before the knobs are.
ConvPlan OutlineOf(const KernelSpec& spec);
int64_t MostTilePixels(const ConvPlan& outline);
ConvPlan PlanConv(ConvPlan outline, const Settings& schedule);
inline ConvPlan PlanConv(const KernelSpec& spec) {
  return PlanConv(OutlineOf(spec), spec.schedule);
}

// The knobs, with the choices that take the fewest cycles, within reason, as their defaults.
std::vector<Knob> ConvKnobs(const KernelSpec& spec);
// For all rows. With `row_by_row`, each is a call.
double ConvCycles(const ConvPlan& plan, const Target& target, bool row_by_row = false);

// How the planned kernel reads its input.
InputUse InputUseOf(const ConvPlan& plan);

// The layer's constants: the header that runtime/mcu_conv.c reads, then each group's.
PackedBlock PackConv(const Graph& group, const ConvPlan& plan);

}  // namespace ingot::mcu
