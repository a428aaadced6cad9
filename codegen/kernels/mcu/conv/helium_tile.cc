// Tiles for Helium.
//
// A dense tile sums 16 products at a time into the even general registers, and moves four channels
// at a time into a vector to be rescaled. A channelwise tile has eight channels in its lanes. Eight
// channels are finished as a vector of even ones and one of odd, which narrow into one.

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
        .finish =
            [&](Cursor& out) {
              plan_.interleaves_channels() ? FinishEights(out) : FinishDense(out);
            }};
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
  static constexpr int kZeroSlot = TileFrame::kPadding;  // Dense tiles have no padding.

  bool has_halves() const { return plan_.element_bytes() == 2; }

  // Vectors that hold the output's zero point, and a shared multiplier and shift, in dense tiles.
  // Channelwise tiles have general registers to spare for those.
  void SetUp() {
    if (plan_.layer.raw) return;
    a_("ldm r5, {r4, r6, r8, r10}");
    if (plan_.channelwise) return a_("movw r12", 1 << 15);
    if (plan_.interleaves_channels()) {
      a_("strd r6, r8", TileFrame::Slot(TileFrame::kMultiplier));
      return a_("str r4", TileFrame::Slot(kZeroSlot));
    }
    a_("vdup.32 q7, r4");
    if (!plan_.arithmetic.shared_rescale) return;
    a_("vdup.32 q6, r6");
    a_("str", "r8", TileFrame::Slot(TileFrame::kShift));
  }

  // `multiplier` and `shift` are vectors or general registers.
  void Rescale(const Register& v, const Register& multiplier, const Register& shift,
               const Register& temp) {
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

  // Of eight channels, each pixel has a vector of sums for the even ones and one for the odd.
  static Register Lanes(int64_t half, int64_t pixel) { return Q(4 + 2 * pixel + half); }

  // They wait in the last pixel's sums.
  void LoadBiases() {
    for (int64_t half = 0; half < 2; ++half) a_("vldrw.u32", Lanes(half, pixels_ - 1), "[r5], #16");
  }

  // ---- Dense layers.

  // There are eight sums, so two pixels of eight channels take two sweeps over their windows.
  int64_t SweepChannels() const { return pixels_ == 1 ? channels_ : 4; }
  Register Sum(int64_t channel, int64_t pixel) const {
    return R(2 * (pixel * SweepChannels() + channel % SweepChannels()));
  }

  // Loads alternate with multiplies, so that the two overlap by half an instruction.
  void Step(bool first, const std::function<std::string(int64_t pixel)>& x) {
    for (int64_t c = 0; c < SweepChannels(); ++c) {
      const int64_t w = 2 + c % 2,
                    skipped = c + 1 == SweepChannels() ? channels_ - SweepChannels() : 0;
      a_(has_halves() ? "vldrb.s16" : "vldrb.u8", Q(w), "[r5]", (1 + skipped) * plan_.step_depth);
      for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
        if (c == 0) a_(has_halves() ? "vldrh.u16" : "vldrb.u8", Q(pixel), x(pixel));
        a_(std::string(first ? "vmladav" : "vmladava") + (has_halves() ? ".s16" : ".s8"),
           Sum(c, pixel), Q(w), Q(pixel));
      }
    }
  }

  void Sweep() {
    const int64_t step_bytes = 4 * (SweepChannels() * (pixels_ + 1) + pixels_);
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

  // Sets `to` to four sums of a pixel, plus `biases`.
  void MoveQuad(const Register& to, int64_t quad, int64_t pixel, const Register& biases) {
    a_("vmov", "q0[2]", "q0[0]", Sum(4 * quad, pixel), Sum(4 * quad + 2, pixel));
    a_("vmov", "q0[3]", "q0[1]", Sum(4 * quad + 1, pixel), Sum(4 * quad + 3, pixel));
    a_("vadd.i32", to, "q0", biases);
    if (!plan_.has_offset_record()) return;
    a_("ldr", "r11", TileFrame::Slot(TileFrame::kOffsets + 4 * pixel));
    a_("vsub.i32", to, to, "r11");
  }

  void AccumulateDense() {
    if (!plan_.interleaves_channels()) {
      for (int64_t quad = 0; quad < channels_ / 4; ++quad)
        a_("vldrw.u32", Q(4 + quad), "[r5], #16");
      return Sweep();
    }
    LoadBiases();
    const int64_t quad_bytes = 4 * plan_.step_depth;
    for (int64_t half = 0; half < 2; ++half) {
      if (half == 1 && pixels_ == 2) a_.Add("r5", "r5", quad_bytes - plan_.weight_bytes);
      if (half == 0 || pixels_ == 2) Sweep();
      for (int64_t pixel = 0; pixel < pixels_; ++pixel)
        MoveQuad(Lanes(half, pixel), half, pixel, Lanes(half, pixels_ - 1));
    }
    if (pixels_ == 2) a_.Add("r5", "r5", -quad_bytes);
  }

  // Only the record's first channel has weights.
  void SumOffsets() {
    a_.Add("r5", "r5", 4 * plan_.bias_words());
    Sweep();
    for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
      a_("str", Sum(0, pixel), TileFrame::Slot(TileFrame::kOffsets + 4 * pixel));
    }
  }

  void FinishQuad(int64_t quad, int64_t pixel, Cursor& out) {
    const bool shared = plan_.arithmetic.shared_rescale;
    MoveQuad("q0", quad, pixel, Q(4 + quad));
    if (!plan_.layer.raw) {
      Rescale("q0", shared ? "q6" : "q1", shared ? "r7" : "q2", "q3");
      a_("vadd.i32 q0, q0, q7");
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

  // ---- Channelwise layers.

  void PointAtRow(const Register& pointer, int64_t row) {
    a_("ldr", pointer, TileFrame::Slot(TileFrame::kOffsets + 4 * row));
    a_("add", pointer, "r3");
  }

  void LoadInput(const Register& to, Cursor& x, int64_t element) {
    const std::optional<int64_t> at = plan_.Locate(tile_, element);
    if (!at) return a_("vdup.16", to, "r10");
    a_(has_halves()                  ? "vldrh.u16"
       : IsSigned(plan_.layer.input) ? "vldrb.s16"
                                     : "vldrb.u16",
       to, x.At(*at * plan_.element_bytes()));
  }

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
      LoadInput("q2", x, element);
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

  void AccumulateRows(Cursor& x, Cursor& w) {
    for (int64_t row = 0; row < plan_.layer.y.kernel; ++row) {
      const bool has_pointer = row > 0 && plan_.by_row_pointers();
      Cursor other(a_, "r7", Cursor::kVectorReach, x.position());
      if (has_pointer) PointAtRow("r7", row);
      AccumulateRow(row, has_pointer ? other : x, w);
    }
  }

  // Two products of signed bytes fit a halfword if no weight is -128, so they are widened together.
  // A high multiply by r12 adds the odd channels' halves in one instruction.
  void AccumulatePairs(Cursor& x, Cursor& w) {
    std::map<int64_t, Cursor> rows;
    const auto row_of = [&](int64_t tap) -> Cursor& {
      const int64_t row = plan_.RowOf(tap);
      if (row == 0) return x;
      const auto [at, is_new] =
          rows.try_emplace(row, a_, R(row % 2 * 2), Cursor::kVectorReach, x.position());
      if (is_new) PointAtRow(at->second.pointer(), row);
      return at->second;
    };
    for (int64_t first = 0; first < plan_.layer.taps(); first += 2) {
      const int64_t count = std::min<int64_t>(plan_.layer.taps() - first, 2);
      for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
        for (int64_t i = 0, tap = first; i < count; ++i, ++tap) {
          if (pixel == 0) a_("vldrb.s16", Q(i), w.At(plan_.terms[tap].weight_offset));
          LoadInput(Q(2 + i), row_of(tap), plan_.TapOffset(tap) + pixel * plan_.panel.pixel_pitch);
          a_("vmul.i16", Q(2 + i), Q(2 + i), Q(i));
        }
        if (count == 2) a_("vadd.i16 q2, q2, q3");
        a_("vmovlb.s16 q3, q2");
        a_("vqdmlah.s32", Lanes(1, pixel), "q2", "r12");
        a_("vadd.i32", Lanes(0, pixel), Lanes(0, first == 0 ? pixels_ - 1 : pixel), "q3");
      }
    }
  }

  void AccumulateTerms() {
    const bool in_pairs = plan_.layer.input == DType::kI8 && !plan_.arithmetic.extreme;
    LoadBiases();
    if (in_pairs && pixels_ == 2) a_("vmov", Lanes(1, 0), Lanes(1, 1));
    Cursor x(a_, "r3", Cursor::kVectorReach);
    Cursor w(a_, "r5", Cursor::kVectorReach);
    in_pairs ? AccumulatePairs(x, w) : AccumulateRows(x, w);
    x.MoveTo(channels_ * plan_.element_bytes());
    w.MoveTo(plan_.weight_bytes);
  }

  // r4 is the output's zero point, and r6 and r8 are a shared multiplier and shift.
  void FinishEights(Cursor& out) {
    const bool shared = plan_.arithmetic.shared_rescale, bytes = plan_.out_bytes() == 1;
    if (!plan_.channelwise) a_("ldr r4", TileFrame::Slot(kZeroSlot));
    if (!plan_.channelwise && shared) a_("ldrd r6, r8", TileFrame::Slot(TileFrame::kMultiplier));
    for (int64_t half = 0; half < 2; ++half) {
      LoadRescales("q0", "q1");
      for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
        Rescale(Lanes(half, pixel), shared ? "r6" : "q0", shared ? "r8" : "q1", "q2");
        if (!bytes) a_("vadd.i32", Lanes(half, pixel), Lanes(half, pixel), "r4");
      }
    }
    for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
      a_("vqmovnb.s32", "q0", Lanes(0, pixel));
      a_("vqmovnt.s32", "q0", Lanes(1, pixel));
      if (bytes) a_("vqadd.s16 q0, q0, r4");
      NarrowHalfwords("q0", "q1");
      a_(bytes ? "vstrb.16" : "vstrh.16", "q0", out.At(pixel * plan_.out_pixel_bytes()));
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
  const bool is_wide = (plan.tile_pixels == 1 || !plan.layer.raw) && plan.group_channels >= 8;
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
    .weight_offset =
        [](const ConvPlan& plan, int64_t channel, int64_t element) {
          return plan.BiasSlot(channel) * plan.step_depth + element;
        },
    .panel_bytes = 4096,
    .loop_bytes = 1536,
    .lanes = 8,
    .most_channelwise_pixels = 2,
    .guard = "INGOT_ARM_HELIUM",
    .has_vectors = true};

}  // namespace ingot::mcu
