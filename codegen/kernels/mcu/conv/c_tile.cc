// Tiles in C. They are the kernels of cores without SIMD, and the twins of those in assembly, so
// they can read every layout of weights.

#include "codegen/kernels/mcu/constants.h"
#include "codegen/kernels/mcu/conv/routines.h"

namespace ingot::mcu {
namespace {

class CTileWriter {
 public:
  CTileWriter(const ConvPlan& plan, const Tile& tile)
      : plan_(plan),
        tile_(tile),
        channels_(plan.live_channels()),
        pixels_(tile.pixels),
        bits_(plan.arithmetic.long_sums ? 64 : 32) {}

  std::string Write() && {
    c_.Line(plan_.by_row_pointers() ? "int32_t x = 0;" : "const $0* x = (const $0*)input;",
            CType(plan_.panel.type));
    c_.Line("$0* out = ($0*)output;", CType(plan_.layer.output));
    c_.Line("const ingot_word* header = (const ingot_word*)constants;");
    if (plan_.unit == Unit::kDsp || plan_.unit == Unit::kHelium) DeclareWeightOffsets();
    c_.Block(Substitute("for (; pixels > 0; pixels -= $0)", pixels_), [&] {
      c_.Line("const ingot_word* record = header + $0;", kGroupHeaderBytes / 4);
      if (plan_.has_offset_record()) SumOffsets();
      c_.For("next", "0", std::to_string(plan_.group_channels), plan_.tile_channels,
             [&] { Record(); });
      c_.Line("if (pixels == $0) break;", pixels_);
      c_.Line("x += $0;", pixels_ * plan_.panel.pixel_pitch);
      c_.Line("out += $0;", pixels_ * plan_.layer.out_channels);
    });
    return c_.text();
  }

 private:
  void DeclareWeightOffsets() {
    if (plan_.channelwise) return;
    std::vector<int64_t> offsets(plan_.step_depth);
    for (int64_t i = 0; i < plan_.step_depth; ++i) offsets[i] = plan_.WeightOffset(0, i);
    c_.Line("static const uint8_t order[] = {$0};", fmt::format("{}", fmt::join(offsets, ", ")));
  }

  void Record() {
    const int64_t last = plan_.group_channels - channels_;
    c_.Line(last % channels_ == 0 ? "const int32_t channel = next;"
                                  : "const int32_t channel = next < $0 ? next : $0;",
            last);
    plan_.unit == Unit::kThumb1 ? CallThumb1() : AccumulateAndFinish();
    c_.Line("record += $0;", plan_.record_bytes() / 4);
  }

  void CallThumb1() {
    c_.Line("uint32_t sums[9];");
    c_.Line("ingot_dot8_u$0(sums, x, record, x + $1);", 8 * plan_.element_bytes(),
            plan_.steps * plan_.step_depth);
    c_.Line("const uint32_t offset = sums[8] * (uint32_t)header[0];");
    c_.For("i", channels_, [&] {
      c_.Line("out[channel + i] = $0;",
              Output("(int32_t)(sums[i] - offset + (uint32_t)record[i])", "2 * i", "2 * i + 1"));
    });
  }

  void AccumulateAndFinish() {
    for (int64_t c = 0; c < channels_; ++c) {
      const std::string bias = Substitute(
          plan_.arithmetic.long_sums ? "((uint64_t)record[$0 + 1] << 32 | (uint32_t)record[$0])"
                                     : "(uint32_t)record[$0]",
          plan_.BiasSlot(c));
      c_.Unroll(pixels_,
                plan_.has_offset_record() ? "uint$1_t sum$2_$0 = $3 - offset0_$0;"
                                          : "uint$1_t sum$2_$0 = $3;",
                bits_, c, bias);
    }
    plan_.channelwise ? AccumulateTerms() : AccumulateDense("sum", channels_);
    for (int64_t c = 0; c < channels_; ++c) {
      const auto [multiplier, shift] = plan_.RescaleSlots(c);
      for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
        c_.Line("out[channel + $0] = $1;", pixel * plan_.layer.out_channels + c,
                Output(Substitute("(int$2_t)sum$0_$1", c, pixel, bits_), std::to_string(multiplier),
                       std::to_string(shift)));
      }
    }
  }

  void SumOffsets() {
    c_.Unroll(pixels_, "uint$1_t offset0_$0 = 0;", bits_);
    c_.Block("", [&] { AccumulateDense("offset", 1); });
    c_.Line("record += $0;", plan_.bias_words() + plan_.weight_bytes / 4);
  }

  // Each product fits int32. Sums are unsigned because they may wrap on the way.
  void AccumulateDense(std::string_view sum, int64_t channels) {
    c_.Line("const int8_t* w = (const int8_t*)(record + $0);", plan_.bias_words());
    c_.Line("const $0* at = x;", CType(plan_.panel.type));
    c_.Block("for (;;)", [&] {
      if (plan_.unit == Unit::kScalar) {
        Products(sum, channels, "0", "0");
      } else {
        c_.For("i", plan_.step_depth, [&] { Products(sum, channels, "i", "order[i]"); });
      }
      c_.Line("w += $0;", plan_.step_depth * plan_.tile_channels);
      c_.Line("at += $0;", plan_.step_depth);
      c_.Line("if (at == x + $0) break;", plan_.steps * plan_.step_depth);
    });
  }

  void Products(std::string_view sum, int64_t channels, std::string_view element,
                std::string_view weight) {
    for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
      c_.Line("const int32_t x$0 = at[$1 + $2];", pixel, pixel * plan_.panel.pixel_pitch, element);
    }
    for (int64_t c = 0; c < channels; ++c) {
      const bool borrowed = plan_.arithmetic.paired && c % 2 == 1;
      c_.Line(borrowed ? "const int32_t w$0 = w[$1 + $2] + (w$3 < 0);"
                       : "const int32_t w$0 = w[$1 + $2];",
              c, plan_.WeightOffset(c, 0), weight, c - 1);
      c_.Unroll(pixels_, "$1$2_$0 += (uint$3_t)((int$3_t)x$0 * w$2);", sum, c, bits_);
    }
  }

  void AccumulateTerms() {
    c_.Unroll(plan_.RowOf(plan_.layer.taps() - 1) + 1,
              plan_.by_row_pointers()
                  ? "const $1* row$0 = (const $1*)((const uint8_t* const*)input)[$0] + x + channel;"
                  : "const $1* row0 = x + channel;",
              CType(plan_.panel.type));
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
      c_.Line("sum$0_$1 += (uint$6_t)($2 * ((const $3*)(record + $4))[$5]);", channel, pixel,
              at ? Substitute("row$0[$1]", plan_.RowOf(tap), *at) : "(int16_t)header[3]",
              size == 1 ? "int8_t" : "ingot_halfword", plan_.bias_words(), weight, bits_);
    }
  }

  // A format of the sum, the multiplier word, the shift word and the binary point.
  std::string_view RescaleCall() const {
    if (plan_.unit == Unit::kHelium) return "ingot_rescale_plain($0, $1, $2, header[0])";
    if (plan_.layer.wide) return "ingot_rescale_wide($0, $1, $2)";
    switch (plan_.arithmetic.rounding) {
      case Rounding::kAligned:
        return "ingot_rescale_aligned($0, $1, $2, $3)";
      case Rounding::kPositive:
        return "ingot_rescale_positive($0, $1, $2)";
      case Rounding::kSigned:
        return "ingot_rescale_signed($0, $1, $2)";
      default:
        return "ingot_rescale_any($0, $1, $2)";
    }
  }

  // The output for `sum`, whose rescale is in the given words of the record's rescales.
  std::string Output(const std::string& sum, std::string_view multiplier_slot,
                     std::string_view shift_slot) const {
    if (plan_.layer.raw) return sum;
    const auto word = [&](int shared, std::string_view slot) {
      if (plan_.arithmetic.shared_rescale) return Substitute("header[$0]", shared);
      return Substitute("record[$0 + $1]", plan_.bias_words() + plan_.weight_bytes / 4, slot);
    };
    std::string value = Substitute(RescaleCall(), sum, word(1, multiplier_slot),
                                   word(2, shift_slot), plan_.arithmetic.point);
    if (plan_.layer.output == DType::kI32 && plan_.lowest_output() < 0) return value;
    if (plan_.lowest_output() == LowestOf(plan_.layer.output))
      return Bounded(value, plan_.layer.output, true);
    return Substitute("($0)ingot_bound($1, $2, $3)", CType(plan_.layer.output), value,
                      plan_.lowest_output(), HighestOf(plan_.layer.output));
  }

  const ConvPlan& plan_;
  const Tile& tile_;
  const int64_t channels_, pixels_;
  const int bits_;  // Of a sum.
  CWriter c_;
};

}  // namespace

std::string TileInC(const ConvPlan& plan, const Tile& tile) {
  return CTileWriter(plan, tile).Write();
}

}  // namespace ingot::mcu
