#pragma once

#include "codegen/kernels/mcu/conv/routines.h"

// What the tiles for the DSP extension share.
namespace ingot::mcu {

// Sums a channelwise record into `sums`, one for each pixel or channel.
void AccumulateDspTerms(const ConvPlan& plan, const Tile& tile, const Registers& sums,
                        const Registers& temps, Assembly& a);

// Turns sums into outputs. r2 walks the record; r3 is the multiplier, r4 the shift and r5 the
// addend.
class DspOutputs {
 public:
  DspOutputs(const ConvPlan& plan, Assembly& a) : plan_(plan), a_(a) {}

  bool spares_r5() const {
    return is_linear() && (!plan_.arithmetic.shared_rescale || !plan_.arithmetic.paired);
  }

  // Once, with r2 at the group's header.
  void SetUp();
  void LoadRescale(int64_t channel);
  // Then, once, for sums that come shifted left by `surplus_bits`: 2 or 8.
  void AllowFor(int64_t surplus_bits);
  void Requantize(const Registers& sums, int64_t surplus_bits);
  void Store(const Register& sum, int64_t offset, Cursor& out);

 private:
  void Rescale(const Registers& sums, int64_t surplus_bits);
  bool is_linear() const { return plan_.arithmetic.linear_shift > 0; }
  bool is_aligned() const {
    return plan_.arithmetic.rounding == Rounding::kAligned && !is_linear();
  }

  const ConvPlan& plan_;
  Assembly& a_;
};

// The assembly of winograd.h's two routines.
Assembly DspWinogradTransform(const ConvPlan& plan);
Assembly DspWinogradTile(const ConvPlan& plan);

}  // namespace ingot::mcu
