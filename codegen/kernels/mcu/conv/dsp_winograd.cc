// Winograd's transforms and tiles for the DSP extension.

#include <array>

#include "codegen/kernels/mcu/conv/dsp.h"
#include "codegen/kernels/mcu/conv/winograd.h"

namespace ingot::mcu {
namespace {

// Transforms two input channels at a time, as the halves of words. r0 is the work and r1 the panel.
// The twelve other registers hold three columns, each already transformed from top to bottom.
class DspTransformWriter {
 public:
  explicit DspTransformWriter(const ConvPlan& plan) : plan_(plan) {
    for (const int number : {14, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2}) free_.push_back(R(number));
  }

  Assembly Write() && {
    a_.Add("r2", "r1", 4 * plan_.steps);
    a_("push {r2, r4-r11, lr}");
    a_.Loop(1, static_cast<double>(plan_.steps), [&] {
      Column left = NextColumn(), right = NextColumn();
      for (int64_t block = 0; block < plan_.tile_pixels; ++block) {
        left = Slide(left, [&](int row, const Register& old, const Register& next) {
          Put(block, row, 0, old, "ssub16", old, next);
          Put(block, row, 1, old, "sadd16", right[row], next);
          Put(block, row, 2, old, "ssub16", next, right[row]);
        });
        right = Slide(right, [&](int row, const Register& old, const Register& next) {
          Put(block, row, 3, old, "ssub16", old, next);
        });
      }
      work_.MoveTo(4 * plan_.tile_pixels);
      panel_.MoveTo(4);
      a_("ldr r2, [sp]");
      a_("cmp r1, r2");
      a_("bne 1b");
    });
    a_("pop {r2, r4-r11, pc}");
    return std::move(a_);
  }

 private:
  using Column = std::array<Register, 4>;
  using Use = std::function<void(int row, const Register& old, const Register& next)>;

  Register Take() {
    Register taken = std::move(free_.back());
    free_.pop_back();
    return taken;
  }

  Column LoadColumn() {
    Column d;
    for (Register& value : d)
      a_("ldr", value = Take(), panel_.At(2 * plan_.panel.channels * loaded_++));
    a_("ssub16", d[0], d[0], d[2]);
    a_("ssub16", d[3], d[1], d[3]);
    return d;
  }

  // The middle rows need one register more than they have.
  void FinishColumn(Column& d) {
    const Register sum = Take();
    a_("sadd16", sum, d[1], d[2]);
    a_("ssub16", d[2], d[2], d[1]);
    free_.push_back(std::exchange(d[1], sum));
  }

  Column NextColumn() {
    Column d = LoadColumn();
    FinishColumn(d);
    return d;
  }

  // Gives the next column, which takes the place of `old` once `use` has seen each row of both.
  Column Slide(const Column& old, const Use& use) {
    Column next = LoadColumn();
    for (int row = 0; row < 4; ++row) {
      if (row == 1) FinishColumn(next);
      use(row, old[row], next[row]);
      free_.push_back(old[row]);
    }
    return next;
  }

  void Put(int64_t block, int row, int column, const Register& temp, std::string_view operation,
           const Register& x, const Register& y) {
    a_(operation, temp, x, y);
    a_("str", temp, work_.At((4 * row + column) * PointBytes(plan_) + 4 * block));
  }

  const ConvPlan& plan_;
  Assembly a_;
  Cursor work_{a_, "r0"}, panel_{a_, "r1"};
  Registers free_;
  int64_t loaded_ = 0;
};

// The sums are never cleared between points, so each point stores a running total. That makes one
// loop serve all, and the transform back shorter: a row's first three terms are one difference.
class DspWinogradWriter {
 public:
  explicit DspWinogradWriter(const ConvPlan& plan) : plan_(plan), blocks_(plan.tile_pixels) {
    temps_ = {"r1", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "r12", "lr"};
    sums_.assign(temps_.end() - 2 * blocks_, temps_.end());
  }

  Assembly Write() && {
    const TileFrame::Parts parts = {.set_up = [&] { outputs_.SetUp(); },
                                    .begin_pixels = [&] { Mark(kWorkEnd, plan_.work_bytes - 4); },
                                    .accumulate = [&] { Points(); },
                                    .finish = [&](Cursor&) { Finish(); }};
    TileFrame::Write(plan_, blocks_, {.x = "r0", .w = "r2", .out = "r1", .temp = "r3"}, parts, a_);
    return std::move(a_);
  }

 private:
  static constexpr int kWorkEnd = TileFrame::kOffsets, kRecord = kWorkEnd + 4,
                       kBias = TileFrame::kLoopEnd;

  void Mark(int slot, int64_t ahead) {
    a_.Add("r3", "r0", ahead);
    a_("str r3", TileFrame::Slot(slot));
  }
  void RepeatUntil(int slot, std::string_view label) {
    a_("ldr r3", TileFrame::Slot(slot));
    a_("cmp r0, r3");
    a_("bne", label);
  }

  // Loads the next word. Offsets up to 124 have short instructions, so the pointer moves only when
  // they run out. It stays one word behind, since it moves before the load.
  void LoadNext(const Register& to, const Register& pointer, int64_t& ahead, bool last) {
    ahead += 4;
    const bool moves = last || ahead > 124;
    a_("ldr", to, Mem(pointer, ahead) + (moves ? "!" : ""));
    if (moves) ahead = 0;
  }

  void Steps(int64_t count) {
    int64_t x_ahead = 0, w_ahead = 0;
    const int64_t held = blocks_ == 4 ? 2 : blocks_;
    const auto load_w = [&](int64_t step, int channel) {
      if (step < count) LoadNext(temps_[channel], "r2", w_ahead, step + 1 == count && channel == 1);
    };
    const auto load_x = [&](int64_t step, int64_t block) {
      if (step < count)
        LoadNext(temps_[2 + block % held], "r0", x_ahead,
                 step + 1 == count && block + 1 == blocks_);
    };
    const auto multiply = [&](int channel, int64_t block) {
      const Register& sum = sums_[2 * block + channel];
      a_("smlad", sum, temps_[channel], temps_[2 + block % held], sum);
    };
    for (int64_t step = 0; step < count; ++step) {
      if (!plan_.interleave || blocks_ < 4) {
        load_w(step, 0), load_w(step, 1);
        for (int64_t first = 0; first < blocks_; first += held) {
          for (int64_t block = first; block < first + held; ++block) load_x(step, block);
          for (int64_t block = first; block < first + held; ++block)
            multiply(0, block), multiply(1, block);
        }
        continue;
      }
      // For a core that issues a load beside each multiply, registers are refilled once free.
      if (step == 0) load_w(0, 0), load_x(0, 0), load_w(0, 1), load_x(0, 1);
      multiply(0, 0), multiply(1, 0), load_x(step, 2);
      multiply(0, 1), multiply(1, 1), load_x(step, 3);
      multiply(0, 2), multiply(1, 2), load_x(step + 1, 0);
      multiply(0, 3), load_w(step + 1, 0);
      multiply(1, 3), load_w(step + 1, 1), load_x(step + 1, 1);
    }
  }

  void Points() {
    const Unrolling unrolling = Unroll(plan_.steps, 0, plan_.loop_bytes / (4 + 10 * blocks_));

    a_("adds r2, #4");
    a_("subs r0, #4");
    for (const Register& sum : sums_) a_("mov", sum, 0);
    a_.Loop(5, kWinogradPoints, [&] {
      Steps(unrolling.head);
      if (unrolling.passes > 0) {
        Mark(TileFrame::kLoopEnd, 4 * blocks_ * unrolling.passes * unrolling.pass_steps);
        a_.Loop(3, static_cast<double>(unrolling.passes), [&] {
          Steps(unrolling.pass_steps);
          RepeatUntil(TileFrame::kLoopEnd, "3b");
        });
      }
      for (int64_t i = 0; i < 2 * blocks_; ++i)
        a_("str", sums_[i], Mem("r0", 4 + 4 * i) + (i + 1 == 2 * blocks_ ? "!" : ""));
      RepeatUntil(kWorkEnd, "5b");
    });
    a_("adds r2, #4");
    a_.Add("r0", "r0", 4 - plan_.work_bytes);
  }

  // One block of one channel, into r6 to r9. From a row's totals t0 to t3 and the total before
  // them, its left output is t2 less that total, and its right one 2 t1 - t0 - t3.
  void TransformBlock(Cursor& totals) {
    int64_t point = 0;
    const auto load = [&](std::initializer_list<std::string_view> registers) {
      for (const std::string_view to : registers)
        a_("ldr", to, totals.At(point++ * PointBytes(plan_)));
    };
    load({"r8", "r7", "r6", "r12"});
    a_("rsb r7, r8, r7, lsl #1");
    a_("sub r7, r12");
    // The second row goes into all four outputs, and so takes the bias.
    load({"r10", "r9", "r8", "r11"});
    a_("ldr lr", TileFrame::Slot(kBias));
    a_("sub r8, r12");
    a_("rsb r9, r10, r9, lsl #1");
    a_("sub r9, r11");
    a_("add r8, lr");
    a_("add r9, lr");
    a_("add r6, r8");
    a_("add r7, r9");
    for (const bool reaches_top : {true, false}) {
      load({"r10", "r12", "lr"});
      a_("sub lr, r11");
      load({"r11"});
      a_("rsb r12, r10, r12, lsl #1");
      a_("sub r12, r11");
      a_("sub r8, lr");
      a_("sub r9, r12");
      if (!reaches_top) return;
      a_("add r6, lr");
      a_("add r7, r12");
    }
  }

  void Finish() {
    const int64_t pixel = plan_.out_pixel_bytes(), sums_offset = 4 * blocks_ * plan_.steps;
    const int64_t rescale_bytes = plan_.has_rescales() ? 8 : 0;
    for (int64_t channel = 0; channel < 2; ++channel) {
      a_.Add("r6", "r2", 4 * channel - 8 - plan_.weight_bytes - channel * rescale_bytes);
      a_("ldr r6, [r6]");
      outputs_.LoadRescale(channel);
      outputs_.AllowFor(2);
      a_("str r6", TileFrame::Slot(kBias));
      a_("str r2", TileFrame::Slot(kRecord));
      a_.Add("r0", "r0", channel == 0 ? sums_offset : 4 - 8 * blocks_);
      a_("movs r2", blocks_);
      a_.Loop(6, static_cast<double>(blocks_), [&] {
        Cursor totals(a_, "r0"), out(a_, "r1");
        TransformBlock(totals);
        totals.MoveTo(8);
        outputs_.Requantize({"r6", "r7", "r8", "r9"}, 2);
        for (int i = 0; i < 4; ++i)
          outputs_.Store(R(6 + i), (i / 2 * plan_.layer.x.out + i % 2) * pixel, out);
        out.MoveTo(2 * pixel);
        a_("subs r2, #1");
        a_("bne 6b");
      });
      a_("ldr r2", TileFrame::Slot(kRecord));
      a_.Add("r1", "r1", (channel == 0 ? 1 : -1) * plan_.out_bytes() - 2 * blocks_ * pixel);
    }
    a_.Add("r0", "r0", -sums_offset - 4 - 8 * blocks_);
  }

  const ConvPlan& plan_;
  const int64_t blocks_;
  Registers temps_, sums_;
  Assembly a_;
  DspOutputs outputs_{plan_, a_};
};

}  // namespace

Assembly DspWinogradTransform(const ConvPlan& plan) { return DspTransformWriter(plan).Write(); }
Assembly DspWinogradTile(const ConvPlan& plan) { return DspWinogradWriter(plan).Write(); }

}  // namespace ingot::mcu
