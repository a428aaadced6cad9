#pragma once

#include <string>

#include "codegen/kernels/vector/convolution.h"
#include "codegen/kernels/vector/tile_shape.h"

// What winograd.cc decides and packs before it writes any C. `size` counts the outputs along the
// side of a patch.
namespace ingot::simd {

// The size that is estimated to be fastest: 2, 4, or 0 for no Winograd.
int64_t ChoosePatch(const Convolution& conv, const Simd& simd);

// The products of one position of all patches.
TileProblem PatchProblem(const Convolution& conv, const Simd& simd, int64_t size);

// Whether integer transforms give the exact sums. They scale them, and 32 bits must hold that.
bool TransformsExactly(const Convolution& conv, int64_t size);

// Packs transformed weights as [panel][position][step][channel], and gives their argument.
std::string PackTransformed(const Convolution& conv, const Simd& simd, int64_t size, int64_t panel,
                            Arguments& arguments);

}  // namespace ingot::simd
