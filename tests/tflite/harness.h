#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "passes/import/import.h"
#include "passes/ir/interpret/evaluate.h"
#include "tests/tflite_writer/writer.h"

namespace ingot::test {

inline Model Imported(const std::string& file, const ImportOptions& options = {}) {
  std::vector<Diagnostic> notes;
  return Import(Bytes(file), options, notes);
}

// The errors that importing `file` gives.
inline std::vector<Diagnostic> Problems(const std::string& file,
                                        const ImportOptions& options = {}) {
  try {
    Imported(file, options);
  } catch (const Error& error) {
    return error.diagnostics();
  }
  return {};
}

MATCHER_P2(Says, code, text, "") {
  const std::string rendered = Render(arg, "");
  *result_listener << rendered;
  return arg.code == code && rendered.find(text) != std::string::npos;
}

// The first output of one run, on inputs of the model's own types.
inline std::vector<double> RunOnce(const Model& model,
                                   const std::vector<std::vector<double>>& inputs) {
  std::vector<Tensor> tensors;
  for (const std::vector<double>& values : inputs) {
    tensors.push_back(
        Tensor::FromDoubles(model.graph.type(model.graph.inputs[tensors.size()]), values));
  }
  return Interpreter(model).Run(tensors).at(0).ToDoubles();
}

template <typename T>
std::vector<T> OpsOf(const Graph& graph) {
  std::vector<T> ops;
  for (const Node& node : graph.nodes) {
    if (node.as<T>()) ops.push_back(*node.as<T>());
  }
  return ops;
}

inline TfliteTensor Floats(Shape shape, std::string name = "") {
  return {std::move(name), {DType::kF32, std::move(shape)}};
}
inline TfliteTensor Int32s(Shape shape) { return {"", {DType::kI32, std::move(shape)}}; }

}  // namespace ingot::test
