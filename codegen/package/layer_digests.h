#pragma once

#include "codegen/loops/c_writer.h"
#include "codegen/package/compiled.h"

// With --layer-digests, a run sums up each layer's result in two words, and gives those as one more
// output. So any device that can run a model can tell where it went wrong, in 8 bytes a layer.
namespace ingot {

// Adds the output to a model that is lowered; and its buffer to the end of each plan.
void AddDigestOutput(CompiledProgram& compiled);
void PlaceDigests(CompiledProgram& compiled);

// `digests` and `result` are addresses. `row` is empty for the whole result.
void WriteLayerDigest(CWriter& c, const CompiledProgram& compiled, int32_t layer,
                      std::string_view digests, std::string_view result, std::string_view row = "");

}  // namespace ingot
