#pragma once

#include "codegen/loops/c_writer.h"
#include "codegen/package/compiled.h"

// The start of the arena, where the generated functions keep what they must remember, since they
// have no globals: the pool of threads, and then a slot for each thing that the options call for.
namespace ingot {

int64_t HeadBytes(const CompiledProgram& compiled);

// Defines a macro for each slot, for use wherever `arena` is in scope.
void DefineHead(CWriter& c, const CompiledProgram& compiled);

}  // namespace ingot
