#pragma once

#include "codegen/loops/c_writer.h"
#include "codegen/package/compiled.h"

namespace ingot {

bool HasVaryingPorts(const Model& model);

// NAME_set_input_shape, NAME_input_shape and NAME_output_shape, if the model has a use for them.
void WriteShapeFunctions(CWriter& c, const CompiledProgram& compiled);

}  // namespace ingot
