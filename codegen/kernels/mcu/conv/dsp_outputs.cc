#include "codegen/kernels/mcu/conv/dsp.h"

namespace ingot::mcu {

void DspOutputs::SetUp() {
  if (!plan_.arithmetic.shared_rescale) return;
  a_("ldrd r3, r4, [r2, #4]");
  a_("strd r3, r4", TileFrame::Slot(TileFrame::kMultiplier));
}

void DspOutputs::LoadRescale(int64_t channel) {
  if (plan_.layer.raw) return;
  const bool any_shift = plan_.arithmetic.rounding == Rounding::kAnyShift;
  const bool shift_was_changed = is_aligned() && (plan_.arithmetic.paired || plan_.winograd);
  if (plan_.arithmetic.shared_rescale) {
    if (channel > 0 && !shift_was_changed) return;
    a_("ldr r3", TileFrame::Slot(TileFrame::kMultiplier));
    a_("ldr r4", TileFrame::Slot(TileFrame::kShift));
  } else if (channel > 0 || plan_.merge_loads) {
    a_("ldm r2!, {r3, r4}");
  } else {
    a_("ldr r3, [r2], #4");
    a_("ldr r4, [r2], #4");
  }
  if (!is_linear()) a_("asrs r5, r4", is_aligned() || any_shift ? 8 : 16);
}

// An aligned shift is to the left by 2 to 8 where it matters here, so 8 surplus bits turn it round.
void DspOutputs::AllowFor(int64_t surplus_bits) {
  if (is_linear() && surplus_bits > 0)
    a_(plan_.arithmetic.shared_rescale ? "lsls r5, r4" : "lsls r4, r4", surplus_bits);
  if (is_aligned() && surplus_bits > 0)
    a_(surplus_bits == 8 ? "rsb r4, r4" : "subs r4", surplus_bits);
}

// Each stage runs over all sums, so that no instruction waits for the one before it.
void DspOutputs::Rescale(const Registers& sums, int64_t surplus_bits) {
  const auto each = [&](std::string_view mnemonic, const auto&... operands) {
    for (const Register& sum : sums) a_(mnemonic, sum, sum, operands...);
  };
  if (is_linear())
    return each("smmla", "r3", surplus_bits > 0 && plan_.arithmetic.shared_rescale ? "r5" : "r4");
  if (is_aligned()) {
    each(surplus_bits == 8 ? "asr" : "lsl", "r4");
    return each("smmla", "r3", "r5");
  }
  if (surplus_bits > 0) each("asr", surplus_bits);
  if (plan_.layer.raw) return;
  const Rounding rounding = plan_.arithmetic.rounding;
  const bool any_shift = rounding == Rounding::kAnyShift;
  if (any_shift) each("lsl", "r5");
  // r3 is twice the multiplier less 2^32, which adding the sum makes up for.
  for (const Register& sum : sums)
    plan_.layer.wide ? a_("smmul", sum, sum, "r3") : a_("smmlar", sum, sum, "r3", sum);
  if (any_shift) {
    a_("tst r4, #255");
    a_("beq 4f");
  }
  if (rounding != Rounding::kPositive && !plan_.layer.wide) {
    for (const Register& sum : sums) a_("add", sum, sum, sum, "asr #31");
  }
  for (const Register& sum : sums) {
    a_("asrs", sum, sum, "r4");
    a_("adc", sum, sum, any_shift ? "#0" : "r5");
  }
  if (!any_shift) return;
  a_("4:");
  each("add", "r4, asr #16");
}

void DspOutputs::Requantize(const Registers& sums, int64_t surplus_bits) {
  Rescale(sums, surplus_bits);
  if (plan_.layer.raw) return;
  const bool is_signed = plan_.lowest_output() < 0;
  const int64_t bits = 8 * plan_.out_bytes() - (!is_signed && IsSigned(plan_.layer.output));
  const int64_t right = is_linear()    ? plan_.arithmetic.linear_shift + surplus_bits
                        : is_aligned() ? plan_.arithmetic.point - 1
                                       : 0;
  const std::string shift = right > 0 ? Substitute(", asr #$0", right) : "";
  for (const Register& sum : sums) a_(is_signed ? "ssat" : "usat", sum, bits, sum + shift);
}

void DspOutputs::Store(const Register& sum, int64_t offset, Cursor& out) {
  const int64_t size = plan_.out_bytes();
  a_(size == 1 ? "strb" : size == 2 ? "strh" : "str", sum, out.At(offset));
  if (size < 8) return;
  a_("asr", sum, sum, 31);
  a_("str", sum, out.At(offset + 4));
}

}  // namespace ingot::mcu
