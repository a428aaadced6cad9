#pragma once

#include <vector>

#include "codegen/loops/c_writer.h"
#include "codegen/package/compiled.h"
#include "codegen/package/weights.h"

// NAME_self_test, for bringing a board up. Its input comes from a formula, so only the expected
// output takes flash.
namespace ingot {

// What the interpreter gives for that input, from the model's first state.
std::vector<Constant> SelfTestAnswers(const Model& model);

void WriteSelfTest(CWriter& c, const CompiledProgram& compiled, const WeightLayout& weights);

}  // namespace ingot
