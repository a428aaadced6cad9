#include "passes/import/import.h"

#include <algorithm>

#include "passes/import/lookalikes.h"
#include "passes/import/onnx/importer.h"
#include "passes/import/tflite/importer.h"
#include "passes/import/varying_ports.h"
#include "passes/integers/lower.h"
#include "support/spelling.h"

namespace ingot {
namespace {

[[noreturn]] void RefuseFile(std::string message, std::string_view hint) {
  throw Error(
      {.code = code::kInvalidModel, .message = std::move(message), .hint = std::string(hint)});
}

Model ImportByFormat(const Bytes& file, ImportContext& context) {
  const std::string_view bytes = file.view();
  if (bytes.empty()) RefuseFile("the file is empty", "check that the export or download finished");
  if (bytes.size() >= 8 && bytes.substr(4, 4) == "TFL3") return ImportTflite(file, context);
  if (const Lookalike* lookalike = FindLookalike(bytes))
    RefuseFile(fmt::format("the file is {}, not a model", lookalike->what), lookalike->fix);
  // ONNX has no magic number, but writers put field 1, the IR version, first.
  if (bytes[0] != '\x08')
    RefuseFile("the file is not a model: it is neither TFLite nor ONNX", kExportModel);
  if (!context.options().signature.empty())
    Fail(code::kInvalidOption, "--signature is for TFLite models, but this one is ONNX");
  return ImportOnnx(file, context);
}

// The name is written into the C as it is, where these few are already taken.
void CheckCustomFunction(const std::string& name) {
  constexpr std::string_view kTaken[] = {"arena", "in", "out", "inputs", "outputs", "status"};
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto is_word = [&](char c) {
    return c == '_' || is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  };
  if (!name.empty() && !is_digit(name[0]) && std::all_of(name.begin(), name.end(), is_word) &&
      std::find(std::begin(kTaken), std::end(kTaken), name) == std::end(kTaken)) {
    return;
  }
  throw Error({.code = code::kInvalidOption,
               .message = fmt::format("--custom-op cannot call a function named '{}'", name),
               .hint = "use a C identifier with a prefix of your own, such as my_operator"});
}

size_t FindPort(const std::vector<Port>& ports, const std::string& name, std::string_view kind) {
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(port.name);
  for (const Port& port : ports) names.push_back(port.signature_name);
  const size_t index = std::find(names.begin(), names.end(), name) - names.begin();
  if (index < names.size()) return index % ports.size();
  std::erase(names, "");
  throw Error(
      {.code = code::kInvalidOption,
       .message = fmt::format("--state names '{}', which is not an {} of the model", name, kind),
       .hint = SuggestName(name, names)});
}

// Makes an output feed an input of the next run, starting from zero.
void KeepAsState(Model& model, const std::string& output_name, const std::string& input_name) {
  const size_t output = FindPort(model.outputs, output_name, "output");
  const size_t input = FindPort(model.inputs, input_name, "input");
  Graph& graph = model.graph;
  const TensorType type = graph.type(graph.inputs[input]);
  if (graph.type(graph.outputs[output]) != type) {
    Fail(code::kInvalidOption, "--state needs one type, but output '{}' is {} and input '{}' is {}",
         output_name, graph.type(graph.outputs[output]).ToString(), input_name, type.ToString());
  }
  const auto& quantization = model.inputs[input].quantization;
  const std::vector<int64_t> zeros(type.elements(), quantization ? quantization->zero_point : 0);
  model.states.emplace_back(Tensor::FromInts(type, zeros));
  std::rotate(graph.inputs.begin() + input, graph.inputs.begin() + input + 1, graph.inputs.end());
  std::rotate(graph.outputs.begin() + output, graph.outputs.begin() + output + 1,
              graph.outputs.end());
  model.inputs.erase(model.inputs.begin() + input);
  model.outputs.erase(model.outputs.begin() + output);
}

}  // namespace

Model Import(const Bytes& file, const ImportOptions& options, std::vector<Diagnostic>& notes,
             const ImportHooks& hooks) {
  for (const auto& [name, custom] : options.custom_operators) CheckCustomFunction(custom.function);
  ImportContext context(options, hooks);
  Model model;
  try {
    model = ImportByFormat(file, context);
  } catch (const Error& error) {
    if (error.diagnostic().code == code::kCancelled) throw;
    for (const Diagnostic& diagnostic : error.diagnostics()) context.Report(diagnostic);
  }
  for (Diagnostic& note : context.Finish()) notes.push_back(std::move(note));
  model.graph = LowerToIntegers(std::move(model.graph));
  const StatePairs states = MatchStates(model, options.states);
  CloseVaryingPorts(model, states);
  for (const auto& [output, input] : states) KeepAsState(model, output, input);
  return model;
}

}  // namespace ingot
