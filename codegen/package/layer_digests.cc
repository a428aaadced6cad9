#include "codegen/package/layer_digests.h"

#include "support/model_port.h"

namespace ingot {

void AddDigestOutput(CompiledProgram& compiled) {
  Model& model = compiled.model;
  model.graph.outputs.insert(model.graph.outputs.begin() + std::ssize(model.outputs),
                             static_cast<ValueId>(model.graph.values.size()));
  model.graph.values.push_back({{DType::kI32, {std::ssize(compiled.layers), 2}}});
  model.outputs.push_back({kLayerDigestsOutput});
}

void PlaceDigests(CompiledProgram& compiled) {
  const TensorType& type = compiled.OutputType(compiled.model.outputs.size() - 1);
  compiled.program.outputs.push_back(
      {compiled.program.AddBuffer({.type = type, .offset = compiled.arena.bytes})});
  compiled.arena.bytes += RoundUp(type.bytes(), compiled.target.alignment());
}

void WriteLayerDigest(CWriter& c, const CompiledProgram& compiled, int32_t layer,
                      std::string_view digests, std::string_view result, std::string_view row) {
  const Graph& group = compiled.program.groups[layer];
  const TensorType& type = group.type(group.outputs[0]);
  // Other floats may differ in their last bits too, and are left out.
  if (IsFloat(type.dtype) && type.dtype != DType::kF32) return;
  const bool floats = type.dtype == DType::kF32;
  const int64_t count = floats ? type.elements() : type.bytes();
  const std::string range =
      row.empty() ? Substitute("0, $0", count)
                  : Substitute("$row * $each, ($row + 1) * $each", "row"_a = row,
                               "each"_a = count / compiled.layers[layer].kernel->code.rows);
  c.Line("ingot_digest_$kind($digests + $offset, $result, $range);",
         "kind"_a = floats ? "floats" : "bytes", "digests"_a = digests, "offset"_a = 8 * layer,
         "result"_a = result, "range"_a = range);
}

}  // namespace ingot
