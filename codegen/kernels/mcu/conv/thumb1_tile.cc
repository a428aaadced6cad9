// Tiles for Armv6-M: eight channels of one pixel, summed in assembly and rescaled in C.
//
// The multiply overwrites an operand, so each product needs a copy of its weight. A shift makes
// that copy and unpacks it at once. It leaves the higher weights in place, so a sum also holds 256
// times the next one, which is taken out at the end. Inputs and weights are unsigned.

#include "codegen/kernels/mcu/conv/routines.h"

namespace ingot::mcu {
namespace {

// r0 is the sums, r1 the inputs, r2 the weights and r3 the end of the inputs.
Assembly EightDotsAssembly(const ConvPlan& plan) {
  const int64_t size = plan.element_bytes();
  Assembly a;
  a("push {r4-r7, lr}");
  for (int i = 0; i < 4; ++i) a("mov", R(4 + i), R(8 + i));
  a("push {r0, r3-r7}");
  for (int i = 5; i < 8; ++i) a("movs", R(i), 0);
  for (const int i : {8, 9, 10, 11, 12, 14}) a("mov", R(i), "r5");
  a.Loop(1, static_cast<double>(plan.steps), [&] {
    for (int element = 0; element < 4; ++element) {
      a(size == 1 ? "ldrb r0" : "ldrh r0", Mem("r1", size * element));
      a("add lr, r0");
      for (const int first : {5, 9}) {
        a("ldm r2!, {r3}");
        for (int byte = 3; byte >= 0; --byte) {
          if (byte > 0) a("lsrs r4, r3", 8 * byte);
          a("muls", R(byte > 0 ? 4 : 3), "r0");
          a("add", R(first + byte), R(byte > 0 ? 4 : 3));
        }
      }
    }
    a("adds r1", 4 * size);
    a("ldr r0, [sp, #4]");
    a("cmp r1, r0");
    a("bne 1b");
  });
  a("pop {r0, r1}");
  for (const int first : {5, 9}) {
    for (int i = 0; i < 4; ++i) a("mov", R(4 + i), R(first + i));
    for (int i = 4; i < 7; ++i) {
      a("lsls r1", R(i + 1), 8);
      a("subs", R(i), "r1");
    }
    a("stm r0!, {r4-r7}");
  }
  a("mov r4, lr");
  a("str r4, [r0]");
  a("pop {r4-r7}");
  for (int i = 0; i < 4; ++i) a("mov", R(8 + i), R(4 + i));
  a("pop {r4-r7, pc}");
  return a;
}

// sums[8] is the sum of the inputs.
Routine EightDots(const ConvPlan& plan) {
  const std::string_view type = CType(plan.panel.type);
  // Four channels at a time leave a compiler enough registers.
  CWriter c;
  c.For("first", "0", "8", 4, [&] {
    c.Unroll(5, "uint32_t sum$i = 0;");
    c.Line("const uint8_t* weights = w + first;");
    c.Block(Substitute("for (const $0* at = x; at != end; at += 4, weights += 32)", type), [&] {
      for (int element = 0; element < 4; ++element) {
        c.Line("sum4 += at[$0];", element);
        c.Unroll(4, "sum$i += (uint32_t)at[$element] * weights[8 * $element + $i];",
                 "element"_a = element);
      }
    });
    c.Unroll(5, "sums[first + $i] = sum$i;");
  });
  return {.stem = "dots",
          .parameters = {"uint32_t* sums", Substitute("const $0* x", type), "const uint8_t* w",
                         Substitute("const $0* end", type)},
          .c_body = c.text(),
          .guard = "INGOT_ARM_THUMB1",
          .assembly = EightDotsAssembly(plan)};
}

Routine Thumb1Tile(const ConvPlan& plan, const Tile& tile, KernelCode& code) {
  return TileLoopsInC(plan, tile, [&](CWriter& c) {
    c.Line("uint32_t sums[9];");
    c.Line("$dots(sums, x, (const uint8_t*)(record + 8), x + $depth);",
           "dots"_a = AddRoutine(EightDots(plan), code), "depth"_a = plan.steps * plan.step_depth);
    c.Line("const uint32_t offset = sums[8] * (uint32_t)header[0];");
    c.For("i", plan.live_channels(), [&] {
      DeclareRescale(plan, "2 * i", "2 * i + 1", c);
      c.Line("out[channel + i] = $0;",
             OutputInC(plan, "(int32_t)(sums[i] - offset + (uint32_t)record[i])"));
    });
  });
}

}  // namespace

constexpr InstructionSet kThumb1Tiles = {
    .serves =
        [](const Layer& layer, const Arithmetic&, const Target& target) {
          return target.isa == Isa::kArmM && !target.thumb2 &&
                 layer.out_channels / layer.groups > 4;
        },
    .tile = Thumb1Tile,
    .cost =
        [](const ConvPlan& plan, const Tile&, const Target& target) {
          const double record = EightDotsAssembly(plan).Cost(target).once +
                                8 * (OutputCyclesInC(plan, target) +
                                     CyclesOf({.alu = 4, .loads = 4, .jumps = 1}, target));
          return RoutineCost{40,
                             static_cast<double>(CeilDiv(plan.group_channels, 8)) * (record + 20)};
        },
    .shape =
        [](const ConvPlan& plan, Gather plain) {
          return DenseShape{8, 4, plan.layer.input == DType::kU8 ? plain : Gather::kFlip};
        },
    .for_several_pixels = &kThumb1PairTiles,
    .sums_inputs = true};

}  // namespace ingot::mcu
