// Tiles for Helium.
//
// A dense tile sums 16 products at a time into the even general registers, and moves four channels
// at a time into a vector to be rescaled. A channelwise tile has eight channels in its lanes.

#include <array>
#include <map>
#include <utility>

#include "codegen/kernels/mcu/conv/routines.h"

namespace ingot::mcu {
namespace {

class HeliumWriter {
 public:
  HeliumWriter(const ConvPlan& plan, const Tile& tile)
      : plan_(plan), tile_(tile), channels_(plan.tile_channels), pixels_(tile.pixels) {}

  Assembly Write() && {
    const TileFrame::Parts parts = {
        .set_up = [&] { SetUp(); },
        .sum_offsets = [&] { SumOffsets(); },
        .accumulate = [&] { plan_.channelwise ? AccumulateTerms() : AccumulateDense(); },
        .finish = [&](Cursor& out) { plan_.channelwise ? FinishTerms(out) : FinishDense(out); }};
    const TileFrame::Roles roles = {.x = "r3",
                                    .w = "r5",
                                    .out = "r1",
                                    .temp = "r11",
                                    .last = "r9",
                                    .reach = Cursor::kVectorReach,
                                    .saves_vectors = true};
    TileFrame::Write(plan_, pixels_, roles, parts, a_);
    return std::move(a_);
  }

 private:
  bool has_halves() const { return plan_.element_bytes() == 2; }

  // Vectors that hold the output's zero point, and a shared multiplier and shift, in dense tiles.
  // Channelwise tiles have general registers to spare for those.
  void SetUp() {
    if (plan_.layer.raw) return;
    a_("ldm r5, {r4, r6, r8, r10}");
    if (plan_.channelwise) return;
    a_("vdup.32 q7, r4");
    if (!plan_.arithmetic.shared_rescale) return;
    a_("vdup.32 q6, r6");
    a_("str", "r8", TileFrame::Slot(TileFrame::kShift));
  }

  // `multiplier`, `shift` and `zero` are vectors or general registers.
  void Rescale(const Register& v, const Register& multiplier, const Register& shift,
               const Register& zero, const Register& temp) {
    const Rounding rounding = plan_.arithmetic.rounding;
    const bool any_shift = rounding == Rounding::kAnyShift;
    const auto shift_part = [&](std::string_view operation) {
      a_("vmov.i32", temp, "#0");
      a_(operation, temp, temp, shift);
    };
    if (any_shift) {
      shift_part("vmax.s32");
      a_("vshl.s32", v, v, temp);
    }
    // A 16x8 layer rounds once, in the shift.
    if (plan_.layer.wide && multiplier[0] != 'q') a_("vdup.32", temp, multiplier);
    plan_.layer.wide ? a_("vmulh.s32", v, v, multiplier[0] == 'q' ? multiplier : temp)
                     : a_("vqrdmulh.s32", v, v, multiplier);
    if (rounding != Rounding::kPositive && !plan_.layer.wide) {
      // VRSHL sends ties upwards, and the reference away from zero.
      if (any_shift) a_("vand", temp, v, shift);
      a_("vshr.s32", temp, any_shift ? temp : v, "#31");
      a_("vadd.i32", v, v, temp);
    }
    if (any_shift) shift_part("vmin.s32");
    shift[0] == 'q' ? a_("vrshl.s32", v, v, any_shift ? temp : shift) : a_("vrshl.s32", v, shift);
    a_("vadd.i32", v, v, zero);
  }

  // Saturates the halfwords of `v` to the output's type.
  void NarrowHalfwords(const Register& v, const Register& temp) {
    if (plan_.arithmetic.clamp == Clamp::kNonNegative) {
      a_("vmov.i16", temp, "#0");
      a_("vmax.s16", v, v, temp);
    }
    if (plan_.out_bytes() == 1)
      a_(IsSigned(plan_.layer.output) ? "vqmovnb.s16" : "vqmovunb.s16", v, v);
  }

  // ---- Dense layers.

  Register Sum(int64_t channel, int64_t pixel) const {
    return R(2 * (pixel * channels_ + channel));
  }

  // Loads alternate with multiplies, so that the two overlap by half an instruction.
  void Step(bool first, const std::function<std::string(int64_t pixel)>& x) {
    for (int64_t c = 0; c < channels_; ++c) {
      const int64_t w = 2 + c % 2;
      a_(has_halves() ? "vldrb.s16" : "vldrb.u8", Q(w), "[r5]", plan_.step_depth);
      for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
        if (c == 0) a_(has_halves() ? "vldrh.u16" : "vldrb.u8", Q(pixel), x(pixel));
        a_(std::string(first ? "vmladav" : "vmladava") + (has_halves() ? ".s16" : ".s8"),
           Sum(c, pixel), Q(w), Q(pixel));
      }
    }
  }

  void AccumulateDense() {
    for (int64_t quad = 0; quad < channels_ / 4; ++quad) a_("vldrw.u32", Q(4 + quad), "[r5], #16");
    const int64_t step_bytes = 4 * (channels_ + pixels_ + channels_ * pixels_);
    const Unrolling unrolling = Unroll(plan_.steps, 1, plan_.loop_bytes / step_bytes);
    const int64_t farthest = (pixels_ - 1) * plan_.pixel_bytes() + 16 * (plan_.steps - 1);
    const bool walks = unrolling.passes > 0 || farthest > Cursor::kVectorReach.highest;
    int64_t step = 0;
    const auto x = [&](int64_t pixel) {
      if (walks) return Substitute("[$0], #16", pixel == 0 ? "r3" : "r7");
      return Mem("r3", pixel * plan_.pixel_bytes() + 16 * step);
    };
    if (walks && pixels_ == 2) a_.Add("r7", "r3", plan_.pixel_bytes());
    for (; step < unrolling.head; ++step) Step(step == 0, x);
    if (unrolling.passes > 0) {
      a_("movw", "r11", unrolling.passes & 0xffff);
      if (unrolling.passes > 0xffff) a_("movt", "r11", unrolling.passes >> 16);
      a_.Loop(3, static_cast<double>(unrolling.passes), [&] {
        for (int64_t i = 0; i < unrolling.pass_steps; ++i) Step(false, x);
        a_("subs r11, #1");
        a_("bne 3b");
      });
    }
    if (walks) a_.Add("r3", "r3", -16 * plan_.steps);
  }

  void SumOffsets() {
    AccumulateDense();
    for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
      a_("str", Sum(0, pixel), TileFrame::Slot(TileFrame::kOffsets + 4 * pixel));
    }
  }

  void FinishQuad(int64_t quad, int64_t pixel, Cursor& out) {
    const bool shared = plan_.arithmetic.shared_rescale;
    a_("vmov", "q0[2]", "q0[0]", Sum(4 * quad, pixel), Sum(4 * quad + 2, pixel));
    a_("vmov", "q0[3]", "q0[1]", Sum(4 * quad + 1, pixel), Sum(4 * quad + 3, pixel));
    a_("vadd.i32", "q0", "q0", Q(4 + quad));
    if (plan_.has_offset_record()) {
      a_("ldr", "r11", TileFrame::Slot(TileFrame::kOffsets + 4 * pixel));
      a_("vsub.i32 q0, q0, r11");
    }
    if (!plan_.layer.raw) {
      Rescale("q0", shared ? "q6" : "q1", shared ? "r7" : "q2", "q7", "q3");
      a_("vqmovnb.s32 q0, q0");
      NarrowHalfwords("q0", "q3");
    }
    const int64_t size = plan_.out_bytes();
    a_(size == 1   ? "vstrb.32"
       : size == 2 ? "vstrh.32"
                   : "vstrw.32",
       "q0", out.At(pixel * plan_.out_pixel_bytes() + 4 * quad * size));
  }

  void LoadRescales(const Register& multipliers, const Register& shifts) {
    if (!plan_.has_rescales()) return;
    a_("vldrw.u32", multipliers, "[r5], #16");
    a_("vldrw.u32", shifts, "[r5], #16");
  }

  void FinishDense(Cursor& out) {
    if (plan_.arithmetic.shared_rescale) a_("ldr", "r7", TileFrame::Slot(TileFrame::kShift));
    for (int64_t quad = 0; quad < channels_ / 4; ++quad) {
      LoadRescales("q1", "q2");
      for (int64_t pixel = 0; pixel < pixels_; ++pixel) FinishQuad(quad, pixel, out);
    }
  }

  // ---- Channelwise layers. Each pixel has a vector of sums for even channels and one for odd.

  static Register Lanes(int64_t half, int64_t pixel) { return Q(4 + 2 * pixel + half); }

  // Passes over the inputs of one kernel row. q0 and q1 keep the two latest weights.
  void AccumulateRow(int64_t row, Cursor& x, Cursor& w) {
    const int64_t width = plan_.layer.x.kernel;
    std::map<int64_t, std::vector<std::pair<int64_t, int64_t>>> uses;  // Pixels and taps, by input.
    for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
      for (int64_t tap = row * width; tap < (row + 1) * width; ++tap) {
        uses[plan_.TapOffset(tap) + pixel * plan_.panel.pixel_pitch].emplace_back(pixel, tap);
      }
    }
    std::array<int64_t, 2> held = {-1, -1};
    for (const auto& [element, products] : uses) {
      const std::optional<int64_t> at = plan_.Locate(tile_, element);
      at ? a_(has_halves()                  ? "vldrh.u16"
              : IsSigned(plan_.layer.input) ? "vldrb.s16"
                                            : "vldrb.u16",
              "q2", x.At(*at * plan_.element_bytes()))
         : a_("vdup.16 q2, r10");
      for (const auto& [pixel, tap] : products) {
        if (std::exchange(held[tap % 2], tap) != tap)
          a_("vldrb.s16", Q(tap % 2), w.At(plan_.terms[tap].weight_offset));
        for (int64_t half = 0; half < 2; ++half) {
          // The biases wait in the last pixel's sums, whose first product is the last to come.
          a_(half == 0 ? "vmullb.s16" : "vmullt.s16", "q3", Q(tap % 2), "q2");
          a_("vadd.i32", Lanes(half, pixel), Lanes(half, tap == 0 ? pixels_ - 1 : pixel), "q3");
        }
      }
    }
  }

  void AccumulateTerms() {
    for (int64_t half = 0; half < 2; ++half) a_("vldrw.u32", Lanes(half, pixels_ - 1), "[r5], #16");
    Cursor x(a_, "r3", Cursor::kVectorReach);
    Cursor w(a_, "r5", Cursor::kVectorReach);
    for (int64_t row = 0; row < plan_.layer.y.kernel; ++row) {
      const bool has_pointer = row > 0 && plan_.by_row_pointers();
      Cursor other(a_, "r7", Cursor::kVectorReach, x.position());
      if (has_pointer) {
        a_("ldr", "r7", TileFrame::Slot(TileFrame::kOffsets + 4 * row));
        a_("add r7, r3");
      }
      AccumulateRow(row, has_pointer ? other : x, w);
    }
    x.MoveTo(channels_ * plan_.element_bytes());
    w.MoveTo(plan_.weight_bytes);
  }

  void FinishTerms(Cursor& out) {
    const bool shared = plan_.arithmetic.shared_rescale;
    for (int64_t half = 0; half < 2; ++half) {
      LoadRescales("q0", "q1");
      for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
        Rescale(Lanes(half, pixel), shared ? "r6" : "q0", shared ? "r8" : "q1", "r4", "q2");
      }
    }
    for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
      a_("vqmovnb.s32", "q0", Lanes(0, pixel));
      a_("vqmovnt.s32", "q0", Lanes(1, pixel));
      NarrowHalfwords("q0", "q1");
      a_(has_halves() ? "vstrh.16" : "vstrb.16", "q0", out.At(pixel * plan_.out_pixel_bytes()));
    }
  }

  const ConvPlan& plan_;
  const Tile& tile_;
  const int64_t channels_, pixels_;
  Assembly a_;
};

bool HeliumServes(const Layer& layer, const Arithmetic& arithmetic, const Target& target) {
  const bool fills_lanes =
      IsChannelwise(layer)
          ? layer.out_channels >= 8 && layer.output == layer.input && !arithmetic.offset_weights
          : layer.out_channels / layer.groups >= 4;
  return target.mve && arithmetic.rounding != Rounding::kGeneral && SizeOf(layer.output) <= 4 &&
         fills_lanes;
}

DenseShape HeliumShape(const ConvPlan& plan, Gather plain) {
  const bool is_wide = plan.tile_pixels == 1 && plan.group_channels >= 8;
  return {is_wide ? FittestWidth(plan, {8, 4}) : 4, 16 / SizeOf(plan.layer.input),
          plan.layer.input == DType::kU8 ? Gather::kFlip : plain};
}

}  // namespace

constexpr InstructionSet kHeliumTiles = {
    .serves = HeliumServes,
    .tile = [](const ConvPlan& plan, const Tile& tile,
               KernelCode&) { return TileInC(plan, tile, HeliumWriter(plan, tile).Write()); },
    .cost = [](const ConvPlan& plan, const Tile& tile,
               const Target& target) { return HeliumWriter(plan, tile).Write().Cost(target); },
    .shape = HeliumShape,
    .most_pixels = 2,
    .weight_offset = [](const ConvPlan& plan, int64_t channel,
                        int64_t element) { return channel * plan.step_depth + element; },
    .lanes = 8,
    .most_channelwise_pixels = 2,
    .guard = "INGOT_ARM_HELIUM",
    .has_vectors = true};

}  // namespace ingot::mcu
