// Tiles for the DSP extension.
//
// A word of weights holds the bytes [a0, b0, a1, b1] of channels a and b. One SXTB16 gives SMLAD
// its operand for a. When the layer is `paired`, b needs none: the word itself is the halfwords
// (a0 + 256 b0, a1 + 256 b1), so multiplying by it sums a + 256 b, and a is subtracted at the end.

#include <algorithm>
#include <utility>

#include "codegen/kernels/mcu/conv/dsp.h"

namespace ingot::mcu {
namespace {

class DspWriter {
 public:
  DspWriter(const ConvPlan& plan, const Tile& tile)
      : plan_(plan), tile_(tile), channels_(plan.tile_channels), pixels_(tile.pixels) {
    temps_ = {"r1", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "r12", "lr"};
    sums_.assign(temps_.end() - channels_ * pixels_, temps_.end());
    temps_.resize(temps_.size() - sums_.size());
    // A step is its multiplies, and about three instructions for every four of them.
    const int64_t step_bytes = channels_ * pixels_ * plan.step_depth * (pixels_ == 1 ? 15 : 13) / 4;
    const bool is_tail = pixels_ < plan.tile_pixels && pixels_ == 1;
    const int64_t budget = is_tail ? std::min<int64_t>(plan.loop_bytes, 128) : plan.loop_bytes;
    if (!plan.channelwise)
      unrolling_ = Unroll(plan.steps, pixels_ > 1 ? 1 : 0, budget / step_bytes);
  }

  Assembly Write() && {
    const TileFrame::Parts parts = {.set_up = [&] { SetUp(); },
                                    .begin_pixels = [&] { BeginPixels(); },
                                    .sum_offsets = [&] { SumOffsets(); },
                                    .accumulate =
                                        [&] {
                                          plan_.channelwise
                                              ? AccumulateDspTerms(plan_, tile_, sums_, temps_, a_)
                                              : AccumulateDense();
                                        },
                                    .finish = [&](Cursor& out) { Finish(out); }};
    TileFrame::Write(plan_, pixels_,
                     {.x = "r0",
                      .w = "r2",
                      .out = "r1",
                      .temp = "r3",
                      .spare = DspOutputs(plan_, a_).spares_r5() ? "r5" : ""},
                     parts, a_);
    return std::move(a_);
  }

 private:
  const Register& Sum(int64_t channel, int64_t pixel) const {
    return sums_[pixel * channels_ + channel];
  }
  std::string_view Extend() const { return plan_.panel.type == DType::kU8 ? "uxtb16" : "sxtb16"; }

  void SetUp() {
    if (tile_.padding_columns > 0 || tile_.input_columns) {
      a_("ldr r3, [r2, #12]");
      a_("str", "r3", TileFrame::Slot(TileFrame::kPadding));
    }
    DspOutputs(plan_, a_).SetUp();
  }

  void BeginPixels() {
    if (unrolling_.passes == 0) return;
    a_.Add("r3", "r0", 4 * (unrolling_.passes - 1) * unrolling_.pass_steps);
    a_("str", "r3", TileFrame::Slot(TileFrame::kLoopEnd));
  }

  // Loads the next words of the record into ascending registers.
  void LoadWords(const Registers& to, bool beside_other_loads) {
    if (to.size() > 1 && (plan_.merge_loads || !beside_other_loads)) {
      a_("ldm", "r2!", List(to));
    } else {
      for (const Register& r : to) a_("ldr", r, "[r2], #4");
    }
  }

  // ---- Dense layers.

  // The biases go into the last pixel's sums, from which the first step reads them for all pixels.
  void Multiply(int64_t channel, int64_t pixel, const Register& w, const Register& x) {
    a_("smlad", Sum(channel, pixel), w, x, Sum(channel, first_step_ ? pixels_ - 1 : pixel));
  }

  void LoadPixel(const Register& to, int64_t pixel, int64_t offset) {
    a_("ldr", to, Mem("r0", pixel * plan_.pixel_bytes() + offset));
  }

  // A pass of the loop starts by loading its end into r3, and compares once its first run of loads
  // is over. Nothing in a step changes the flags.
  void CompareWithEnd() {
    if (std::exchange(compares_, false)) a_("cmp r0, r3");
  }

  // Two channels by four pixels: the weights stay in registers, and the pixels pass through two.
  // Loads come in two runs, in which a Cortex-M4 overlaps them.
  void StepOverPixels(int64_t offset) {
    const Register& high = temps_[0];
    const Register& low = temps_[1];
    for (int64_t first = 0; first < 4; first += 2) {
      for (int64_t i = 0; i < 2; ++i) LoadPixel(temps_[2 + i], first + i, offset);
      if (first == 0) {
        a_("ldr", high, "[r2], #4");
        CompareWithEnd();
        a_("sxtb16", low, high);
      }
      if (first == 0 && !plan_.arithmetic.paired) a_("sxtb16", high, high, "ror #8");
      for (int64_t i = 0; i < 2; ++i) {
        Multiply(1, first + i, high, temps_[2 + i]);
        Multiply(0, first + i, low, temps_[2 + i]);
      }
    }
  }

  // The same for a core that issues a load beside each multiply. Each register is loaded again as
  // soon as it is free, so a step fetches what the next begins with.
  void InterleavedStep(int64_t offset, bool first, bool last) {
    const Register& high = temps_[0];
    const Register& low = temps_[1];
    const auto multiply = [&](int64_t channel, int64_t pixel) {
      Multiply(channel, pixel, channel == 0 ? low : high, temps_[2 + pixel % 2]);
    };
    if (first) {
      a_("ldr", high, "[r2], #4");
      for (int64_t i = 0; i < 2; ++i) LoadPixel(temps_[2 + i], i, offset);
    }
    if (plan_.arithmetic.paired) multiply(1, 0);
    a_("sxtb16", low, high);
    if (!plan_.arithmetic.paired) {
      a_("sxtb16", high, high, "ror #8");
      multiply(1, 0);
    }
    multiply(1, 1);
    for (int64_t i = 0; i < 2; ++i) {
      multiply(0, i);
      LoadPixel(temps_[2 + i], 2 + i, offset);
    }
    multiply(1, 2);
    multiply(1, 3);
    if (!last) a_("ldr", high, "[r2], #4");
    for (int64_t i = 0; i < 2; ++i) {
      multiply(0, 2 + i);
      if (!last) LoadPixel(temps_[2 + i], i, offset + 4);
    }
  }

  // Multiplies `x`, a register for each pixel, by one word of weights for each pair of channels.
  // `after_loads` runs before the first multiply.
  void StepOverChannels(const Registers& x, Registers free,
                        const std::function<void()>& after_loads) {
    const bool paired = plan_.arithmetic.paired;
    const Register spare = free.back();
    if (!paired) free.pop_back();
    const auto multiply = [&](int64_t channel, const Register& w) {
      for (int64_t pixel = 0; pixel < pixels_; ++pixel) Multiply(channel, pixel, w, x[pixel]);
    };
    for (int64_t first = 0; first < channels_; first += 2 * std::ssize(free)) {
      const Registers words(free.begin(),
                            free.begin() + std::min(std::ssize(free), (channels_ - first) / 2));
      LoadWords(words, first == 0 && after_loads);
      if (first == 0 && after_loads) after_loads();
      for (int64_t i = 0; i < std::ssize(words); ++i) {
        if (!paired) a_("sxtb16", spare, words[i], "ror #8");
        multiply(first + 2 * i + 1, paired ? words[i] : spare);
        a_("sxtb16", words[i], words[i]);
      }
      for (int64_t i = 0; i < std::ssize(words); ++i) multiply(first + 2 * i, words[i]);
    }
  }

  void Step(int64_t offset) {
    if (pixels_ == 4) return StepOverPixels(offset);
    const bool widens = plan_.step_depth == 4;
    const Registers x(temps_.begin(), temps_.begin() + (widens ? 2 : pixels_));
    const Registers free(temps_.begin() + std::ssize(x), temps_.end());
    for (int64_t pixel = 0; pixel < pixels_; ++pixel) LoadPixel(x[pixel], pixel, offset);
    if (!widens) return StepOverChannels(x, free, [] {});
    StepOverChannels({x[1]}, free, [&] {
      CompareWithEnd();
      a_(Extend(), x[1], x[0]);
      a_(Extend(), x[0], x[0], "ror #8");
    });
    StepOverChannels({x[0]}, free, nullptr);
  }

  void Steps(int64_t begin, int64_t end) {
    for (int64_t step = begin; step < end; ++step) {
      first_step_ = step == 0 && pixels_ > 1;
      if (pixels_ == 4 && plan_.interleave) {
        InterleavedStep(4 * step, step == begin, step + 1 == end);
      } else {
        Step(4 * step);
      }
    }
  }

  void AccumulateDense() {
    LoadWords(Registers(sums_.end() - channels_, sums_.end()), false);
    Steps(0, unrolling_.head);
    if (unrolling_.passes == 0) return;
    a_.Loop(3, static_cast<double>(unrolling_.passes), [&] {
      a_("ldr r3", TileFrame::Slot(TileFrame::kLoopEnd));
      compares_ = true;
      const bool first_run_spares_r3 = pixels_ == 4 ? !plan_.interleave : plan_.step_depth == 4;
      if (!first_run_spares_r3) CompareWithEnd();
      Steps(unrolling_.head, unrolling_.head + unrolling_.pass_steps);
      a_.Add("r0", "r0", 4 * unrolling_.pass_steps);
      a_("bne 3b");
    });
    a_.Add("r0", "r0", -4 * unrolling_.passes * unrolling_.pass_steps);
  }

  void SumOffsets() {
    AccumulateDense();
    for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
      a_("str", Sum(0, pixel), TileFrame::Slot(TileFrame::kOffsets + 4 * pixel));
    }
  }

  void Finish(Cursor& out) {
    const bool paired = plan_.arithmetic.paired;
    DspOutputs outputs(plan_, a_);
    if (plan_.has_offset_record()) SubtractOffsets();
    outputs.LoadRescale(0);
    for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
      for (int64_t c = 0; c < channels_ && paired; c += 2)
        a_("sub", Sum(c + 1, pixel), Sum(c + 1, pixel), Sum(c, pixel));
    }
    for (int64_t c = 0; c < plan_.live_channels(); ++c) {
      if (c > 0) outputs.LoadRescale(c);
      Registers sums;
      for (int64_t pixel = 0; pixel < pixels_; ++pixel) sums.push_back(Sum(c, pixel));
      const int64_t surplus_bits = paired && c % 2 == 1 ? 8 : 0;
      outputs.AllowFor(surplus_bits);
      outputs.Requantize(sums, surplus_bits);
      for (int64_t pixel = 0; pixel < pixels_; ++pixel)
        outputs.Store(sums[pixel], pixel * plan_.out_pixel_bytes() + c * plan_.out_bytes(), out);
    }
  }

  void SubtractOffsets() {
    for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
      a_("ldr", "r3", TileFrame::Slot(TileFrame::kOffsets + 4 * pixel));
      for (int64_t c = 0; c < channels_; ++c) a_("sub", Sum(c, pixel), Sum(c, pixel), "r3");
    }
  }

  const ConvPlan& plan_;
  const Tile& tile_;
  const int64_t channels_, pixels_;
  Registers temps_, sums_;
  Unrolling unrolling_;
  bool first_step_ = false, compares_ = false;
  Assembly a_;
};

DenseShape DspShape(const ConvPlan& plan, Gather plain) {
  const int64_t channels = plan.tile_pixels > 2     ? 2
                           : plan.tile_pixels == 2  ? FittestWidth(plan, {4, 2})
                           : plan.arithmetic.paired ? FittestWidth(plan, {8, 6, 4, 2})
                                                    : FittestWidth(plan, {6, 4, 2});
  if (plan.layer.input == DType::kI16) return {channels, 2, plain};
  // A tile of one pixel has the registers to widen as it goes.
  if (plain == Gather::kNone && plan.tile_pixels == 1) return {channels, 4, plain};
  return {channels, 2, Gather::kWiden};
}

// A word holds two channels' weights for the two elements of one SMLAD: neighbours in a panel of
// int16, but elements 0 and 2, then 1 and 3, of a word of bytes.
int64_t DspWeightOffset(const ConvPlan& plan, int64_t channel, int64_t element) {
  const bool bytes = plan.step_depth == 4;
  const int64_t word = channel / 2 + (bytes ? element % 2 * plan.tile_channels / 2 : 0);
  return 4 * word + 2 * (bytes ? element / 2 : element) + channel % 2;
}

}  // namespace

constexpr InstructionSet kDspTiles = {
    .serves =
        [](const Layer&, const Arithmetic& arithmetic, const Target& target) {
          return target.dsp && arithmetic.rounding != Rounding::kGeneral;
        },
    .tile = [](const ConvPlan& plan, const Tile& tile,
               KernelCode&) { return TileInC(plan, tile, DspWriter(plan, tile).Write()); },
    .cost = [](const ConvPlan& plan, const Tile& tile,
               const Target& target) { return DspWriter(plan, tile).Write().Cost(target); },
    .shape = DspShape,
    .most_pixels = 4,
    .weight_offset = DspWeightOffset,
    .loop_bytes = 768,
    .has_winograd = true,
    .lanes_of_one_pixel = 4,
    .most_channelwise_pixels = 6,
    .guard = "INGOT_ARM_DSP",
    .multiplies_pairs = true,
    .has_high_multiply = true};

}  // namespace ingot::mcu
