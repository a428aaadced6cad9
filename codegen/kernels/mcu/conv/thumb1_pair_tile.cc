// Tiles of several pixels for Armv6-M, whose one short multiply here makes two products.
//
// (x0 + 2^16 x1) (w1 + 2^16 w0) is x0 w1 + 2^16 (x0 w0 + x1 w1), modulo 2^32. If no weight is -128,
// both terms fit 16 signed bits, so a shift that rounds by its carry leaves the second exactly.
// A tile first spreads its windows into such words, pixel beside pixel, just before the panel.

#include "codegen/kernels/mcu/conv/routines.h"

namespace ingot::mcu {
namespace {

constexpr int64_t kPairDotsLoopWords = 8;

// r0 walks the spread inputs, r1 is a pair of weights, r2 and r3 are products, and the sums start
// at r4. r8 walks the weights, and r9 and r10 unpack them. r12 is where the inputs end.
class PairDotsWriter {
 public:
  PairDotsWriter(const ConvPlan& plan, int64_t pixels) : plan_(plan), pixels_(pixels) {
    for (int64_t pixel = 0; pixel < pixels; ++pixel) sums_.push_back(R(4 + pixel));
  }

  Assembly Write() && {
    a_("push {r4-r7, lr}");
    for (int i = 0; i < 4; ++i) a_("mov", R(4 + i), R(8 + i));
    a_("push {r0-r7}");
    a_("mov r8, r2");
    a_("mov r12, r3");
    a_("mov lr, r0");
    Constant("r9", 255, "adds");
    Constant("r10", 128, "subs");
    a_("adds r0", 4 * plan_.tile_channels * pixels_);
    a_("str r0, [sp]");
    a_.Loop(1, static_cast<double>(plan_.tile_channels), [&] { Channel(); });
    a_("pop {r0-r7}");
    for (int i = 0; i < 4; ++i) a_("mov", R(8 + i), R(4 + i));
    a_("pop {r4-r7, pc}");
    return std::move(a_);
  }

 private:
  // Zero, plus or minus `value` in each halfword.
  void Constant(const Register& to, int value, std::string_view operation) {
    a_("movs r4, #0");
    a_("movs r5", value);
    a_(operation, "r4, r5");
    a_("lsls r5, #16");
    a_(operation, "r4, r5");
    a_("mov", to, "r4");
  }

  void Products() {
    for (int64_t first = 0; first < pixels_; first += 2) {
      const int64_t count = std::min<int64_t>(pixels_ - first, 2);
      a_("ldm r0!", count == 2 ? "{r2, r3}" : "{r2}");
      for (int64_t i = 0; i < count; ++i) {
        a_("muls", R(2 + i), "r1");
        a_("asrs", R(2 + i), 16);
        a_("adcs", sums_[first + i], R(2 + i));
      }
    }
  }

  // Each word has one pair of weights in its even bytes, and the next in its odd ones.
  void Words(int64_t count) {
    for (int64_t word = 0; word < count; ++word) {
      a_("mov r2, r8");
      a_("ldr r2", Mem("r2", 4 * word));
      a_("mov r1, r9");
      a_("ands r1, r2");
      a_("subs r2, r1");
      a_("lsrs r2, #8");
      a_("add r2, r10");
      a_("mov r11, r2");
      a_("add r1, r10");
      Products();
      a_("mov r1, r11");
      Products();
    }
    if (count == 0) return;
    a_("movs r2", 4 * count);
    a_("add r8, r2");
  }

  // Conditional branches do not reach far enough.
  void RepeatUnlessEqual(std::string_view label) {
    a_("beq 4f");
    a_("b", label);
    a_("4:");
  }

  void Channel() {
    const Unrolling unrolling = Unroll(plan_.step_depth / 4, 0, kPairDotsLoopWords);
    a_("ldr r0, [sp, #4]");
    for (const Register& sum : sums_) a_("movs", sum, 0);
    Words(unrolling.head);
    if (unrolling.passes > 0) {
      a_.Loop(3, static_cast<double>(unrolling.passes), [&] {
        Words(unrolling.pass_steps);
        a_("cmp r0, r12");
        RepeatUnlessEqual("3b");
      });
    }
    a_("mov r2, lr");
    a_("stm r2!", List(sums_));
    a_("mov lr, r2");
    a_("ldr r3, [sp]");
    a_("cmp r2, r3");
    RepeatUnlessEqual("1b");
  }

  const ConvPlan& plan_;
  const int64_t pixels_;
  Registers sums_;
  Assembly a_;
};

// The sums of a record's channels, each for all pixels, without biases.
Routine PairDots(const ConvPlan& plan, int64_t pixels) {
  CWriter c;
  c.For("channel", plan.tile_channels, [&] {
    c.Unroll(pixels, "uint32_t sum$i = 0;");
    c.Block(Substitute("for (const ingot_word* at = x; at != end; at += $0, ++w)", 2 * pixels),
            [&] {
              for (int64_t odd = 0; odd < 2; ++odd) {
                c.Line("const uint32_t pair$0 = (*w >> 8 * $0 & 0x00ff00ff) - 0x00800080;", odd);
                c.Unroll(pixels,
                         "sum$i += (uint32_t)((int32_t)(pair$odd * (uint32_t)at[$first + $i] + "
                         "0x8000) >> 16);",
                         "odd"_a = odd, "first"_a = odd * pixels);
              }
            });
    c.Unroll(pixels, "*sums++ = sum$i;");
  });
  return {.stem = "pair_dots",
          .parameters = {"uint32_t* sums", "const ingot_word* x", "const ingot_unsigned_word* w",
                         "const ingot_word* end"},
          .c_body = c.text(),
          .guard = "INGOT_ARM_THUMB1",
          .assembly = PairDotsWriter(plan, pixels).Write()};
}

Routine PairTile(const ConvPlan& plan, const Tile& tile, KernelCode& code) {
  const int64_t words = plan.step_depth / 2 * tile.pixels;
  const auto spread = [&](CWriter& c) {
    // A tail starts further on, where what lies before it has been used.
    c.Line("ingot_word* const spread = (ingot_word*)((uintptr_t)input & ~(uintptr_t)3) - $0;",
           words);
    c.For("i", plan.step_depth / 2, [&] {
      c.Unroll(
          tile.pixels,
          "spread[i * $pixels + $i] = x[2 * i + $i * $pitch] + x[2 * i + $i * $pitch + 1] * 65536;",
          "pixels"_a = tile.pixels, "pitch"_a = plan.panel.pixel_pitch);
    });
  };
  const auto record = [&](CWriter& c) {
    c.Line("uint32_t sums[$0];", plan.tile_channels * tile.pixels);
    c.Line("$dots(sums, spread, (const ingot_unsigned_word*)record + $biases, spread + $words);",
           "dots"_a = AddRoutine(PairDots(plan, tile.pixels), code), "biases"_a = plan.bias_words(),
           "words"_a = words);
    c.For("i", plan.tile_channels, [&] {
      DeclareRescale(plan, "2 * i", "2 * i + 1", c);
      c.Line("const uint32_t bias = (uint32_t)record[i];");
      c.For("pixel", tile.pixels, [&] {
        const std::string sum = Substitute("(int32_t)(sums[i * $0 + pixel] + bias)", tile.pixels);
        c.Line("out[channel + i + pixel * $channels] = $value;",
               "channels"_a = plan.layer.out_channels, "value"_a = OutputInC(plan, sum));
      });
    });
  };
  return TileLoopsInC(plan, tile, record, spread);
}

RoutineCost PairTileCost(const ConvPlan& plan, const Tile& tile, const Target& target) {
  const auto pixels = static_cast<double>(tile.pixels);
  const double output =
      OutputCyclesInC(plan, target) + CyclesOf({.alu = 4, .loads = 4, .jumps = 1}, target);
  const double record = PairDotsWriter(plan, tile.pixels).Write().Cost(target).once + 20 +
                        static_cast<double>(plan.tile_channels) * pixels * output;
  const double spread =
      CyclesOf({.alu = 4 * pixels + 2, .loads = 2 * pixels, .stores = pixels, .jumps = 1}, target);
  return {40, static_cast<double>(plan.step_depth) / 2 * spread +
                  static_cast<double>(CeilDiv(plan.group_channels, plan.tile_channels)) * record};
}

DenseShape PairShape(const ConvPlan& plan, Gather /*plain*/) {
  const int64_t records = CeilDiv(plan.group_channels, 8);
  return {CeilDiv(plan.group_channels, records), 4,
          plan.layer.input == DType::kU8 ? Gather::kFlip : Gather::kCopy, /*has_one_step=*/true};
}

}  // namespace

constexpr InstructionSet kThumb1PairTiles = {
    .serves =
        [](const Layer& layer, const Arithmetic& arithmetic, const Target&) {
          return SizeOf(layer.input) == 1 && !arithmetic.offset_weights && !arithmetic.extreme;
        },
    .tile = PairTile,
    .cost = PairTileCost,
    .shape = PairShape,
    .most_pixels = 4,
    .weight_offset =
        [](const ConvPlan& plan, int64_t channel, int64_t element) {
          constexpr int64_t kByte[] = {2, 0, 3, 1};
          return channel * plan.step_depth + element / 4 * 4 + kByte[element % 4];
        },
    .work_bytes = [](const ConvPlan& plan) { return 2 * plan.step_depth * plan.tile_pixels; },
    .weight_bias = 128};

}  // namespace ingot::mcu
