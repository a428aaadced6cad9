// Tiles in C. They are the kernels of cores without SIMD, and the twins of those in assembly, so
// they can read every layout of weights.

#include "codegen/kernels/mcu/constants.h"
#include "codegen/kernels/mcu/conv/routines.h"

namespace ingot::mcu {
namespace {

class CTileWriter {
 public:
  CTileWriter(const ConvPlan& plan, const Tile& tile, CWriter& c)
      : plan_(plan),
        tile_(tile),
        channels_(plan.live_channels()),
        pixels_(tile.pixels),
        bits_(plan.arithmetic.long_sums ? 64 : 32),
        c_(c) {}

  void AccumulateAndFinish() {
    for (int64_t c = 0; c < channels_; ++c) {
      const std::string bias = Substitute(
          plan_.arithmetic.long_sums ? "((uint64_t)record[$0 + 1] << 32 | (uint32_t)record[$0])"
                                     : "(uint32_t)record[$0]",
          plan_.BiasSlot(c));
      c_.Unroll(pixels_,
                plan_.has_offset_record() ? "uint${bits}_t sum${channel}_$i = $bias - offset0_$i;"
                                          : "uint${bits}_t sum${channel}_$i = $bias;",
                "bits"_a = bits_, "channel"_a = c, "bias"_a = bias);
    }
    plan_.channelwise ? AccumulateTerms() : AccumulateDense("sum", channels_);
    // The second channel of a pair sums the first's products, and 256 times its own.
    for (int64_t c = 1; c < channels_ && plan_.arithmetic.paired; c += 2) {
      c_.Unroll(pixels_, "sum${b}_$i = ingot_wrapping32((int32_t)(sum${b}_$i - sum${a}_$i) >> 8);",
                "a"_a = c - 1, "b"_a = c);
    }
    for (int64_t c = 0; c < channels_; ++c) {
      const auto [multiplier, shift] = plan_.RescaleSlots(c);
      c_.Block("", [&, multiplier = multiplier, shift = shift] {
        DeclareRescale(plan_, std::to_string(multiplier), std::to_string(shift), c_);
        for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
          const std::string sum = Substitute("(int${bits}_t)sum${channel}_$pixel", "channel"_a = c,
                                             "pixel"_a = pixel, "bits"_a = bits_);
          c_.Line("out[channel + $at] = $value;", "at"_a = pixel * plan_.layer.out_channels + c,
                  "value"_a = OutputInC(plan_, sum));
        }
      });
    }
  }

  void SumOffsets() {
    c_.Unroll(pixels_, "uint${bits}_t offset0_$i = 0;", "bits"_a = bits_);
    c_.Block("", [&] { AccumulateDense("offset", 1); });
    c_.Line("record += $0;", plan_.bias_words() + plan_.weight_bytes / 4);
  }

 private:
  // Each product fits int32. Sums are unsigned because they may wrap on the way.
  void AccumulateDense(std::string_view sum, int64_t channels) {
    c_.Line("const int8_t* w = (const int8_t*)(record + $0);", plan_.bias_words());
    c_.Line("const $0* at = x;", CType(plan_.panel.type));
    c_.Block("for (;;)", [&] {
      if (plan_.set->multiplies_pairs) {
        c_.Line("#if INGOT_HAS_PAIRS");
        PairProducts(sum, channels);
        c_.Line("#else");
        UnrolledProducts(sum, channels);
        c_.Line("#endif");
      } else if (!plan_.set->has_vectors) {
        UnrolledProducts(sum, channels);
      } else {
        c_.Line("#if INGOT_HAS_PAIRS");
        c_.For("i", "0", std::to_string(plan_.step_depth), 4, [&] { WordProducts(sum, channels); });
        c_.Line("#else");
        c_.For("i", plan_.step_depth, [&] { Products(sum, channels, 0, " + i"); });
        c_.Line("#endif");
      }
      c_.Line("w += $0;", plan_.step_depth * plan_.tile_channels);
      c_.Line("at += $0;", plan_.step_depth);
      c_.Line("if (at == x + $0) break;", plan_.steps * plan_.step_depth);
    });
  }

  // For one element of a step: number `element`, and `more` than that if elements are neighbours.
  void Products(std::string_view sum, int64_t channels, int64_t element,
                std::string_view more = "") {
    for (int64_t c = 0; c < channels; ++c) {
      const int64_t at = plan_.WeightOffset(c, element);
      c_.Line(plan_.arithmetic.paired && c % 2 == 1
                  ? "const int32_t w$channel = ((const ingot_halfword*)(const void*)w)[$half];"
                  : "const int32_t w$channel = w[$at$more];",
              "channel"_a = c, "at"_a = at, "half"_a = at / 2, "more"_a = more);
    }
    for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
      c_.Line("const int32_t x$pixel = at[$at$more];", "pixel"_a = pixel,
              "at"_a = pixel * plan_.panel.pixel_pitch + element, "more"_a = more);
      const bool fills_registers = plan_.set == &kRiscvTiles;
      c_.Unroll(channels,
                fills_registers
                    ? "INGOT_ADD_IN_ORDER($sum${i}_$pixel, x$pixel * w$i);"
                    : "$sum${i}_$pixel += ingot_wrapping${bits}((int${bits}_t)x$pixel * w$i);",
                "sum"_a = sum, "pixel"_a = pixel, "bits"_a = bits_);
      if (plan_.step_depth > 1 && !fills_registers)
        c_.Unroll(channels, "INGOT_IN_ORDER($sum${i}_$pixel);", "sum"_a = sum, "pixel"_a = pixel);
    }
  }

  void UnrolledProducts(std::string_view sum, int64_t channels) {
    for (int64_t i = 0; i < plan_.step_depth; ++i)
      c_.Block("", [&] { Products(sum, channels, i); });
  }

  // The steps of dsp_tile.cc, which compilers turn into much the same instructions.
  void PairProducts(std::string_view sum, int64_t channels) {
    const bool bytes = plan_.step_depth == 4;
    const bool is_aligned = !plan_.is_direct() || plan_.in_pixel_bytes() % 4 == 0;
    const std::string_view sign = plan_.panel.type == DType::kU8 ? "unsigned" : "signed";
    for (int64_t half = 0; half < plan_.step_depth / 2; ++half) {
      c_.Block("", [&] {
        for (int64_t c = 0; c < channels; ++c) {
          c_.Line(c % 2 == 0 ? "const int32_t w$channel = ingot_signed_pair(((const "
                               "ingot_word*)(const void*)w)[$word]);"
                  : plan_.arithmetic.paired
                      ? "const int32_t w$channel = ((const ingot_word*)(const void*)w)[$word];"
                      : "const int32_t w$channel = ingot_signed_pair(((const ingot_word*)(const "
                        "void*)w)[$word] >> 8);",
                  "channel"_a = c, "word"_a = plan_.WeightOffset(c, half) / 4);
        }
        for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
          const std::string word =
              Substitute(is_aligned ? "*(const ingot_word*)(const void*)(at + $0)"
                                    : "ingot_load_word(at + $0)",
                         pixel * plan_.panel.pixel_pitch);
          c_.Line(bytes ? "const int32_t x$pixel = ingot_${sign}_pair($word >> $shift);"
                        : "const int32_t x$pixel = $word;",
                  "pixel"_a = pixel, "sign"_a = sign, "word"_a = word, "shift"_a = 8 * half);
          c_.Unroll(channels, "$sum${i}_$pixel = ingot_dot2(w$i, x$pixel, $sum${i}_$pixel);",
                    "sum"_a = sum, "pixel"_a = pixel);
        }
      });
    }
  }

  // Four elements from `i` on, where each channel's weights are neighbours.
  void WordProducts(std::string_view sum, int64_t channels) {
    c_.Unroll(pixels_, "const ingot_quad x$i = ingot_quad_of_$type(at + $i * $pitch + i);",
              "type"_a = DTypeName(plan_.panel.type), "pitch"_a = plan_.panel.pixel_pitch);
    for (int64_t c = 0; c < channels; ++c) {
      c_.Line(
          "const ingot_quad w$channel = ingot_quad_of_word(*(const ingot_word*)(const void*)(w + "
          "$at + i));",
          "channel"_a = c, "at"_a = plan_.WeightOffset(c, 0));
      c_.Unroll(pixels_, "$sum${channel}_$i = ingot_dot4(w$channel, x$i, $sum${channel}_$i);",
                "sum"_a = sum, "channel"_a = c);
      c_.Line("INGOT_IN_ORDER($sum${channel}_0);", "sum"_a = sum, "channel"_a = c);
    }
  }

  void AccumulateTerms() {
    c_.Unroll(
        plan_.RowOf(plan_.layer.taps() - 1) + 1,
        plan_.by_row_pointers()
            ? "const $type* row$i = (const $type*)((const uint8_t* const*)input)[$i] + x + channel;"
            : "const $type* row0 = x + channel;",
        "type"_a = CType(plan_.panel.type));
    for (const Term& term : plan_.terms) {
      const int64_t size = plan_.WeightSize(term);
      for (int64_t c = 0; c < channels_; ++c) {
        TapProducts(term.first, c, term.weight_offset / size + c, size);
        if (term.second) TapProducts(*term.second, c, term.weight_offset / size + 1, size);
      }
    }
  }

  void TapProducts(int64_t tap, int64_t channel, int64_t weight, int64_t size) {
    for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
      const auto at =
          plan_.Locate(tile_, plan_.TapOffset(tap) + pixel * plan_.panel.pixel_pitch + channel);
      c_.Line(
          "sum${channel}_$pixel += ingot_wrapping${bits}($x * ((const $type*)(record + "
          "$biases))[$weight]);",
          "channel"_a = channel, "pixel"_a = pixel,
          "x"_a = at ? Substitute("row$row[$at]", "row"_a = plan_.RowOf(tap), "at"_a = *at)
                     : "(int16_t)header[3]",
          "type"_a = size == 1 ? "int8_t" : "ingot_halfword", "biases"_a = plan_.bias_words(),
          "weight"_a = weight, "bits"_a = bits_);
      if (bits_ == 32)
        c_.Line("INGOT_IN_ORDER(sum${channel}_$pixel);", "channel"_a = channel, "pixel"_a = pixel);
    }
  }

  const ConvPlan& plan_;
  const Tile& tile_;
  const int64_t channels_, pixels_;
  const int bits_;  // Of a sum.
  CWriter& c_;
};

std::string_view RescaleCallOf(const ConvPlan& plan) {
  if (plan.arithmetic.linear_shift > 0)
    return "ingot_rescale_linear($sum, multiplier, shift, $linear)";
  if (plan.set->has_vectors && plan.layer.wide)
    return "ingot_rescale_wide($sum, multiplier, header[0] * 65536 - shift)";
  if (plan.set->has_vectors) return "ingot_rescale_plain($sum, multiplier, shift, header[0])";
  if (plan.layer.wide) return "ingot_rescale_wide($sum, multiplier, shift)";
  switch (plan.arithmetic.rounding) {
    case Rounding::kAligned:
      return "ingot_rescale_aligned($sum, multiplier, shift, $point)";
    case Rounding::kPositive:
      return "ingot_rescale_positive($sum, multiplier, shift)";
    case Rounding::kSigned:
      return "ingot_rescale_signed($sum, multiplier, shift)";
    default:
      return "ingot_rescale_any($sum, multiplier, shift)";
  }
}

Routine PlainTile(const ConvPlan& plan, const Tile& tile, KernelCode& /*code*/) {
  return TileInC(plan, tile);
}

// On Armv6-M, compilers keep much of a tile on the stack.
bool HasFewRegisters(const Target& target) { return target.isa == Isa::kArmM && !target.thumb2; }

RoutineCost PlainCost(const ConvPlan& plan, const Tile& tile, const Target& target) {
  const auto pixels = static_cast<double>(tile.pixels);
  const auto channels = static_cast<double>(plan.live_channels());
  const double words = plan.arithmetic.long_sums ? 2 : 1;
  const auto step = static_cast<double>(plan.step_depth);
  const Axis& x = plan.layer.x;
  const auto taps = static_cast<double>(plan.layer.taps());
  const auto columns = static_cast<double>(
      std::min((tile.pixels - 1) * x.stride + x.kernel, tile.pixels * x.kernel));
  const double sums =
      plan.channelwise
          ? CyclesOf({.alu = HasFewRegisters(target) ? taps * pixels : 0,
                      .multiply_adds = taps * pixels,
                      .loads = taps + columns * static_cast<double>(plan.layer.y.kernel)},
                     target)
          : static_cast<double>(plan.steps) *
                CyclesOf({.alu = 2,
                          .multiply_adds = step * words * pixels * channels,
                          .loads = step * (pixels + channels),
                          .jumps = 1},
                         target);
  const double record = sums + pixels * channels * OutputCyclesInC(plan, target) +
                        CyclesOf({.alu = 8, .loads = 4 + 3 * channels, .jumps = 1}, target);
  const auto records = static_cast<double>(CeilDiv(plan.group_channels, plan.tile_channels) +
                                           plan.has_offset_record());
  return {CyclesOf({.alu = 10, .loads = 10, .stores = 10, .jumps = 2}, target), records * record};
}

// A step of several elements shares the loop's three instructions between them.
DenseShape RiscvShape(const ConvPlan& plan, Gather plain) {
  int64_t step = plan.loop_bytes > 768 ? 16 : plan.loop_bytes > 384 ? 8 : 4;
  while (plan.layer.depth() % step != 0) --step;
  return {FittestWidth(plan, {4, 3, 2, 1}), step, plain};
}

DenseShape PlainShape(const ConvPlan& plan, Gather plain) {
  return {FittestWidth(plan, {4, 3, 2, 1}), 1, plain};
}

}  // namespace

constexpr InstructionSet kPortableTiles = {
    .serves = [](const Layer&, const Arithmetic&, const Target&) { return true; },
    .tile = PlainTile,
    .cost = PlainCost,
    .shape = PlainShape,
    .most_pixels = 2,
    .has_winograd = true,
    .has_high_multiply = true};

// It has the registers for 16 sums.
constexpr InstructionSet kRiscvTiles = {
    .serves = [](const Layer&, const Arithmetic&, const Target& t) { return t.isa == Isa::kRiscv; },
    .tile = PlainTile,
    .cost = PlainCost,
    .shape = RiscvShape,
    .most_pixels = 4,
    .loop_bytes = 1536,
    .has_winograd = true,
    .most_channelwise_pixels = 6,
    .has_high_multiply = true};

void DeclareRescale(const ConvPlan& plan, std::string_view multiplier_slot,
                    std::string_view shift_slot, CWriter& c) {
  if (plan.layer.raw) return;
  const auto word = [&](int shared, std::string_view slot) {
    if (plan.arithmetic.shared_rescale) return Substitute("header[$0]", shared);
    return fmt::format("record[{} + {}]", plan.bias_words() + plan.weight_bytes / 4, slot);
  };
  c.Line("const int32_t multiplier = $0;", word(1, multiplier_slot));
  c.Line("const int32_t shift = $0;", word(2, shift_slot));
}

std::string OutputInC(const ConvPlan& plan, const std::string& sum) {
  if (plan.layer.raw) return sum;
  std::string value =
      Substitute(RescaleCallOf(plan), "sum"_a = sum, "point"_a = plan.arithmetic.point,
                 "linear"_a = plan.arithmetic.linear_shift);
  const DType type = plan.layer.output;
  if (plan.lowest_output() == LowestOf(type))
    return type == DType::kI32 ? value : Bounded(value, type, true);
  return Substitute("($type)ingot_bound($value, 0, $highest)", "type"_a = CType(type),
                    "value"_a = value, "highest"_a = HighestOf(type));
}

double OutputCyclesInC(const ConvPlan& plan, const Target& target) {
  if (plan.layer.raw) return CyclesOf({.stores = 1}, target);
  if (plan.arithmetic.linear_shift > 0)
    return CyclesOf({.alu = 5, .long_multiplies = 1, .stores = 1}, target);
  // After a ReLU, about half of the sums are negative and skip the multiply.
  const double share = plan.arithmetic.rounding == Rounding::kPositive ? 0.5 : 1;
  const bool is_general = plan.layer.wide || plan.arithmetic.rounding < Rounding::kSigned;
  return CyclesOf({.alu = (HasFewRegisters(target) ? 20 : 4) + share * (is_general ? 18 : 8),
                   .long_multiplies = share,
                   .stores = 1,
                   .jumps = 0.5},
                  target);
}

Routine TileLoopsInC(const ConvPlan& plan, const Tile& tile,
                     const std::function<void(CWriter&)>& record,
                     const std::function<void(CWriter&)>& begin_pixels) {
  CWriter c;
  c.Line(plan.by_row_pointers() ? "int32_t x = 0;" : "const $0* x = (const $0*)input;",
         CType(plan.panel.type));
  c.Line("$0* out = ($0*)output;", CType(plan.layer.output));
  c.Line("const ingot_word* header = (const ingot_word*)constants;");
  c.Block(Substitute("for (; pixels > 0; pixels -= $0)", tile.pixels), [&] {
    c.Line("const ingot_word* record = header + $0;", kGroupHeaderBytes / 4);
    if (begin_pixels) begin_pixels(c);
    if (plan.has_offset_record()) CTileWriter(plan, tile, c).SumOffsets();
    c.For("next", "0", std::to_string(plan.group_channels), plan.tile_channels, [&] {
      const int64_t last = plan.group_channels - plan.live_channels();
      c.Line(last % plan.live_channels() == 0 ? "const int32_t channel = next;"
                                              : "const int32_t channel = next < $0 ? next : $0;",
             last);
      record(c);
      c.Line("record += $0;", plan.record_bytes() / 4);
    });
    c.Line("if (pixels == $0) break;", tile.pixels);
    c.Line("x += $0;", tile.pixels * plan.panel.pixel_pitch);
    c.Line("out += $0;", tile.pixels * plan.layer.out_channels);
  });
  return {.stem = plan.channelwise ? "depthwise_tile" : "tile",
          .parameters = {"const void* input", "void* output", "const void* constants",
                         "int32_t pixels"},
          .c_body = c.text()};
}

Routine TileInC(const ConvPlan& plan, const Tile& tile, Assembly assembly) {
  Routine routine = TileLoopsInC(
      plan, tile, [&](CWriter& c) { CTileWriter(plan, tile, c).AccumulateAndFinish(); });
  routine.guard = plan.set->guard;
  routine.assembly = std::move(assembly);
  return routine;
}

}  // namespace ingot::mcu
