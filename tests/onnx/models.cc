#include "tests/onnx/models.h"

#include "passes/ir/interpret/evaluate.h"

namespace ingot::test {

Model ImportText(const OnnxWriter& writer, const ImportOptions& options, const ImportHooks& hooks) {
  std::vector<Diagnostic> notes;
  return Import(Bytes(writer.Serialize()), options, notes, hooks);
}

std::vector<std::string> MessagesOf(const std::string& file, const ImportOptions& options,
                                    const ImportHooks& hooks) {
  std::vector<Diagnostic> diagnostics;
  try {
    Import(Bytes(file), options, diagnostics, hooks);
  } catch (const Error& error) {
    diagnostics = error.diagnostics();
  }
  std::vector<std::string> messages;
  for (const Diagnostic& diagnostic : diagnostics) messages.push_back(Render(diagnostic, ""));
  return messages;
}

std::vector<Numbers> RunOn(const Model& model, const std::vector<Numbers>& inputs) {
  std::vector<Tensor> tensors;
  for (const Numbers& input : inputs) {
    tensors.push_back(
        Tensor::FromDoubles(model.graph.type(model.graph.inputs.at(tensors.size())), input));
  }
  std::vector<Numbers> outputs;
  for (const Tensor& output : Evaluate(model.graph, tensors)) outputs.push_back(output.ToDoubles());
  return outputs;
}

}  // namespace ingot::test
