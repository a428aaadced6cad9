#include "passes/import/tflite/importer.h"

#include <algorithm>

#include "passes/import/tflite/metadata.h"
#include "passes/import/tflite/operator.h"
#include "passes/ir/infer.h"
#include "passes/ir/random.h"
#include "support/spelling.h"

namespace ingot {
namespace tflite {
namespace {

// Weights stay as narrow as the file has them. Later passes, which know the target, may widen them.
constexpr FoldPolicy kKeepNarrow{.growth = 1};

using InitialValues = std::map<std::string, Constant>;

Port PortOf(const TensorInfo& tensor) {
  if (tensor.Is(Encoding::kComplex64) || tensor.packed_bits() > 0 || tensor.blocks) {
    throw Error({.code = code::kUnsupportedOperator,
                 .message = fmt::format("'{}' is complex, narrower than a byte or quantised in "
                                        "blocks, which a model's inputs and outputs cannot be",
                                        tensor.name),
                 .hint = "cast it, or take its real and imaginary parts, inside the model"});
  }
  if (tensor.scales.size() != 1 || !IsInteger(tensor.dtype())) return {tensor.name};
  return {tensor.name, Port::Quantization{AffineOf(tensor).scale, tensor.zero_points[0]}};
}

std::string NameIn(const std::multimap<int32_t, std::string>& names, int32_t tensor) {
  const auto found = names.lower_bound(tensor);
  return found != names.end() && found->first == tensor ? found->second : "";
}

// Without signatures, the first subgraph is the model.
Signature ChooseSignature(const std::vector<Signature>& signatures, ImportContext& context) {
  const std::string& named = context.options().signature;
  if (named.empty() && signatures.size() <= 1)
    return signatures.empty() ? Signature() : signatures[0];
  std::vector<std::string> keys;
  for (const Signature& signature : signatures) keys.push_back(signature.key);
  const std::string all =
      keys.empty() ? "no signatures" : fmt::format("the signatures '{}'", fmt::join(keys, "', '"));
  const auto found = std::find(keys.begin(), keys.end(), named.empty() ? "serving_default" : named);
  if (found == keys.end()) {
    throw Error(
        {.code = code::kInvalidOption,
         .message = named.empty()
                        ? "the model has " + all
                        : fmt::format("--signature names '{}', but the model has {}", named, all),
         .hint = keys.empty() ? "leave --signature out" : "choose one with --signature KEY"});
  }
  if (named.empty()) {
    context.Report({.severity = Severity::kNote,
                    .code = "default-signature",
                    .message = fmt::format("the model has {}; compiling '{}'", all, *found),
                    .hint = "choose another with --signature KEY"});
  }
  return signatures[found - keys.begin()];
}

DeclaredInput Declared(const TensorInfo& tensor) {
  DeclaredInput input{.port = PortOf(tensor), .dtype = tensor.dtype(), .shape = tensor.signature};
  for (int axis = 0; axis < tensor.shape.size(); ++axis) {
    // The converter writes 1 for a size that it does not know. That is a fair batch size only.
    if (axis == 0 || tensor.shape[axis] > 1) {
      input.defaults[axis] = std::max<int64_t>(tensor.shape[axis], 1);
    }
  }
  return input;
}

Constant ZeroState(const TensorInfo& tensor) {
  const bool quantized = !tensor.scales.empty() && IsInteger(tensor.dtype());
  const TensorType type{HeldType(tensor), tensor.shape};
  CheckType(type);
  const int64_t zero = quantized ? AffineOf(tensor).zero_point : 0;
  return Constant::Deferred(
      type, [=] { return Tensor::FromInts(type, std::vector(type.elements(), zero)); }, 0);
}

void DeclareOwnStates(const Subgraph& graph, int64_t index, InitialValues& states) {
  for (const OperatorInfo& op : graph.operators) {
    if (op.inputs.empty() || op.inputs[0] < 0 || op.outputs.empty()) continue;
    const TensorInfo& input = graph.tensors[op.inputs[0]];
    std::vector<TensorType> types;
    if (op.name == "SVDF") types = {{DType::kI32, {}}};  // The head of its rings.
    if (op.name.starts_with("Signal") && !input.shape.empty()) types = SignalStateTypes(op, input);
    for (size_t i = 0; i < types.size(); ++i) {
      CheckType(types[i]);
      const auto zeros = [type = types[i]] { return Tensor::Zeros(type); };
      states.emplace(OwnStateName(index, op, i), Constant::Deferred(types[i], zeros, 0));
    }
  }
}

// Every variable of the model, with the zeros that it holds unless an initialiser says otherwise.
// Also names those that are `resources`, which unlike a layer's state have no value of their own.
InitialValues DeclaredVariables(const std::vector<Subgraph>& subgraphs,
                                std::set<std::string>& resources) {
  InitialValues variables = {{kSeedVariable, InitialSeed()}};
  for (size_t index = 0; index < subgraphs.size(); ++index) {
    const Subgraph& graph = subgraphs[index];
    std::map<int32_t, std::string> handles;
    for (const OperatorInfo& op : graph.operators) {
      const bool reads = op.name == "READ_VARIABLE" && op.outputs.size() == 1;
      const bool assigns = op.name == "ASSIGN_VARIABLE" && op.inputs.size() == 2;
      if (op.name == "VAR_HANDLE" && op.outputs.size() == 1) {
        handles[op.outputs[0]] = ResourceName(op);
      } else if ((reads || assigns) && !op.inputs.empty() && handles.contains(op.inputs[0])) {
        const int32_t contents = reads ? op.outputs[0] : op.inputs[1];
        if (contents < 0) continue;
        resources.insert(handles[op.inputs[0]]);
        variables.emplace(handles[op.inputs[0]], ZeroState(graph.tensors[contents]));
      }
    }
    DeclareOwnStates(graph, static_cast<int64_t>(index), variables);
    for (int32_t tensor = 0; tensor < graph.tensors.size(); ++tensor) {
      if (!graph.tensors[tensor].is_variable) continue;
      variables.emplace(StateName(index, tensor), ZeroState(graph.tensors[tensor]));
    }
  }
  return variables;
}

// Runs the subgraphs of CALL_ONCE now, so that `init` only copies their results.
// Takes the variables that they assign out of `unassigned`.
InitialValues Initialized(const std::vector<Subgraph>& subgraphs, const Subgraph& entry,
                          ImportContext& context, std::set<std::string>& unassigned) {
  InitialValues initial = DeclaredVariables(subgraphs, unassigned);
  Builder b;
  Variables variables;
  for (const auto& [name, zeros] : initial) variables[name] = b.Const(zeros);
  const Variables before = variables;
  for (const OperatorInfo& op : entry.operators) {
    if (op.name != "CALL_ONCE") continue;
    Scope(subgraphs, op.options.Scalar<int32_t>(0), context, b, variables).Run({});
  }
  for (const auto& [name, value] : variables) {
    if (!value.constant()) {
      Fail(code::kUnsupportedOperator, "CALL_ONCE gives variable '{}' no constant value", name);
    }
    if (value != before.at(name)) unassigned.erase(name);
    if (name != kSeedVariable) initial.insert_or_assign(name, *value.constant());
  }
  return initial;
}

std::vector<int32_t> WantedTensors(const Subgraph& graph, const Signature& signature,
                                   const std::vector<std::string>& cut_at) {
  if (cut_at.empty()) return graph.outputs;
  std::vector<std::string> names;
  for (const TensorInfo& tensor : graph.tensors) names.push_back(tensor.name);
  std::vector<int32_t> wanted;
  std::vector<Diagnostic> unknown;
  for (const std::string& name : cut_at) {
    wanted.push_back(std::find(names.begin(), names.end(), name) - names.begin());
    for (const auto* aliases : {&signature.outputs, &signature.inputs}) {
      for (const auto& [tensor, alias] : *aliases) {
        if (alias == name && wanted.back() == names.size()) wanted.back() = tensor;
      }
    }
    if (wanted.back() < names.size()) continue;
    unknown.push_back(
        {.code = code::kInvalidOption,
         .message = fmt::format("--cut-at names '{}', which is not a tensor of the model", name),
         .hint = SuggestName(name, names)});
  }
  if (!unknown.empty()) throw Error(std::move(unknown));
  return wanted;
}

// The converter can leave weights in variables and drop their values. `names` are the states'.
void RefuseEmptyVariables(const Model& model, const std::vector<std::string>& names,
                          const std::set<std::string>& unassigned, ImportContext& context) {
  const auto readers = model.graph.Consumers();
  for (size_t i = 0; i < names.size(); ++i) {
    const ValueId before = model.graph.inputs[model.inputs.size() + i];
    const bool changes = model.graph.outputs[model.outputs.size() + i] != before;
    if (changes || readers[before].size() == 1 || !unassigned.contains(names[i])) continue;
    context.Report({.code = code::kInvalidModel,
                    .message = fmt::format("variable '{}' is read, but nothing gives it a value",
                                           names[i].substr(names[i].starts_with('/') ? 1 : 0)),
                    .hint = "freeze the model's variables into constants before converting it"});
  }
}

// A variable that no run changes is a constant, and needs no RAM.
void FreezeUnchangedStates(Model& model) {
  const Graph& graph = model.graph;
  Builder b(kKeepNarrow);
  std::vector<Value> arguments;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    arguments.push_back(b.Input(graph.type(graph.inputs[i])));
  }
  std::vector<size_t> changing;
  for (size_t i = 0; i < model.states.size(); ++i) {
    const ValueId before = graph.inputs[model.inputs.size() + i];
    const bool changes = graph.outputs[model.outputs.size() + i] != before;
    arguments.push_back(changes ? b.Input(graph.type(before)) : b.Const(model.states[i]));
    if (changes) changing.push_back(i);
  }
  if (changing.size() == model.states.size()) return;
  const std::vector<Value> results = b.Inline(graph, arguments);
  std::vector<Value> outputs(results.begin(), results.begin() + model.outputs.size());
  std::vector<Constant> states;
  for (const size_t i : changing) {
    outputs.push_back(results[model.outputs.size() + i]);
    states.push_back(model.states[i]);
  }
  model.graph = b.Finish(outputs);
  model.states = std::move(states);
}

std::vector<Slot> AddArguments(const Subgraph& graph, const Signature& signature,
                               ImportContext& context, Builder& b, Model& model) {
  std::vector<DeclaredInput> declared;
  for (const int32_t tensor : graph.inputs) {
    declared.push_back(Declared(graph.tensors[tensor]));
    declared.back().port.signature_name = NameIn(signature.inputs, tensor);
  }
  std::vector<Slot> arguments;
  for (const Value& value : context.AddInputs(b, declared, model.inputs)) {
    b.SetOrigin(fmt::format("input '{}'", declared[arguments.size()].port.name));
    const TensorInfo& tensor = graph.tensors[graph.inputs[arguments.size()]];
    arguments.push_back({.value = value ? Held(value, tensor) : value});
  }
  return arguments;
}

Value OutputValue(const Slot& slot, const TensorInfo& tensor, const ImportContext& context) {
  if (slot.open_slice) context.RequireConstant(slot.open_slice->edge, "the size of a slice");
  if (!slot.value) Fail(code::kInvalidModel, "output '{}' is not a tensor of numbers", tensor.name);
  slot.value.builder().SetOrigin(fmt::format("output '{}'", tensor.name));
  return Stated(slot.value, tensor);
}

// The metadata only describes the model, so its damage is no reason to refuse that.
void AddMetadata(const ModelFile& file, std::string_view bytes, Model& model,
                 ImportContext& context) {
  const Subgraph& graph = file.subgraphs[0];
  const auto ports_of = [&](const std::vector<int32_t>& tensors, std::vector<Port>& ports) {
    std::vector<Port*> found;
    for (const int32_t tensor : tensors) {
      const auto port = std::ranges::find(ports, graph.tensors[tensor].name, &Port::name);
      found.push_back(port == ports.end() ? nullptr : &*port);
    }
    return found;
  };
  try {
    ApplyMetadata(file.metadata, bytes, ports_of(graph.inputs, model.inputs),
                  ports_of(graph.outputs, model.outputs));
  } catch (const Error&) {
    context.Report({.severity = Severity::kNote,
                    .code = "damaged-metadata",
                    .message = "the model's metadata is damaged, so its labels are left out"});
  }
}

Model ImportSubgraphs(const Bytes& bytes, ImportContext& context) {
  const ModelFile file = ReadModelFile(bytes);
  const std::vector<Subgraph>& subgraphs = file.subgraphs;
  const Signature signature = ChooseSignature(file.signatures, context);
  const Subgraph& graph = subgraphs[signature.subgraph];
  const std::vector<std::string>& cut_at = context.options().cut_at;
  const std::vector<int32_t> wanted = WantedTensors(graph, signature, cut_at);
  if (wanted.empty()) Fail(code::kInvalidModel, "the model has no outputs");

  Model model;
  Builder b(kKeepNarrow);
  const std::vector<Slot> arguments = AddArguments(graph, signature, context, b, model);
  std::set<std::string> unassigned;
  const InitialValues initial = Initialized(subgraphs, graph, context, unassigned);
  Variables variables;
  for (const auto& [name, value] : initial) variables[name] = b.Input(value.type());
  const std::vector<Slot> results = Scope(subgraphs, signature.subgraph, context, b, variables)
                                        .Run(arguments, wanted, cut_at.empty());
  if (context.failed()) return model;

  std::vector<Value> outputs;
  for (size_t i = 0; i < wanted.size(); ++i) {
    model.outputs.push_back(PortOf(graph.tensors[wanted[i]]));
    model.outputs.back().signature_name = NameIn(signature.outputs, wanted[i]);
    outputs.push_back(OutputValue(results[i], graph.tensors[wanted[i]], context));
  }
  std::vector<std::string> names;
  for (const auto& [name, value] : initial) {
    if (variables[name].type() != value.type()) {
      Fail(code::kDynamicShape, "variable '{}' starts as {}, but becomes {}", name,
           value.type().ToString(), variables[name].type().ToString());
    }
    names.push_back(name);
    model.states.push_back(value);
    outputs.push_back(variables[name]);
  }
  model.graph = b.Finish(outputs);
  RefuseEmptyVariables(model, names, unassigned, context);
  FreezeUnchangedStates(model);
  if (signature.subgraph == 0 && !file.metadata.empty())
    AddMetadata(file, bytes.view(), model, context);
  return model;
}

}  // namespace
}  // namespace tflite

Model ImportTflite(const Bytes& file, ImportContext& context) {
  return tflite::ImportSubgraphs(file, context);
}

}  // namespace ingot
