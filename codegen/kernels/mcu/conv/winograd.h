#pragma once

#include <array>

#include "codegen/kernels/mcu/conv/routines.h"

// Winograd's F(2x2, 3x3) in integers: 16 products for a block of two by two outputs, in place
// of 36.
//
// Filters are transformed ahead, and doubled on each axis to keep them whole, so they take 32 bytes
// in place of 9 and every sum is exactly four times the layer's. A strip of a few blocks is
// gathered and transformed into scratch. There each of the 16 *points* has its pairs of input
// channels, each with a word for every block, and then room for two channels' sums. A tile does two
// channels at a time: at each point a product over the input channels, and then the transform back.
namespace ingot::mcu {

constexpr int kWinogradPoints = 16;
constexpr int64_t kWinogradScale = 4;

ConvPlan PlanWinograd(ConvPlan outline, int64_t blocks);
inline int64_t PointBytes(const ConvPlan& plan) { return plan.work_bytes / kWinogradPoints; }

std::array<int32_t, kWinogradPoints> TransformedFilter(const std::array<int32_t, 9>& filter);

// (work, panel).
Routine WinogradTransform(const ConvPlan& plan);
// A tile routine for exactly one strip, whose input is `work`.
Routine WinogradTile(const ConvPlan& plan);
// Of the two.
double WinogradStripCycles(const ConvPlan& plan, const Target& target);

InputUse WinogradInputUse(const ConvPlan& plan);

}  // namespace ingot::mcu
