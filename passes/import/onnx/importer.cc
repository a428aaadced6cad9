#include "passes/import/onnx/importer.h"

#include <algorithm>
#include <unordered_set>

#include "passes/import/labels.h"
#include "passes/import/onnx/operator_table.h"
#include "passes/import/onnx/scope.h"
#include "passes/ir/random.h"
#include "support/spelling.h"

namespace ingot::onnx_import {
namespace {

bool Mentions(std::string symbol, std::initializer_list<std::string_view> words) {
  for (char& letter : symbol) letter = static_cast<char>(letter | 0x20);
  return std::any_of(words.begin(), words.end(),
                     [&](std::string_view word) { return symbol.find(word) != std::string::npos; });
}

// The batch is the axis that is named so, or else the first, unless that is named like a length.
void DefaultBatchToOne(DeclaredInput& input) {
  for (const auto& [axis, symbol] : input.symbols) {
    if (Mentions(symbol, {"batch"})) input.defaults[axis] = 1;
  }
  const bool is_length =
      input.symbols.contains(0) &&
      Mentions(input.symbols[0], {"seq", "len", "time", "frame", "token", "height", "width"});
  if (input.defaults.empty() && !is_length) input.defaults[0] = 1;
}

DeclaredInput Declare(const ValueDef& value) {
  if (!value.is_tensor) {
    Unsupported("it is a sequence, a map or an optional",
                "export the model with one input per tensor");
  }
  DeclaredInput input{{value.name}, PortType(value.element), value.shape, value.symbols};
  DefaultBatchToOne(input);
  return input;
}

void BindInputs(const GraphDef& graph, Scope& scope, std::vector<Port>& ports) {
  ImportContext& context = scope.session().context;
  // An input with an initializer is a weight, unless the user gives another value for it.
  std::unordered_set<std::string_view> weights, seen;
  for (const TensorDef& tensor : graph.initializers) weights.insert(tensor.name);
  std::vector<DeclaredInput> declared;
  std::vector<const ValueDef*> sources;
  for (const ValueDef& value : graph.inputs) {
    if (weights.contains(value.name) && !context.options().bindings.contains(value.name)) continue;
    Require(seen.insert(value.name).second, "two inputs are named '{}'", value.name);
    scope.BindFailure(value.name);
    context.TryNode(fmt::format("input '{}'", value.name), [&] {
      declared.push_back(Declare(value));
      sources.push_back(&value);
    });
  }
  const std::vector<Value> values = context.AddInputs(scope.session().b, declared, ports);
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i]) scope.Bind(sources[i]->name, Item::Typed(values[i], sources[i]->element));
  }
}

// The model's outputs, or the tensors that --cut-at puts in their place.
std::vector<std::string> ChooseOutputs(const GraphDef& graph, ImportContext& context) {
  std::vector<std::string> outputs;
  if (context.options().cut_at.empty()) {
    Require(!graph.outputs.empty(), "the model has no outputs");
    for (const ValueDef& output : graph.outputs) outputs.push_back(output.name);
    return outputs;
  }
  std::vector<std::string> tensors;
  for (const NodeDef& node : graph.nodes)
    tensors.insert(tensors.end(), node.outputs.begin(), node.outputs.end());
  for (const ValueDef& input : graph.inputs) tensors.push_back(input.name);
  std::erase(tensors, "");
  for (const std::string& name : context.options().cut_at) {
    if (std::find(tensors.begin(), tensors.end(), name) != tensors.end()) {
      outputs.push_back(name);
      continue;
    }
    const auto node = std::find_if(graph.nodes.begin(), graph.nodes.end(), [&](const NodeDef& n) {
      return n.name == name && !n.outputs.empty();
    });
    context.Report(
        {.code = code::kInvalidOption,
         .message = fmt::format(
             "--cut-at names '{}', which is not a tensor of the model's main graph", name),
         .hint = node == graph.nodes.end()
                     ? SuggestName(name, tensors)
                     : fmt::format("that is a node; its result is '{}'", node->outputs[0])});
  }
  return outputs;
}

Value OutputValue(const Item& item, const ValueDef* declared) {
  if (item.kind != Item::Kind::kTensor) {
    Unsupported("it is a sequence or an optional",
                "choose tensors as the outputs with --cut-at, or export the model with one output "
                "per tensor");
  }
  // Which floats are float16 is in the end for the file to say.
  const bool stated =
      declared != nullptr && item.value.dtype() == DType::kF32 &&
      (declared->element == Element::kFloat16 || declared->element == Element::kFloat);
  return Cast(item.value, PortType(stated ? declared->element : item.element()));
}

void WarnOfNewerOpset(const Opsets& opsets, ImportContext& context) {
  const auto opset = opsets.find("");
  if (opset == opsets.end() || opset->second <= kNewestOpset) return;
  context.Report({.severity = Severity::kWarning,
                  .code = "newer-opset",
                  .message = fmt::format(
                      "the model has opset {}; a node that uses what opset {} lacks is refused",
                      opset->second, kNewestOpset),
                  .hint = "the others are read as that opset defines them"});
}

bool HasRandomNode(const GraphDef& graph) {
  return std::ranges::any_of(graph.nodes, [](const NodeDef& node) {
    return node.op.starts_with("Random") || node.op == "Bernoulli" || node.op == "Multinomial" ||
           std::ranges::any_of(node.attributes, [](const AttributeDef& a) {
             return a.graph && HasRandomNode(*a.graph);
           });
  });
}

// Labels go to the outputs that have a score for each, or else to the first.
void AddLabels(const ModelDef& file, std::vector<std::string> labels, Model& model) {
  for (const char* key : {"labels", "names", "classes", "class_names", "id2label"}) {
    if (labels.empty() && file.metadata.contains(key)) labels = LabelsInText(file.metadata.at(key));
  }
  bool placed = false;
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    const Shape& shape = model.graph.shape(model.graph.outputs[i]);
    if (shape.empty() || shape.back() != std::ssize(labels)) continue;
    model.outputs[i].labels = labels;
    placed = true;
  }
  if (!placed) model.outputs[0].labels = std::move(labels);
}

Model ImportModel(const ModelDef& file, ImportContext& context) {
  WarnOfNewerOpset(file.opsets, context);
  Model model;
  Session session(file, context);
  Scope scope(session, file.graph, file.opsets);
  BindInputs(file.graph, scope, model.inputs);
  if (HasRandomNode(file.graph) ||
      std::ranges::any_of(file.functions, HasRandomNode, &FunctionDef::body))
    session.seed = session.b.Input(model.states.emplace_back(InitialSeed()).type());
  const std::vector<std::string> names = ChooseOutputs(file.graph, context);
  std::vector<Item> items;
  try {
    items = scope.Run(names);
  } catch (const Error& error) {
    if (!IsRecoverable(error)) throw;
    for (const Diagnostic& problem : error.diagnostics()) {
      if (problem.code != kFollowOn) context.Report(problem);
    }
    if (!context.failed()) Fail(code::kInternal, "the import failed and gave no reason");
  }
  std::vector<Value> outputs;
  for (size_t i = 0; i < items.size(); ++i) {
    model.outputs.push_back({.name = names[i]});
    context.TryNode(fmt::format("output '{}'", names[i]),
                    [&] { outputs.push_back(OutputValue(items[i], scope.Declaration(names[i]))); });
  }
  if (session.seed) outputs.push_back(NextDraw(session.seed));
  model.graph = session.b.Finish(outputs);
  if (!context.failed() && context.options().cut_at.empty())
    AddLabels(file, std::move(session.labels), model);
  return model;
}

}  // namespace
}  // namespace ingot::onnx_import

namespace ingot {

Model ImportOnnx(const Bytes& file, ImportContext& context) {
  return onnx_import::ImportModel(onnx_import::ParseModel(file), context);
}

}  // namespace ingot
