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
  // Vectors that hold the output's zero point, and a shared multiplier and shift, in dense tiles.
  // Channelwise tiles have general registers to spare for those.
  void SetUp() {
    if (plan_.layer.raw) return;
    a_("ldm r5, {r4, r6, r8, r10}");
    if (plan_.channelwise) return;
    a_("vdup.32 q7, r4");
    if (!plan_.arithmetic.shared_rescale) return;
    a_("vdup.32 q6, r6");
    a_("str r8, $0", TileFrame::Slot(TileFrame::kShift));
  }

  // `multiplier`, `shift` and `zero` are vectors or general registers.
  void Rescale(const Register& v, const Register& multiplier, const Register& shift,
               const Register& zero, const Register& temp) {
    const Rounding rounding = plan_.arithmetic.rounding;
    const bool any_shift = rounding == Rounding::kAnyShift;
    const auto shift_part = [&](std::string_view operation) {
      a_("vmov.i32 $0, #0", temp);
      a_("$0.s32 $1, $1, $2", operation, temp, shift);
    };
    if (any_shift) {
      shift_part("vmax");
      a_("vshl.s32 $0, $0, $1", v, temp);
    }
    a_("vqrdmulh.s32 $0, $0, $1", v, multiplier);
    if (rounding != Rounding::kPositive) {
      // VRSHL sends ties upwards, and the reference away from zero.
      if (any_shift) a_("vand $0, $1, $2", temp, v, shift);
      a_("vshr.s32 $0, $1, #31", temp, any_shift ? temp : v);
      a_("vadd.i32 $0, $0, $1", v, temp);
    }
    if (any_shift) shift_part("vmin");
    a_(shift[0] == 'q' ? "vrshl.s32 $0, $0, $1" : "vrshl.s32 $0, $1", v, any_shift ? temp : shift);
    a_("vadd.i32 $0, $0, $1", v, zero);
  }

  // Saturates the halfwords of `v` to the output's type.
  void NarrowHalfwords(const Register& v, const Register& temp) {
    if (plan_.arithmetic.clamp == Clamp::kNonNegative) {
      a_("vmov.i16 $0, #0", temp);
      a_("vmax.s16 $0, $0, $1", v, temp);
    }
    if (plan_.out_bytes() == 1)
      a_("$0.s16 $1, $1", IsSigned(plan_.layer.output) ? "vqmovnb" : "vqmovunb", v);
  }

  // ---- Dense layers.

  Register Sum(int64_t channel, int64_t pixel) const {
    const int64_t number = 2 * (pixel * channels_ + channel);
    return number == 14 ? "lr" : Substitute("r$0", number);
  }

  // Loads alternate with multiplies, so that the two overlap by half an instruction.
  void Step(bool first, const std::function<std::string(int64_t pixel)>& x) {
    for (int64_t c = 0; c < channels_; ++c) {
      const int64_t w = 2 + c % 2;
      a_("vldrb.u8 q$0, [r5], #16", w);
      for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
        if (c == 0) a_("vldrb.u8 q$0, $1", pixel, x(pixel));
        a_("vmladav$0.s8 $1, q$2, q$3", first ? "" : "a", Sum(c, pixel), w, pixel);
      }
    }
  }

  void AccumulateDense() {
    for (int64_t quad = 0; quad < channels_ / 4; ++quad) a_("vldrw.u32 q$0, [r5], #16", 4 + quad);
    const int64_t step_bytes = 4 * (channels_ + pixels_ + channels_ * pixels_);
    const Unrolling unrolling = Unroll(plan_.steps, 1, plan_.loop_bytes / step_bytes);
    const int64_t farthest = (pixels_ - 1) * plan_.pixel_bytes() + 16 * (plan_.steps - 1);
    const bool walks = unrolling.passes > 0 || farthest > Cursor::kVectorReach.highest;
    int64_t step = 0;
    const auto x = [&](int64_t pixel) {
      if (walks) return Substitute("[$0], #16", pixel == 0 ? "r3" : "r7");
      return Substitute("[r3, #$0]", pixel * plan_.pixel_bytes() + 16 * step);
    };
    if (walks && pixels_ == 2) a_.Add("r7", "r3", plan_.pixel_bytes());
    for (; step < unrolling.head; ++step) Step(step == 0, x);
    if (unrolling.passes > 0) {
      a_("movw r11, #$0", unrolling.passes & 0xffff);
      if (unrolling.passes > 0xffff) a_("movt r11, #$0", unrolling.passes >> 16);
      a_("3:");
      for (int64_t i = 0; i < unrolling.pass_steps; ++i) Step(false, x);
      a_("subs r11, #1");
      a_("bne 3b");
    }
    if (walks) a_.Add("r3", "r3", -16 * plan_.steps);
  }

  void SumOffsets() {
    AccumulateDense();
    for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
      a_("str $0, $1", Sum(0, pixel), TileFrame::Slot(TileFrame::kOffsets + 4 * pixel));
    }
  }

  void FinishQuad(int64_t quad, int64_t pixel, Cursor& out) {
    const bool shared = plan_.arithmetic.shared_rescale;
    a_("vmov q0[2], q0[0], $0, $1", Sum(4 * quad, pixel), Sum(4 * quad + 2, pixel));
    a_("vmov q0[3], q0[1], $0, $1", Sum(4 * quad + 1, pixel), Sum(4 * quad + 3, pixel));
    a_("vadd.i32 q0, q0, q$0", 4 + quad);
    if (plan_.has_offset_record()) {
      a_("ldr r11, $0", TileFrame::Slot(TileFrame::kOffsets + 4 * pixel));
      a_("vsub.i32 q0, q0, r11");
    }
    if (!plan_.layer.raw) {
      Rescale("q0", shared ? "q6" : "q1", shared ? "r7" : "q2", "q7", "q3");
      a_("vqmovnb.s32 q0, q0");
      NarrowHalfwords("q0", "q3");
    }
    const int64_t size = plan_.out_bytes();
    a_("vstr$0.32 q0, $1",
       size == 1   ? 'b'
       : size == 2 ? 'h'
                   : 'w',
       out.At(pixel * plan_.out_pixel_bytes() + 4 * quad * size));
  }

  void LoadRescales(const Register& multipliers, const Register& shifts) {
    if (!plan_.has_rescales()) return;
    a_("vldrw.u32 $0, [r5], #16", multipliers);
    a_("vldrw.u32 $0, [r5], #16", shifts);
  }

  void FinishDense(Cursor& out) {
    if (plan_.arithmetic.shared_rescale) a_("ldr r7, $0", TileFrame::Slot(TileFrame::kShift));
    for (int64_t quad = 0; quad < channels_ / 4; ++quad) {
      LoadRescales("q1", "q2");
      for (int64_t pixel = 0; pixel < pixels_; ++pixel) FinishQuad(quad, pixel, out);
    }
  }

  // ---- Channelwise layers. Each pixel has a vector of sums for even channels and one for odd.

  static Register Lanes(int64_t half, int64_t pixel) {
    return Substitute("q$0", 4 + 2 * pixel + half);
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
      const std::optional<int64_t> at = plan_.Locate(tile_, element);
      at ? a_("vldrb.$0 q2, $1", IsSigned(plan_.layer.input) ? "s16" : "u16", x.At(*at))
         : a_("vdup.16 q2, r10");
      for (const auto& [pixel, tap] : products) {
        if (std::exchange(held[tap % 2], tap) != tap)
          a_("vldrb.s16 q$0, $1", tap % 2, w.At(plan_.terms[tap].weight_offset));
        for (int64_t half = 0; half < 2; ++half) {
          // The biases wait in the last pixel's sums, whose first product is the last to come.
          a_("vmull$0.s16 q3, q$1, q2", half == 0 ? 'b' : 't', tap % 2);
          a_("vadd.i32 $0, $1, q3", Lanes(half, pixel),
             Lanes(half, tap == 0 ? pixels_ - 1 : pixel));
        }
      }
    }
  }

  void AccumulateTerms() {
    for (int64_t half = 0; half < 2; ++half)
      a_("vldrw.u32 $0, [r5], #16", Lanes(half, pixels_ - 1));
    Cursor x(a_, "r3", Cursor::kVectorReach);
    Cursor w(a_, "r5", Cursor::kVectorReach);
    for (int64_t row = 0; row < plan_.layer.y.kernel; ++row) {
      const bool has_pointer = row > 0 && plan_.by_row_pointers();
      Cursor other(a_, "r7", Cursor::kVectorReach, x.position());
      if (has_pointer) {
        a_("ldr r7, $0", TileFrame::Slot(TileFrame::kOffsets + 4 * row));
        a_("add r7, r3");
      }
      AccumulateRow(row, has_pointer ? other : x, w);
    }
    x.MoveTo(channels_);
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
      a_("vqmovnb.s32 q0, $0", Lanes(0, pixel));
      a_("vqmovnt.s32 q0, $0", Lanes(1, pixel));
      NarrowHalfwords("q0", "q1");
      a_("vstrb.16 q0, $0", out.At(pixel * plan_.out_pixel_bytes()));
    }
  }

  const ConvPlan& plan_;
  const Tile& tile_;
  const int64_t channels_, pixels_;
  Assembly a_;
};

}  // namespace

Assembly HeliumTile(const ConvPlan& plan, const Tile& tile) {
  return HeliumWriter(plan, tile).Write();
}

}  // namespace ingot::mcu
