#include "codegen/kernels/mcu/conv/winograd.h"

#include <algorithm>

#include "codegen/kernels/mcu/conv/dsp.h"

namespace ingot::mcu {
namespace {

// Declares `name`0 to `name`3, the transform of four inputs along one axis.
void TransformFour(std::string_view name, std::string_view inputs, CWriter& c) {
  const auto input = [&](int i) { return Substitute(inputs, "k"_a = i); };
  c.Line(
      "const int32_t ${name}0 = $a - $c, ${name}1 = $b + $c, ${name}2 = $c - $b, ${name}3 = $b - "
      "$d;",
      "name"_a = name, "a"_a = input(0), "b"_a = input(1), "c"_a = input(2), "d"_a = input(3));
}

std::string TransformInC(const ConvPlan& plan) {
  const int64_t channels = plan.layer.in_channels, blocks = plan.tile_pixels;
  CWriter c;
  c.For("channel", channels, [&] {
    c.Line("const ingot_halfword* in = (const ingot_halfword*)panel + channel;");
    c.Line("ingot_halfword* out = (ingot_halfword*)work + (channel >> 1) * $0 + (channel & 1);",
           2 * blocks);
    for (int64_t column = 0; column < 2 * blocks + 2; ++column) {
      TransformFour(Substitute("c$0_", column),
                    Substitute("in[($column * 4 + $$k) * $channels]", "column"_a = column,
                               "channels"_a = channels),
                    c);
      for (int row = 0; row < 4 && column >= 3 && column % 2 == 1; ++row) {
        const int64_t first = column - 3;
        constexpr std::string_view kPoints[] = {"$a - $c", "$b + $c", "$c - $b", "$b - $d"};
        const auto value = [&](int64_t i) { return fmt::format("c{}_{}", first + i, row); };
        for (int point = 0; point < 4; ++point) {
          c.Line("out[$at] = (int16_t)($value);",
                 "at"_a = (4 * row + point) * PointBytes(plan) / 2 + first,
                 "value"_a = Substitute(kPoints[point], "a"_a = value(0), "b"_a = value(1),
                                        "c"_a = value(2), "d"_a = value(3)));
        }
      }
    }
  });
  return c.text();
}

void PointStepInC(const ConvPlan& plan, CWriter& c) {
  if (plan.set->multiplies_pairs) {
    c.Line("#if INGOT_HAS_PAIRS");
    c.Unroll(plan.tile_pixels,
             "a$i = ingot_dot2(w[0], at[$i], a$i), b$i = ingot_dot2(w[1], at[$i], b$i);");
    c.Line("#else");
  }
  c.Line("const ingot_halfword *u = (const ingot_halfword*)w, *v = (const ingot_halfword*)at;");
  for (int half = 0; half < 2; ++half) {
    c.Unroll(plan.tile_pixels,
             "a$i += (uint32_t)(u[$half] * v[2 * $i + $half]), b$i += (uint32_t)(u[2 + $half] * "
             "v[2 * $i + $half]);",
             "half"_a = half);
  }
  if (plan.set->multiplies_pairs) c.Line("#endif");
}

void PointsInC(const ConvPlan& plan, CWriter& c) {
  const int64_t blocks = plan.tile_pixels;
  c.Line("const ingot_word* w = record + 2;");
  c.Line("ingot_word* at = (ingot_word*)(uintptr_t)x;");
  c.For("point", kWinogradPoints, [&] {
    c.Unroll(blocks, "uint32_t a$i = 0, b$i = 0;");
    c.Line("const ingot_word* const end = w + $0;", 2 * plan.steps);
    c.Block(Substitute("for (; w != end; w += 2, at += $0)", blocks),
            [&] { PointStepInC(plan, c); });
    c.Unroll(blocks, "at[2 * $i] = (int32_t)a$i, at[2 * $i + 1] = (int32_t)b$i;");
    c.Line("at += $0;", 2 * blocks);
  });
}

void BlocksInC(const ConvPlan& plan, CWriter& c) {
  const int64_t channels = plan.layer.out_channels;
  c.For("i", 2 * plan.tile_pixels, [&] {
    c.Line("const ingot_unsigned_word* m = (const ingot_unsigned_word*)(const void*)x + $0 + i;",
           plan.steps * plan.tile_pixels);
    c.Line("const int32_t lane = i & 1;");
    DeclareRescale(plan, "2 * lane", "2 * lane + 1", c);
    for (int row = 0; row < 4; ++row) {
      const auto m = [&](int i) {
        return Substitute("m[$0]", (4 * row + i) * PointBytes(plan) / 4);
      };
      c.Line("const uint32_t l$row = $a + $b + $c$bias, r$row = $b - $c - $d$bias;", "row"_a = row,
             "a"_a = m(0), "b"_a = m(1), "c"_a = m(2), "d"_a = m(3),
             "bias"_a = row == 1 ? " + (uint32_t)record[lane]" : "");
    }
    constexpr std::string_view kSums[] = {"l0 + l1 + l2", "r0 + r1 + r2", "l1 - l2 - l3",
                                          "r1 - r2 - r3"};
    for (int i = 0; i < 4; ++i) {
      c.Line("const int32_t y$i = $value;", "i"_a = i,
             "value"_a = OutputInC(plan, Substitute("(int32_t)($0) >> 2", kSums[i])));
    }
    for (int i = 0; i < 4; ++i) {
      c.Line("out[channel + lane + (i - lane + $pixel) * $channels] = ($type)y$i;",
             "pixel"_a = i / 2 * plan.layer.x.out + i % 2, "channels"_a = channels,
             "type"_a = CType(plan.layer.output), "i"_a = i);
    }
  });
}

}  // namespace

ConvPlan PlanWinograd(ConvPlan plan, int64_t blocks) {
  const int64_t channels = plan.layer.in_channels;
  plan.winograd = true;
  // Halfwords hold any weight as it is.
  plan.arithmetic.paired = plan.arithmetic.offset_weights = false;
  plan.panel = {.gather = Gather::kWiden,
                .type = DType::kI16,
                .channels = channels,
                .shared = true,
                .column_elements = 4 * channels,
                .strip_pixels = 2 * blocks,
                .bytes = (2 * blocks + 2) * 8 * channels};
  plan.tile_pixels = blocks;
  plan.tile_channels = plan.step_depth = 2;
  plan.steps = channels / 2;
  plan.weight_bytes = kWinogradPoints * plan.steps * 8;
  plan.work_bytes = kWinogradPoints * (plan.steps + 2) * blocks * 4;
  return plan;
}

std::array<int32_t, kWinogradPoints> TransformedFilter(const std::array<int32_t, 9>& filter) {
  constexpr int kDoubled[4][3] = {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};
  std::array<int32_t, kWinogradPoints> points = {};
  for (int point = 0; point < kWinogradPoints; ++point) {
    for (int tap = 0; tap < 9; ++tap)
      points[point] += kDoubled[point / 4][tap / 3] * kDoubled[point % 4][tap % 3] * filter[tap];
  }
  return points;
}

Routine WinogradTransform(const ConvPlan& plan) {
  return {.stem = "winograd_transform",
          .parameters = {"void* work", "const void* panel"},
          .c_body = TransformInC(plan),
          .guard = plan.set->guard,
          .assembly = plan.set->multiplies_pairs ? DspWinogradTransform(plan) : Assembly()};
}

Routine WinogradTile(const ConvPlan& plan) {
  Routine routine = TileLoopsInC(plan, {plan.tile_pixels}, [&](CWriter& c) {
    PointsInC(plan, c);
    BlocksInC(plan, c);
  });
  routine.stem = "winograd_tile";
  routine.guard = plan.set->guard;
  if (plan.set->multiplies_pairs) routine.assembly = DspWinogradTile(plan);
  return routine;
}

double WinogradStripCycles(const ConvPlan& plan, const Target& target) {
  if (plan.set->multiplies_pairs)
    return DspWinogradTransform(plan).Cost(target).once + DspWinogradTile(plan).Cost(target).For(1);
  const auto blocks = static_cast<double>(plan.tile_pixels);
  const double inputs = 8 * blocks + 8;
  const double transform =
      CyclesOf({.alu = inputs + 16 * blocks + 8, .loads = inputs, .stores = 16 * blocks}, target);
  // Cortex-M has no registers to spare for more than three blocks.
  const double spills = target.isa == Isa::kArmM && blocks > 3 ? 6 : 0;
  const double step = CyclesOf(
      {.alu = 2, .multiply_adds = 4 * blocks, .loads = 4 + 2 * blocks + spills, .jumps = 1},
      target);
  const double block = CyclesOf({.alu = 36, .loads = 19, .stores = 16, .jumps = 1}, target) +
                       4 * OutputCyclesInC(plan, target);
  const double record =
      kWinogradPoints * (static_cast<double>(plan.steps) * step + 2 * blocks + 4) +
      2 * blocks * block;
  return static_cast<double>(plan.layer.in_channels) * transform +
         static_cast<double>(CeilDiv(plan.layer.out_channels, 2)) * record;
}

// A strip is gathered before it is written, so only what later strips read must lie ahead.
InputUse WinogradInputUse(const ConvPlan& plan) {
  const Layer& layer = plan.layer;
  const int64_t strip = plan.panel.strip_pixels;
  int64_t lead = 0;
  for (int64_t pair = 0; pair < layer.y.out; pair += 2) {
    const int64_t y = std::min(pair, layer.y.out - 2);
    const int64_t next_y =
        pair + 2 < layer.y.out ? std::min(pair + 2, layer.y.out - 2) : layer.y.out;
    for (int64_t next = strip; next - strip < layer.x.out; next += strip) {
      const int64_t written = (y + 1) * layer.x.out + std::min(next, layer.x.out);
      const int64_t needed =
          next < layer.x.out
              ? FirstNeededPixel(layer.y, layer.x, y, std::min(next, layer.x.out - strip))
              : FirstNeededPixel(layer.y, layer.x, next_y - 1, layer.x.out);
      lead = std::max(lead, written * plan.out_pixel_bytes() - needed * plan.in_pixel_bytes());
    }
  }
  const int64_t growth = layer.y.out * layer.x.out * plan.out_pixel_bytes() -
                         layer.y.in * layer.x.in * plan.in_pixel_bytes();
  return {.lead = lead + (layer.batch - 1) * std::max<int64_t>(growth, 0)};
}

}  // namespace ingot::mcu
