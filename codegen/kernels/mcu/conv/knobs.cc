// What a planned convolution costs, and so which schedule it gets by default.

#include <algorithm>

#include "codegen/kernels/mcu/conv/winograd.h"
#include "support/boards.h"
#include "support/cores.h"
#include "support/timing.h"

namespace ingot::mcu {
namespace {

// Firmware for a bare core still runs from flash, so defaults assume a middling one.
constexpr Board kMiddlingBoard = {.flash = {3, 8, 1024, 0}};
// What Winograd's larger weights must save to be a default, in cycles for each byte. A core that
// issues two instructions does twice as much in a cycle.
constexpr double kCyclesWorthAByte = 8;
constexpr int64_t kMostCopiedConstants = 256 << 10;

// Follows the drivers of runtime/mcu_conv.c.
class ConvEstimate {
 public:
  ConvEstimate(const ConvPlan& plan, const Target& target)
      : plan_(plan), layer_(plan.layer), target_(target) {
    if (!plan.is_direct()) gather_ = GatherCost(plan, target);
    if (plan.winograd || plan.by_row_pointers()) return;
    tile_ = plan.set->cost(plan, {plan.tile_pixels}, target);
    if (plan.tail_pixels > 0) tail_ = plan.set->cost(plan, {plan.tail_pixels}, target);
  }

  double Total(bool row_by_row) && {
    const bool at_once = layer_.is_line() && !row_by_row;
    const int64_t width = !layer_.is_line() || at_once ? layer_.x.out : layer_.line_row_pixels;
    const auto rows = static_cast<double>(at_once ? 1 : plan_.rows());
    const double row = plan_.winograd            ? WinogradRow()
                       : plan_.by_row_pointers() ? PointerRow()
                                                 : Row(width);
    const auto bytes = static_cast<double>(plan_.constant_bytes());
    const double constants =
        plan_.copies_constants && !row_by_row
            ? ConstantStalls(bytes, 1, target_) +
                  bytes / 4 * CyclesOf({.alu = 0.5, .loads = 1, .stores = 1}, target_)
            : ConstantStalls(bytes, rows * sweeps_, target_);
    const auto clamped =
        static_cast<double>(plan_.arithmetic.clamp == Clamp::kOther
                                ? layer_.batch * layer_.y.out * layer_.x.out * layer_.out_channels
                                : 0);
    return rows * (row + Driver(45)) + constants +
           clamped * CyclesOf({.alu = 7, .loads = 3, .stores = 1, .jumps = 1}, target_);
  }

 private:
  double Driver(double instructions) const {
    return CyclesOf({.alu = 0.55 * instructions,
                     .loads = 0.3 * instructions,
                     .stores = 0.05 * instructions,
                     .jumps = 0.1 * instructions},
                    target_);
  }

  double Columns(int64_t rows, int64_t count) const {
    // What lies beyond the image is filled in, which is about as quick.
    return Driver(35) +
           static_cast<double>(rows) * (Driver(17) + gather_.For(static_cast<double>(count)));
  }

  double Strip(int64_t pixels) {
    const int64_t rest = plan_.tail_pixels > 0 ? pixels % plan_.tile_pixels : 0;
    const auto tiles = static_cast<double>(CeilDiv(pixels - rest, plan_.tile_pixels));
    const auto tails = static_cast<double>(rest > 0 ? CeilDiv(rest, plan_.tail_pixels) : 0);
    sweeps_ += tiles + tails;
    double cycles = tile_.For(tiles) + tail_.For(tails);
    if (plan_.is_direct()) return cycles;
    cycles += Driver(40) +
              (plan_.panel.shared
                   ? Columns(layer_.y.kernel, layer_.x.span() + (pixels - 1) * layer_.x.stride)
                   : static_cast<double>(layer_.x.kernel) * Columns(layer_.y.kernel, pixels));
    return cycles * static_cast<double>(plan_.groups);
  }

  double Row(int64_t width) {
    const int64_t strip = std::min(plan_.panel.strip_pixels, width);
    const auto whole = static_cast<double>(CeilDiv(width - width % strip, strip));
    const double cycles = whole * Strip(strip);
    sweeps_ *= whole;
    return cycles + (width % strip > 0 ? Strip(width % strip) : 0);
  }

  double PointerRow() {
    double cycles = 0;
    for (const auto& [tile, pixels] : plan_.stretches) {
      const auto tiles = static_cast<double>(CeilDiv(pixels, tile.pixels));
      sweeps_ += tiles;
      cycles += plan_.set->cost(plan_, tile, target_).For(tiles) +
                Driver(25 + 9 * static_cast<double>(layer_.y.kernel));
    }
    // Rows at the border fill a row of padding first.
    return cycles + static_cast<double>(plan_.panel.bytes) / static_cast<double>(layer_.y.out);
  }

  double WinogradRow() {
    sweeps_ = static_cast<double>(CeilDiv(layer_.x.out, plan_.panel.strip_pixels));
    return sweeps_ * (Driver(30) + Columns(4, plan_.panel.strip_pixels + 2) +
                      WinogradStripCycles(plan_, target_));
  }

  const ConvPlan& plan_;
  const Layer& layer_;
  const Target& target_;
  RoutineCost gather_, tile_, tail_;
  double sweeps_ = 0;  // Over the constants, in one row.
};

class KnobChooser {
 public:
  explicit KnobChooser(const KernelSpec& spec)
      : spec_(spec), outline_(OutlineOf(spec)), target_(spec.target) {
    const CoreTiming* timing = target_.row->timing;
    const bool knows_flash = target_.board != nullptr && target_.board->flash.wait_states > 0;
    if (!knows_flash && timing != nullptr && !timing->wide_bus) target_.board = &kMiddlingBoard;
  }

  std::vector<Knob> Choose() && {
    const bool is_small = spec_.goal == Goal::kSize;
    Add({"pixels", {}, 1});
    Add({"scratch",
         {256, 512, 1024, 2048, 4096},
         spec_.goal == Goal::kRam ? 512 : outline_.set->panel_bytes});
    if (outline_.channelwise) {
      // Row pointers take up to three tile routines, which no other layer can share.
      Add({"row_pointers", {0, 1}, !is_small});
    } else if (outline_.set->loop_bytes > 0) {
      Add({"loop_bytes", {128, 384, 704, 768, 1536}, is_small ? 128 : outline_.set->loop_bytes});
      if (outline_.set->multiplies_pairs) Add({"interleave", {0, 1}, outline_.interleave});
    }
    ChoosePixels();
    if (target_.is_microcontroller() && outline_.set->has_winograd &&
        SuitsWinograd(outline_.layer) && !outline_.arithmetic.extreme)
      ChooseWinograd();
    const auto bytes = static_cast<double>(PlanConv(outline_, schedule_).constant_bytes());
    if (ConstantStalls(bytes, 2, spec_.target) > ConstantStalls(bytes, 1, spec_.target) &&
        bytes <= kMostCopiedConstants && outline_.layer.x.out > 1)
      Add({"weights_in_ram", {0, 1}, 0});
    return std::move(knobs_);
  }

 private:
  void Add(Knob knob) {
    schedule_[knob.name] = knob.preferred;
    knobs_.push_back(std::move(knob));
  }

  ConvPlan PlanWith(const std::string& knob, int64_t choice) const {
    Settings schedule = schedule_;
    schedule[knob] = choice;
    return PlanConv(outline_, schedule);
  }

  void ChoosePixels() {
    Knob& knob = knobs_.front();
    // With little RAM, a line may well be run a row at a time.
    const bool row_by_row = spec_.goal == Goal::kRam && outline_.layer.line_row_pixels > 1;
    double least = 0;
    for (int64_t pixels = 1; pixels <= std::min(MostTilePixels(outline_), outline_.layer.x.out);
         ++pixels) {
      knob.choices.push_back(pixels);
      const ConvPlan plan = PlanWith(knob.name, pixels);
      const double second_routine = plan.tail_pixels == 0 || plan.by_row_pointers() ? 1
                                    : spec_.goal == Goal::kSize                     ? 1.2
                                                                                    : 1.005;
      const double more_scratch = spec_.goal == Goal::kRam && plan.work_bytes > 512 ? 2 : 1;
      const double cost = ConvCycles(plan, target_, row_by_row) * second_routine * more_scratch;
      if (pixels > 1 && cost >= least) continue;
      least = cost;
      schedule_[knob.name] = knob.preferred = pixels;
    }
  }

  // Its choices are the blocks in a strip.
  void ChooseWinograd() {
    const Layer& layer = outline_.layer;
    const auto cost = [&](const ConvPlan& plan) {
      return ConvCycles(plan, target_) + kCyclesWorthAByte / (outline_.interleave ? 2 : 1) *
                                             static_cast<double>(plan.constant_bytes());
    };
    const int64_t tensor_bytes = layer.y.in * layer.x.in * outline_.in_pixel_bytes() +
                                 layer.y.out * layer.x.out * outline_.out_pixel_bytes();
    Knob knob = {"winograd", {0}, 0};
    double least = cost(PlanWith(knob.name, 0));
    for (int64_t blocks = 2; blocks <= std::min<int64_t>(4, layer.x.out / 2); ++blocks) {
      knob.choices.push_back(blocks);
      const ConvPlan plan = PlanWith(knob.name, blocks);
      if (spec_.goal != Goal::kSpeed || plan.scratch_bytes() > 2 * tensor_bytes) continue;
      if (const double cycles = cost(plan); cycles < least) least = cycles, knob.preferred = blocks;
    }
    Add(std::move(knob));
  }

  const KernelSpec& spec_;
  const ConvPlan outline_;
  Target target_;
  Settings schedule_;
  std::vector<Knob> knobs_;
};

}  // namespace

double ConvCycles(const ConvPlan& plan, const Target& target, bool row_by_row) {
  return ConvEstimate(plan, target).Total(row_by_row);
}

std::vector<Knob> ConvKnobs(const KernelSpec& spec) { return KnobChooser(spec).Choose(); }

}  // namespace ingot::mcu
