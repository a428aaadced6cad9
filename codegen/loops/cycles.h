#pragma once

#include <cstdint>

#include "codegen/target/target.h"
#include "passes/ir/graph.h"

// Estimates of the cycles of code that a C compiler has yet to make. For microcontrollers only.
namespace ingot {

// What a piece of C does, in the instructions of a core that has one for each.
struct Operations {
  double alu = 0, multiply_adds = 0, long_multiplies = 0, divides = 0;
  double loads = 0, stores = 0;
  double jumps = 0;  // Branches that are taken.
  double floats = 0, float_multiply_adds = 0, float_divides = 0;
};

// Where the core lacks an instruction, such as any for floats, a library routine is counted.
double CyclesOf(const Operations& operations, const Target& target);

// The board's wait states for reading `bytes` of flash `passes` times in order.
double ConstantStalls(double bytes, double passes, const Target& target);
// The same for a loop of `bytes` of code.
double CodeStalls(double bytes, double passes, const Target& target);

// How a tuned kernel does a group's convolution, product or pool.
struct TunedAnchor {
  double step_cycles = 0;  // For each product or tap, with its loads.
  double weight_uses = 1;  // For each time that a weight is loaded.
};

// The cycles of any group as plain loops, but for its anchor if that is tuned.
double CyclesOfLoops(const Graph& group, const Target& target, TunedAnchor anchor = {});

}  // namespace ingot
