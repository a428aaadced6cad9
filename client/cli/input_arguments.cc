#include "client/cli/input_arguments.h"

#include <fmt/format.h>

#include <cctype>

#include "support/diagnostic.h"
#include "support/tensor_file.h"

namespace ingot::cli {
namespace {

Tensor ReadInputArgument(const ModelPort& port, const std::string& text) {
  std::error_code ignored;
  const bool is_file = std::filesystem::exists(text, ignored);
  try {
    // Values hold no slash, and no dot before a letter other than an exponent's.
    const std::string extension = Path(text).extension();
    const bool names_a_file =
        text.find('/') != std::string::npos ||
        (extension.size() > 1 && std::isalpha(extension[1] & 0xFF) != 0 && extension[1] != 'e');
    return is_file || names_a_file ? ParseTensorFile(Bytes(ReadFile(text)), port.type)
                                   : ParseTensorValues(text, port.type);
  } catch (const Error& error) {
    Diagnostic diagnostic = error.diagnostic();
    diagnostic.input = port.name;
    diagnostic.message = fmt::format("input '{}'{}: {}", Printable(port.name),
                                     is_file ? " from " + Printable(text) : "", diagnostic.message);
    if (port.scale != 0 && diagnostic.code == code::kInvalidInput) {
      diagnostic.notes.push_back(
          fmt::format("it is quantised: give round(x / {}) + {} for a real x",
                      static_cast<float>(port.scale), port.zero_point));
    }
    throw Error(std::move(diagnostic));
  }
}

// The input that `argument` starts by naming, or -1. Names and paths may both hold an equals sign.
int NamedInput(const CompiledModel& model, const std::string& argument) {
  int found = -1;
  for (int i = 0; i < model.inputs.size(); ++i) {
    const std::string& name = model.inputs[i].name;
    if (argument.starts_with(name + "=") &&
        (found < 0 || name.size() > model.inputs[found].name.size())) {
      found = i;
    }
  }
  std::error_code ignored;
  const size_t equals = argument.find('=');
  if (found >= 0 || equals == std::string::npos || std::filesystem::exists(argument, ignored)) {
    return found;
  }
  return model.InputIndex(argument.substr(0, equals));
}

}  // namespace

std::map<int, Tensor> ReadInputArguments(const CompiledModel& model,
                                         const std::vector<std::string>& arguments) {
  // The values of a lone input may be spread over several arguments.
  if (model.inputs.size() == 1 && arguments.size() > 1 &&
      arguments.size() == model.inputs[0].type.elements()) {
    return ReadInputArguments(model, {fmt::format("{}", fmt::join(arguments, ","))});
  }
  std::map<int, std::string> texts;
  std::vector<std::string> unnamed;
  for (const std::string& argument : arguments) {
    const int index = NamedInput(model, argument);
    if (index < 0) {
      unnamed.push_back(argument);
      continue;
    }
    const std::string& name = model.inputs[index].name;
    const size_t equals = argument.starts_with(name + "=") ? name.size() : argument.find('=');
    if (!texts.emplace(index, argument.substr(equals + 1)).second) {
      Fail(code::kInvalidInput, "input '{}' is given twice", Printable(name));
    }
  }
  if (arguments.size() > model.inputs.size()) {
    Fail(code::kInvalidInput, "too many inputs: the model takes {}, and got {}",
         model.inputs.size(), arguments.size());
  }
  int next = 0;
  for (const std::string& text : unnamed) {
    while (!texts.emplace(next, text).second) ++next;
  }
  std::map<int, Tensor> tensors;
  for (const auto& [index, text] : texts)
    tensors[index] = ReadInputArgument(model.inputs[index], text);
  return tensors;
}

}  // namespace ingot::cli
