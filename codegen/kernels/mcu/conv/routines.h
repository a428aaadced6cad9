#pragma once

#include <functional>

#include "codegen/kernels/mcu/conv/instruction_set.h"

// The routines that runtime/mcu_conv.c calls.
namespace ingot::mcu {

// (panel, input, count): gathers one kernel row of `count` columns.
Routine GatherRoutine(const ConvPlan& plan);
RoutineCost GatherCost(const ConvPlan& plan, const Target& target);

// A tile in C, for any layout of weights. If there is `assembly`, this is its twin.
Routine TileInC(const ConvPlan& plan, const Tile& tile, Assembly assembly = {});
// Its loops. `record` computes the tile of channels from `channel` on.
Routine TileLoopsInC(const ConvPlan& plan, const Tile& tile,
                     const std::function<void(CWriter&)>& record,
                     const std::function<void(CWriter&)>& begin_pixels = {});
// Loads a channel's rescale from the given words of the record's rescales. Stores to the output may
// alias those, so a compiler would load them again for each.
void DeclareRescale(const ConvPlan& plan, std::string_view multiplier_slot,
                    std::string_view shift_slot, CWriter& c);
// The output for `sum`, by that rescale.
std::string OutputInC(const ConvPlan& plan, const std::string& sum);
double OutputCyclesInC(const ConvPlan& plan, const Target& target);

// The loops that every Thumb-2 tile has, over pixels and over channels, and its stack frame.
class TileFrame {
 public:
  struct Roles {
    Register x, w, out, temp;
    // Holds the address of the last tile of channels. If there is none to spare, that lives on the
    // stack, and so does `out` except within `finish`.
    Register last;
    Cursor::Reach reach = Cursor::kScalarReach;
    bool saves_vectors = false;
  };
  struct Parts {
    // Runs once, with `w` at the group's header.
    std::function<void()> set_up;
    // Runs for each tile of pixels, with `x` at the first. May use `temp`.
    std::function<void()> begin_pixels;
    // Sums an offset record into the stack, and steps `w` over it.
    std::function<void()> sum_offsets;
    // Sums one record's products, and steps `w` to its rescales and `x` to the next channels.
    std::function<void()> accumulate;
    // Stores the outputs, and steps `w` to the next record.
    std::function<void(Cursor& out)> finish;
  };

  // Words of the frame for the parts' own use. Pixel p's offset is at kOffsets + 4 * p. With row
  // pointers, that word holds the distance from the first row to row p instead.
  static constexpr int kMultiplier = 20, kShift = 24, kLoopEnd = 28, kPadding = 28, kOffsets = 32;
  static std::string Slot(int64_t offset) { return Mem("sp", offset); }

  static void Write(const ConvPlan& plan, int64_t tile_pixels, const Roles& roles,
                    const Parts& parts, Assembly& a);
};

// How `steps` equal steps become code: `head` of them in line, then a loop.
struct Unrolling {
  int64_t head = 0, passes = 0, pass_steps = 0;
};
// The fewest passes that take at most `most_steps` steps of code, with `fewest_head` in the head.
Unrolling Unroll(int64_t steps, int64_t fewest_head, int64_t most_steps);

}  // namespace ingot::mcu
