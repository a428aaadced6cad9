#include "driver/shapes.h"

#include <algorithm>
#include <set>

#include "support/model_name.h"

namespace ingot {
namespace {

constexpr size_t kLongestName = 200;  // Leaves room for the suffixes of file names.
constexpr size_t kMostShapes = 64;

bool IsIdentifierText(std::string_view text) {
  return !text.empty() && text.size() <= kLongestName &&
         std::all_of(text.begin(), text.end(), [](char c) {
           return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
                  c == '_';
         });
}

}  // namespace

void CheckNames(const CompilerOptions& options) {
  if (!IsIdentifierText(options.name) || (options.name[0] >= '0' && options.name[0] <= '9')) {
    Fail(code::kInvalidOption, "the name '{}' is not a C identifier of at most {} characters",
         options.name, kLongestName);
  }
  if (HidesSystemHeader(options.name)) {
    Fail(code::kInvalidOption, "'{0}.h' would hide the system's <{0}.h>: choose another --name",
         options.name);
  }
  if (options.shapes.size() > kMostShapes) {
    Fail(code::kOverLimit, "a library holds at most {} shapes, not {}", kMostShapes,
         options.shapes.size());
  }
  std::set<std::string> macros;
  for (const auto& [label, shapes] : options.shapes) {
    if (!IsIdentifierText(label)) {
      Fail(code::kInvalidOption, "the label '{}' must be letters, digits and underscores", label);
    }
    if (!macros.insert(MacroPrefixOf(label)).second) {
      Fail(code::kInvalidOption, "two shapes have the label '{}', if case is ignored", label);
    }
  }
}

std::vector<std::unique_ptr<CompiledProgram>> LowerEachShape(
    const CompilerOptions& options,
    const std::function<std::unique_ptr<CompiledProgram>(const CompilerOptions&)>& lower) {
  std::vector<std::unique_ptr<CompiledProgram>> programs;
  if (options.shapes.empty()) programs.push_back(lower(options));
  for (const auto& [label, input_shapes] : options.shapes) {
    CompilerOptions shaped = options;
    shaped.name += "_" + label;
    for (const auto& [input, shape] : input_shapes) shaped.input_shapes[input] = shape;
    try {
      programs.emplace_back(lower(shaped))->label = label;
    } catch (const Error& error) {
      std::vector<Diagnostic> diagnostics = error.diagnostics();
      for (Diagnostic& one : diagnostics)
        one.notes.push_back(fmt::format("at the shape '{}'", label));
      throw Error(std::move(diagnostics));
    }
  }
  return programs;
}

}  // namespace ingot
