#include "tests/cases/onnx_backend.h"

#include <fmt/ranges.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <map>
#include <set>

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

using Inputs = std::map<std::string, Tensor>;

Model ImportBindingShapes(const Bytes& file, const Inputs& inputs, ImportOptions& options) {
  for (const auto& [name, tensor] : inputs) options.input_shapes.emplace(name, tensor.shape());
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

class BackendTest {
 public:
  explicit BackendTest(const Path& folder) : data_(folder / "test_data_set_0") {
    proto_.ParseFromString(ReadFile(folder / "model.onnx"));
    const onnx::GraphProto& graph = proto_.graph();
    in_scope_ = IsInScope(folder.filename(), graph);
    if (!in_scope_) return;
    for (const auto& input : graph.input()) {
      const auto names_it = [&](const auto& tensor) { return tensor.name() == input.name(); };
      if (std::any_of(graph.initializer().begin(), graph.initializer().end(), names_it)) continue;
      const Path file = data_ / fmt::format("input_{}.pb", inputs_.size());
      inputs_.emplace(input.name(), ReadTensorProto(file));
    }
  }

  BackendOutcome Interpret(ImportOptions& options) const {
    if (!in_scope_) return {Kind::kOutOfScope};
    try {
      const Model model = ImportBindingShapes(Bytes(proto_.SerializeAsString()), inputs_, options);
      return CompareOutputs(PresentOutputs(model, Evaluate(model.graph, Arguments(model))), data_);
    } catch (const Error& error) {
      const std::string& kind = error.diagnostic().code;
      // Among sizes that vary, a refusal may also come from a check, or ask for a bound.
      const bool refused = kind == code::kUnsupportedOperator || kind == code::kDynamicShape ||
                           !options.least_shapes.empty();
      return {refused ? Kind::kRefused : Kind::kWrong, Render(error.diagnostic(), "")};
    }
  }

  std::vector<BackendOutcome> InterpretWithinRanges() {
    ImportOptions fixed;
    if (Interpret(fixed).kind != Kind::kPassed || inputs_.empty()) return {};
    ForgetShapes();
    using Axes = std::set<std::pair<std::string, int>>;
    std::map<int64_t, Axes> by_size;
    std::set<Axes> choices;
    for (const auto& [name, tensor] : inputs_) {
      for (int axis = 0; axis < tensor.type().rank() && !fixed.bindings.contains(name); ++axis) {
        by_size[tensor.shape()[axis]].emplace(name, axis);
        if (name == proto_.graph().input(0).name()) choices.insert({{name, axis}});
      }
    }
    for (const auto& [size, axes] : by_size) choices.insert(axes);
    std::vector<BackendOutcome> outcomes;
    for (const Axes& axes : choices) {
      ImportOptions options = fixed;
      for (const auto& [name, axis] : axes) {
        options.least_shapes.emplace(name, inputs_.at(name).shape()).first->second[axis] /= 2;
        options.input_shapes[name][axis] += 3;
      }
      outcomes.push_back(Interpret(options));
      outcomes.back().detail += fmt::format(" where these vary: {}", axes);
    }
    return outcomes;
  }

 private:
  void ForgetShapes() {
    onnx::GraphProto& graph = *proto_.mutable_graph();
    graph.clear_value_info();
    for (auto* ports : {graph.mutable_input(), graph.mutable_output()}) {
      for (auto& port : *ports) port.mutable_type()->mutable_tensor_type()->clear_shape();
    }
  }

  std::vector<Tensor> Arguments(const Model& model) const {
    std::vector<Tensor> arguments, states;
    for (const auto& state : model.states) states.push_back(state.Load());
    for (const Port& port : model.inputs) {
      const Tensor& given = inputs_.at(port.name);
      const TensorType& type = model.graph.type(model.graph.inputs[arguments.size()]);
      std::string bytes(given.bytes().view());
      bytes.resize(type.bytes(), type.dtype == DType::kBool ? 1 : 0x55);
      arguments.emplace_back(type, Bytes(std::move(bytes)));
      if (!port.least_shape) continue;
      Tensor& shape = states[port.shape_state];
      shape = Tensor::FromInts(shape.type(), given.shape());
    }
    arguments.insert(arguments.end(), states.begin(), states.end());
    return arguments;
  }

  Path data_;
  onnx::ModelProto proto_;
  bool in_scope_ = false;
  Inputs inputs_;
};

}  // namespace

BackendOutcome InterpretBackendTest(const Path& folder) {
  ImportOptions options;
  return BackendTest(folder).Interpret(options);
}

std::vector<BackendOutcome> InterpretWithinRanges(const Path& folder) {
  return BackendTest(folder).InterpretWithinRanges();
}

}  // namespace ingot::test
