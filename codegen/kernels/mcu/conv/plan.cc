#include "codegen/kernels/mcu/conv/plan.h"

#include <algorithm>

#include "codegen/kernels/mcu/conv/winograd.h"
#include "support/cores.h"
#include "support/timing.h"

namespace ingot::mcu {
namespace {

// The largest offset that a Thumb-2 load holds, less room for an unrolled loop.
constexpr int64_t kPixelReachBytes = 4095 - 256;
// Keeps a channelwise tile, which has no inner loop, within a Cortex-M4's flash cache.
constexpr int64_t kMostChannelwiseProducts = 130;
// Below this many columns, gathering a strip costs more in overhead than in copying.
constexpr int64_t kFewestStripPixels = 12;

// As many as the driver has room for.
constexpr int64_t kMostRowPointers = 8;

// How the input is read if its elements need no change.
Gather PlainGather(const ConvPlan& plan) {
  const Layer& layer = plan.layer;
  const bool contiguous = layer.groups == 1 && layer.y.kernel == 1 && layer.x.dilation == 1;
  const bool direct = !layer.is_padded() && (plan.channelwise || contiguous);
  return direct || plan.by_row_pointers() ? Gather::kNone : Gather::kCopy;
}

DType PanelType(Gather gather, DType input) {
  if (gather == Gather::kWiden) return DType::kI16;
  if (gather != Gather::kFlip) return input;
  if (input == DType::kI16) return DType::kU16;
  return input == DType::kI8 ? DType::kU8 : DType::kI8;
}

// The elements from a window's first to its last.
int64_t WindowElements(const ConvPlan& plan) {
  return plan.TapOffset(plan.layer.taps() - 1) + plan.panel.channels;
}

void LayOutPanel(ConvPlan& plan, Gather gather, int64_t channels) {
  const Layer& layer = plan.layer;
  Panel& panel = plan.panel;
  panel.gather = gather;
  panel.type = PanelType(panel.gather, layer.input);
  panel.channels = channels;
  if (plan.is_direct()) {
    panel.row_pitch = plan.by_row_pointers() ? 0 : layer.y.dilation * layer.x.in * channels;
    panel.tap_pitch = layer.x.dilation * channels;
    panel.pixel_pitch = layer.x.stride * channels;
    return;
  }
  const int64_t widest_span = plan.channelwise ? 2 * layer.x.kernel : layer.x.kernel;
  panel.shared = layer.x.stride < layer.x.span() && layer.x.span() <= widest_span;
  panel.row_pitch = channels;
  panel.column_elements = layer.y.kernel * channels;
  // SMLAD's operands are loaded as words, which are slower when they are not aligned.
  const int64_t pixel_alignment =
      (plan.set->multiplies_pairs || plan.set->aligns_windows) && !plan.channelwise ? 2 : 1;
  if (panel.shared) {
    if (layer.x.stride % pixel_alignment != 0) {
      panel.column_elements = RoundUp(panel.column_elements, pixel_alignment);
    }
    panel.tap_pitch = layer.x.dilation * panel.column_elements;
    panel.pixel_pitch = layer.x.stride * panel.column_elements;
  } else {
    panel.tap_pitch = panel.column_elements;
    panel.pixel_pitch = RoundUp(layer.x.kernel * panel.column_elements, pixel_alignment);
  }
}

int64_t PanelBytes(const ConvPlan& plan, int64_t pixels) {
  const int64_t window =
      std::max(RoundUp(WindowElements(plan), plan.step_depth),
               plan.TapOffset(plan.layer.x.kernel - 1) + plan.panel.column_elements);
  return RoundUp((pixels - 1) * plan.pixel_bytes() + window * plan.element_bytes(), 4);
}

// Cuts rows into equal strips of whole tiles, as long as the budget allows.
void ChooseStrip(ConvPlan& plan, int64_t budget) {
  const int64_t tiles = CeilDiv(plan.layer.x.out, plan.tile_pixels);
  const int64_t fitting = (budget - PanelBytes(plan, 1)) / plan.pixel_bytes() + 1;
  const bool whole_row = plan.is_direct() || fitting >= plan.layer.x.out;
  const int64_t strips =
      whole_row ? 1 : CeilDiv(tiles, std::max<int64_t>(fitting / plan.tile_pixels, 1));
  plan.panel.strip_pixels = CeilDiv(tiles, strips) * plan.tile_pixels;
  if (plan.is_direct()) return;
  plan.panel.bytes = PanelBytes(plan, std::min(plan.panel.strip_pixels, plan.layer.x.out));
}

// Takes as many channels at once as leave the strips long.
void CutIntoChannelGroups(ConvPlan& plan, int64_t budget) {
  const int64_t channels = plan.layer.out_channels;
  const int64_t pixels = std::min(plan.layer.x.out, kFewestStripPixels);
  const int64_t unit = plan.set->has_vectors ? 16 : 8;
  LayOutPanel(plan, PlainGather(plan), channels);
  if (plan.is_direct()) return;
  const int64_t fitting =
      std::max(budget * channels / PanelBytes(plan, pixels) / unit, int64_t{1}) * unit;
  plan.group_channels =
      std::min(RoundUp(CeilDiv(channels, CeilDiv(channels, fitting)), 8), channels);
  // Repeated channels cost more than smaller groups do.
  for (int64_t size = plan.group_channels; size >= std::max(plan.group_channels / 2, unit);
       size -= 4) {
    if (channels % size != 0 || size % plan.tile_channels != 0) continue;
    plan.group_channels = size;
    break;
  }
  plan.groups = CeilDiv(channels, plan.group_channels);
  LayOutPanel(plan, plan.panel.gather, plan.group_channels);
}

// Packing two inputs into a register for SMLAD pays if they are then used more than once.
std::vector<Term> TermsOf(const ConvPlan& plan) {
  const Axis& x = plan.layer.x;
  const int64_t rows = plan.layer.y.kernel;
  const bool pairs = plan.set->multiplies_pairs && plan.tile_channels == 1 && x.stride < x.kernel &&
                     plan.panel.pixel_pitch % plan.panel.tap_pitch == 0;
  std::vector<Term> terms;
  int64_t row = 0;
  for (; pairs && row + 1 < rows; row += 2) {
    for (int64_t tap = row * x.kernel; tap < (row + 1) * x.kernel; ++tap) {
      terms.push_back({.first = tap, .second = tap + x.kernel, .run = row});
    }
  }
  const int64_t half = pairs && row < rows && x.kernel >= 6 ? x.kernel / 2 : 0;
  for (int64_t tap = row * x.kernel; tap < row * x.kernel + half; ++tap) {
    terms.push_back({.first = tap, .second = tap + half, .run = -1});
  }
  for (int64_t tap = row * x.kernel + 2 * half; tap < plan.layer.taps(); ++tap) {
    terms.push_back({.first = tap, .run = tap / x.kernel});
  }
  return terms;
}

// A tile at each end of a row and whole tiles between them, unless the padding reaches further in.
std::vector<Stretch> StretchesOf(const Axis& x, int64_t pixels) {
  const auto stretch = [&](int64_t first, int64_t tile_pixels, int64_t count) {
    const int64_t start = first * x.stride - x.pad;
    Tile tile = {.pixels = tile_pixels, .padding_columns = std::max<int64_t>(-start, 0)};
    if (start + (count - 1) * x.stride + x.span() > x.in)
      tile.input_columns = x.in - std::max<int64_t>(start, 0);
    return Stretch{tile, count};
  };
  // Every tile must read some input.
  if (x.pad >= x.span() || (x.out - 1) * x.stride - x.pad >= x.in || x.dilation > x.in) return {};
  if (x.out <= pixels) return {stretch(0, x.out, x.out)};
  const int64_t middle = (CeilDiv(x.out, pixels) - 2) * pixels;
  const int64_t first = x.pad == 0 ? pixels : (x.out - middle) / 2;
  const int64_t last = x.out - middle - first;
  std::vector<Stretch> stretches = {stretch(0, first, first), stretch(x.out - last, last, last)};
  if (middle > 0) stretches.insert(stretches.begin() + 1, stretch(first, pixels, middle));
  const bool padded_within =
      stretches[1].tile.padding_columns > 0 || stretches[stretches.size() - 2].tile.input_columns;
  return padded_within ? std::vector<Stretch>() : stretches;
}

void PlanChannelwise(ConvPlan& plan, int64_t budget) {
  const Layer& layer = plan.layer;
  plan.tile_channels = plan.set->lanes;
  if (plan.may_use_row_pointers && layer.is_padded() && !layer.is_line() &&
      layer.y.kernel <= kMostRowPointers) {
    plan.stretches = StretchesOf(layer.x, plan.tile_pixels);
  }
  if (layer.x.out == 1 && !plan.by_row_pointers() && SizeOf(layer.input) == 1 &&
      !plan.arithmetic.offset_weights && layer.out_channels >= plan.set->lanes_of_one_pixel)
    plan.tile_channels = std::max(plan.tile_channels, plan.set->lanes_of_one_pixel);
  CutIntoChannelGroups(plan, budget);
  if (plan.by_row_pointers() && layer.y.is_padded()) {
    const int64_t columns =
        std::min((plan.tile_pixels - 1) * layer.x.stride + layer.x.span(), layer.x.in);
    plan.panel.bytes = RoundUp(columns * layer.in_channels * plan.element_bytes(), 16);
  }
  plan.terms = TermsOf(plan);
  for (Term& term : plan.terms) {
    term.weight_offset = plan.weight_bytes;
    plan.weight_bytes += plan.WeightSize(term) * (term.second ? 2 : 1) * plan.tile_channels;
  }
  plan.weight_bytes = RoundUp(plan.weight_bytes, 4);
}

void PlanDense(ConvPlan& plan) {
  const DenseShape shape = plan.set->shape(plan, PlainGather(plan));
  plan.tile_channels = shape.channels;
  plan.step_depth = shape.step_depth;
  LayOutPanel(plan, shape.gather, plan.layer.in_channels / plan.groups);
  if (shape.has_one_step) plan.step_depth = RoundUp(WindowElements(plan), plan.step_depth);
  plan.steps = CeilDiv(WindowElements(plan), plan.step_depth);
  if (plan.set->work_bytes) plan.work_bytes = plan.set->work_bytes(plan);
  plan.weight_bytes = RoundUp(plan.steps * plan.step_depth * plan.tile_channels, 4);
}

ConvPlan Completed(ConvPlan plan, int64_t pixels, int64_t scratch_budget) {
  plan.tile_pixels = pixels;
  if (pixels > 1 && plan.set_for_several_pixels) plan.set = plan.set_for_several_pixels;
  plan.channelwise ? PlanChannelwise(plan, scratch_budget) : PlanDense(plan);
  ChooseStrip(plan, scratch_budget);
  // A line can be asked for any range of its rows, so its ends have any length.
  const Layer& layer = plan.layer;
  plan.tail_pixels =
      layer.is_line() ? std::min<int64_t>(layer.line_row_pixels % pixels, 1) : layer.x.out % pixels;
  return plan;
}

}  // namespace

const InstructionSet& InstructionSetFor(const Layer& layer, const Arithmetic& arithmetic,
                                        const Target& target) {
  for (const InstructionSet* set :
       {&kHeliumTiles, &kDspTiles, &kThumb1Tiles, &kRiscvTiles, &kMac16Tiles}) {
    if (!arithmetic.long_sums && set->serves(layer, arithmetic, target)) return *set;
  }
  return kPortableTiles;
}

// Each tile costs a channel's work more.
int64_t FittestWidth(const ConvPlan& plan, std::initializer_list<int64_t> widths) {
  return std::ranges::min(
      widths, {}, [&](int64_t width) { return CeilDiv(plan.group_channels, width) * (width + 1); });
}

bool ConvPlan::has_offset_record() const {
  return arithmetic.offset_weights && !channelwise && !set->sums_inputs;
}

// Helium widens and narrows the even lanes, then the odd ones.
bool ConvPlan::interleaves_channels() const {
  return set->has_vectors && tile_channels == 8 && !layer.raw;
}

int64_t ConvPlan::group_bytes() const {
  return kGroupHeaderBytes + (has_offset_record() ? 4 * bias_words() + weight_bytes : 0) +
         CeilDiv(group_channels, tile_channels) * record_bytes();
}

int64_t ConvPlan::TapOffset(int64_t tap) const {
  return tap / layer.x.kernel * panel.row_pitch + tap % layer.x.kernel * panel.tap_pitch;
}

std::optional<int64_t> ConvPlan::Locate(const Tile& tile, int64_t element) const {
  element -= tile.padding_columns * panel.channels;
  if (element < 0 || (tile.input_columns && element >= *tile.input_columns * panel.channels))
    return std::nullopt;
  return element;
}

int64_t ConvPlan::ChannelOffset(int64_t channel) const {
  if (panel.gather != Gather::kWiden || channel >= panel.channels / 4 * 4) return channel;
  return (channel & ~3) | (channel & 1) << 1 | (channel & 2) >> 1;
}

int64_t ConvPlan::WeightOffset(int64_t channel, int64_t element) const {
  return set->weight_offset ? set->weight_offset(*this, channel, element)
                            : element * tile_channels + channel;
}

int64_t ConvPlan::BiasSlot(int64_t channel) const {
  if (arithmetic.long_sums) return 2 * channel;
  return interleaves_channels() ? channel % 2 * 4 + channel / 2 : channel;
}

std::array<int64_t, 2> ConvPlan::RescaleSlots(int64_t channel) const {
  if (!set->has_vectors) return {2 * channel, 2 * channel + 1};
  const int64_t slot = BiasSlot(channel) / 4 * 8 + BiasSlot(channel) % 4;
  return {slot, slot + 4};
}

ConvPlan OutlineOf(const KernelSpec& spec) {
  ConvPlan plan = {.layer = LayerOf(spec.graph).value(),
                   .arithmetic = Arithmetic::FromFacts(spec.facts)};
  plan.channelwise = IsChannelwise(plan.layer);
  plan.set = &InstructionSetFor(plan.layer, plan.arithmetic, spec.target);
  const CoreTiming* timing = spec.target.row->timing;
  plan.interleave = timing != nullptr && timing->dual_issue;
  // The Cortex-M4 overlaps neighbouring single loads, and nothing with a multiple one.
  plan.merge_loads = spec.target.core != "cortex-m4";
  const InstructionSet* several = plan.set->for_several_pixels;
  if (several && several->serves(plan.layer, plan.arithmetic, spec.target))
    plan.set_for_several_pixels = several;
  plan.groups = plan.channelwise ? 1 : plan.layer.groups;
  plan.group_channels = plan.layer.out_channels / plan.groups;
  return plan;
}

int64_t MostTilePixels(const ConvPlan& outline) {
  const InstructionSet& set =
      *(outline.set_for_several_pixels ? outline.set_for_several_pixels : outline.set);
  if (outline.arithmetic.long_sums) return 1;
  if (outline.channelwise) {
    if (set.has_vectors) return set.most_channelwise_pixels;
    return std::clamp<int64_t>(kMostChannelwiseProducts / outline.layer.taps(), 1,
                               set.most_channelwise_pixels);
  }
  if (!set.multiplies_pairs) return set.most_pixels;
  return std::min(kPixelReachBytes / Completed(outline, 4, 0).pixel_bytes() + 1, set.most_pixels);
}

ConvPlan PlanConv(ConvPlan plan, const Settings& schedule) {
  const auto choice = [&](const std::string& name) {
    return schedule.contains(name) ? schedule.at(name) : 0;
  };
  plan.may_use_row_pointers = choice("row_pointers") != 0;
  plan.loop_bytes = choice("loop_bytes");
  plan.interleave = choice("interleave") != 0;
  plan.copies_constants = choice("weights_in_ram") != 0;
  if (choice("chunk") != 0) plan.group_channels = choice("chunk");  // See coded_weights.cc.
  if (choice("winograd") != 0) return PlanWinograd(std::move(plan), choice("winograd"));
  return Completed(std::move(plan), schedule.at("pixels"), choice("scratch"));
}

}  // namespace ingot::mcu
