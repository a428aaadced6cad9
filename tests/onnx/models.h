#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "passes/import/import.h"
#include "tests/onnx_writer/onnx_writer.h"

// What the tests of the ONNX importer share.
namespace ingot::test {

using testing::ElementsAre;

Model ImportText(const OnnxWriter& writer, const ImportOptions& options = {},
                 const ImportHooks& hooks = {});

// Every error and note that importing `file` gives, as a user would read them.
std::vector<std::string> MessagesOf(const std::string& file, const ImportOptions& options = {},
                                    const ImportHooks& hooks = {});

// Interprets `model` on inputs given as numbers, and gives its outputs as numbers.
using Numbers = std::vector<double>;
std::vector<Numbers> RunOn(const Model& model, const std::vector<Numbers>& inputs);

inline Tensor FloatTensor(Shape shape, const Numbers& values) {
  return Tensor::FromDoubles({DType::kF32, std::move(shape)}, values);
}

// How many nodes of the graph itself are an `Operation`.
template <typename Operation>
int CountOf(const Graph& graph) {
  int count = 0;
  for (const Node& node : graph.nodes) count += node.as<Operation>() != nullptr;
  return count;
}

// Matches a message that has all of `parts`.
template <typename... Parts>
auto Says(Parts... parts) {
  return testing::AllOf(testing::HasSubstr(parts)...);
}

}  // namespace ingot::test
