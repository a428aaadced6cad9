// Dense tiles for Xtensa's MAC16 unit. It has one accumulator, and multiplies halfwords that it
// loads by itself, in a loop with no overhead. So each channel's weights are widened into scratch
// once for a strip of pixels, after which a product takes one instruction.

#include "codegen/kernels/mcu/conv/routines.h"

namespace ingot::mcu {
namespace {

bool SuitsMac16(const Layer& layer, const Arithmetic& arithmetic, const Target& target) {
  // Shorter sums do not repay setting up the unit.
  constexpr int64_t kLeastDepth = 12;
  return target.isa == Isa::kXtensa && !IsChannelwise(layer) && SizeOf(layer.input) == 1 &&
         !arithmetic.offset_weights && layer.depth() >= kLeastDepth;
}

int64_t WidenedBytes(const ConvPlan& plan) { return 2 * plan.steps * plan.step_depth; }

Routine Mac16Tile(const ConvPlan& plan, const Tile& /*tile*/, KernelCode& /*code*/) {
  const std::string_view type = CType(plan.layer.output);
  CWriter c;
  c.Line("const ingot_word* header = (const ingot_word*)constants;");
  c.Line("const ingot_word* record = header + $0;", kGroupHeaderBytes / 4);
  c.Line("ingot_word* const weights = (ingot_word*)(uintptr_t)input - $0;", plan.work_bytes / 4);
  c.For("channel", plan.group_channels, [&] {
    c.Line("const uint8_t* x = (const uint8_t*)input;");
    c.Line("$type* out = ($type*)output + channel;", "type"_a = type);
    DeclareRescale(plan, "0", "1", c);
    c.Line("ingot_mac16_widen(weights, record + 1, $0);", plan.steps);
    c.Block("for (int32_t left = pixels; left > 0; --left)", [&] {
      c.Line("const int32_t sum = (int32_t)((uint32_t)record[0] + ingot_mac16(x, weights, $0));",
             plan.steps);
      c.Line("*out = $0;", OutputInC(plan, "sum"));
      c.Line("x += $0;", plan.pixel_bytes());
      c.Line("out += $0;", plan.layer.out_channels);
    });
    c.Line("record += $0;", plan.record_bytes() / 4);
  });
  return {.stem = "mac16_tile",
          .parameters = {"const void* input", "void* output", "const void* constants",
                         "int32_t pixels"},
          .c_body = c.text()};
}

RoutineCost Mac16Cost(const ConvPlan& plan, const Tile& /*tile*/, const Target& target) {
  const auto channels = static_cast<double>(plan.group_channels);
  const auto steps = static_cast<double>(plan.steps);
  return {channels * CyclesOf({.alu = 8 + 5 * steps, .loads = steps, .stores = 2 * steps}, target),
          channels * (4 * steps + 18 + OutputCyclesInC(plan, target))};
}

}  // namespace

constexpr InstructionSet kMac16Tiles = {
    .serves = SuitsMac16,
    .tile = Mac16Tile,
    .cost = Mac16Cost,
    .shape = [](const ConvPlan&, Gather) { return DenseShape{1, 4, Gather::kWiden}; },
    // Widening leaves a word's bytes in the order 0, 2, 1, 3.
    .weight_offset = [](const ConvPlan&, int64_t, int64_t i) { return (i & 1) << 1 | i >> 1; },
    .work_bytes = WidenedBytes,
    .panel_bytes = 4096,
    .aligns_windows = true};

}  // namespace ingot::mcu
