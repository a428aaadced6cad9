#include "tests/cases/onnx_backend.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <map>

#include "passes/import/import.h"
#include "passes/ir/interpret/evaluate.h"
#include "support/tensor_file.h"
#include "tests/cases/cases.h"

namespace ingot::test {
namespace {

using Kind = BackendOutcome::Kind;

const std::map<int, DType> kPlainTypes = {{1, DType::kF32},  {2, DType::kU8},   {3, DType::kI8},
                                          {4, DType::kU16},  {5, DType::kI16},  {6, DType::kI32},
                                          {7, DType::kI64},  {9, DType::kBool}, {10, DType::kF16},
                                          {11, DType::kF64}, {12, DType::kU32}, {13, DType::kU64}};

bool IsInScope(const std::string& name, const onnx::GraphProto& graph) {
  const auto plain = [](const auto& value) {
    return kPlainTypes.contains(value.type().tensor_type().elem_type());
  };
  const bool random =
      name.starts_with("test_bernoulli") ||
      (name.starts_with("test_training_dropout") && name.find("zero_ratio") == std::string::npos);
  return !random && std::all_of(graph.input().begin(), graph.input().end(), plain) &&
         std::all_of(graph.output().begin(), graph.output().end(), plain);
}

Tensor ReadTensorProto(const Path& path) {
  onnx::TensorProto proto;
  proto.ParseFromString(ReadFile(path));
  const TensorType type{kPlainTypes.at(proto.data_type()),
                        {proto.dims().begin(), proto.dims().end()}};
  if (proto.has_raw_data()) return {type, Bytes(proto.raw_data())};
  if (type.dtype == DType::kF32)
    return Tensor::FromDoubles(type, {proto.float_data().begin(), proto.float_data().end()});
  if (type.dtype == DType::kI64)
    return Tensor::FromInts(type, {proto.int64_data().begin(), proto.int64_data().end()});
  const DType stored = type.dtype == DType::kF16 ? DType::kU16 : type.dtype;
  return {type, Tensor::FromInts({stored, type.shape},
                                 {proto.int32_data().begin(), proto.int32_data().end()})
                    .bytes()};
}

Model ImportBindingShapes(const Bytes& file, const std::map<std::string, Tensor>& inputs) {
  ImportOptions options;
  for (const auto& [name, tensor] : inputs) options.input_shapes[name] = tensor.shape();
  while (true) {
    try {
      std::vector<Diagnostic> notes;
      return Import(file, options, notes);
    } catch (const Error& error) {
      const size_t bound = options.bindings.size();
      for (const Diagnostic& problem : error.diagnostics()) {
        if (problem.code != code::kNeedsConstant) continue;
        options.bindings[problem.input] = Bytes(FormatNpy(inputs.at(problem.input)));
      }
      if (options.bindings.size() == bound) throw;
    }
  }
}

// The outputs among a graph's `results`, each at the shape that the run gave it.
std::vector<Tensor> PresentOutputs(const Model& model, const std::vector<Tensor>& results) {
  std::vector<Tensor> outputs(results.begin(), results.begin() + std::ssize(model.outputs));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!model.outputs[i].least_shape) continue;
    const TensorType type{outputs[i].dtype(),
                          results[outputs.size() + model.outputs[i].shape_state].ToInts()};
    outputs[i] = {type, Bytes(std::string(outputs[i].bytes().view().substr(0, type.bytes())))};
  }
  return outputs;
}

BackendOutcome CompareOutputs(const std::vector<Tensor>& outputs, const Path& data) {
  const bool halves = std::any_of(outputs.begin(), outputs.end(),
                                  [](const Tensor& t) { return t.dtype() == DType::kF16; });
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor want = ReadTensorProto(data / fmt::format("output_{}.pb", i));
    const double atol = halves ? 2e-3 : 1e-5, rtol = halves ? 1e-2 : 1e-3,
                 slack = IsFloat(want.dtype()) ? 1 : 0;
    const std::string difference = TensorDifference(outputs[i], want, atol * slack, rtol * slack);
    if (!difference.empty()) return {Kind::kWrong, fmt::format("output {} {}", i, difference)};
  }
  return {Kind::kPassed};
}

}  // namespace

BackendOutcome InterpretBackendTest(const Path& folder) {
  const Bytes file = MapFile(folder / "model.onnx");
  onnx::ModelProto proto;
  proto.ParseFromArray(file.data(), static_cast<int>(file.size()));
  const onnx::GraphProto& graph = proto.graph();
  if (!IsInScope(folder.filename(), graph)) return {Kind::kOutOfScope};

  const Path data = folder / "test_data_set_0";
  std::map<std::string, Tensor> inputs;
  for (const auto& input : graph.input()) {
    const auto names_it = [&](const auto& tensor) { return tensor.name() == input.name(); };
    if (std::any_of(graph.initializer().begin(), graph.initializer().end(), names_it)) continue;
    inputs.emplace(input.name(), ReadTensorProto(data / fmt::format("input_{}.pb", inputs.size())));
  }
  try {
    const Model model = ImportBindingShapes(file, inputs);
    std::vector<Tensor> arguments;
    for (const Port& port : model.inputs) arguments.push_back(inputs.at(port.name));
    for (const auto& state : model.states) arguments.push_back(state.Load());
    return CompareOutputs(PresentOutputs(model, Evaluate(model.graph, arguments)), data);
  } catch (const Error& error) {
    const std::string& kind = error.diagnostic().code;
    const bool refused = kind == code::kUnsupportedOperator || kind == code::kDynamicShape;
    return {refused ? Kind::kRefused : Kind::kWrong, Render(error.diagnostic(), "")};
  }
}

}  // namespace ingot::test
