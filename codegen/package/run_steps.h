#pragma once

#include "codegen/loops/c_writer.h"
#include "codegen/package/compiled.h"
#include "codegen/package/weights.h"

namespace ingot {

// Writes a program's steps as C functions, the last of which is
//   static int32_t run_steps(uint8_t* arena, const void* const* inputs, void* const* outputs)
// They expect the macro WEIGHTS to give the weights' first byte.
void WriteRunSteps(CWriter& c, const CompiledProgram& compiled, const WeightLayout& weights);

}  // namespace ingot
