#pragma once

#include "codegen/kernels/vector/tile.h"

// The multiplications inside a tile's loops, for each arithmetic and instruction set.
namespace ingot::simd {

// Steps whose words follow each other in a row.
struct StepRun {
  size_t level;     // The input is at the variable a<level>, and the weights are at `w`,
  int64_t input;    // plus these many elements
  int64_t weights;  // and these.
  int64_t first, count;
};

int64_t MostStepsAtOnce(const Tile& tile, const Simd& simd);
void WriteSteps(CWriter& c, const Tile& tile, const Simd& simd, const StepRun& run);

// One more step of byte pairs for one of the tile's vectors, with the register `weights`.
void WriteLoneStep(CWriter& c, const Tile& tile, const Simd& simd, int64_t vector,
                   std::string_view input, std::string_view weights);

}  // namespace ingot::simd
