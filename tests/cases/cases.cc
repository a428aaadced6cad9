#include "tests/cases/cases.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "passes/import/import.h"
#include "passes/ir/interpret/evaluate.h"
#include "support/tensor_file.h"

namespace ingot::test {
namespace {

using Json = nlohmann::json;

std::vector<Tensor> NumberedTensors(const Path& folder, std::string_view kind) {
  std::vector<Tensor> tensors;
  while (true) {
    const Path path = folder / fmt::format("{}_{}.npy", kind, tensors.size());
    if (!exists(path)) return tensors;
    tensors.push_back(ParseNpy(MapFile(path)));
  }
}

ImportOptions OptionsOf(const Json& meta) {
  ImportOptions options;
  const auto flags = meta.value("flags", std::vector<std::string>());
  for (size_t i = 0; i + 1 < flags.size(); i += 2) {
    if (flags[i] != "--input-shape") continue;
    const size_t equals = flags[i + 1].rfind('=');
    options.input_shapes[flags[i + 1].substr(0, equals)] =
        Json::parse("[" + flags[i + 1].substr(equals + 1) + "]").get<Shape>();
  }
  return options;
}

std::string Difference(const Tensor& got, const Tensor& want, const Json& meta) {
  // Where the reference is TensorFlow Lite Micro, integers must match whatever the tolerance.
  const bool exact =
      !IsFloat(got.dtype()) && meta.value("reference", "").starts_with("TensorFlow Lite Micro");
  const double atol = exact ? 0 : meta["atol"].get<double>(), rtol = meta["rtol"];
  return TensorDifference(got, want, atol, rtol);
}

std::string RunSets(Model model, const Path& folder, const Json& meta, int most_sets) {
  Interpreter interpreter(std::move(model));
  for (int set = 0; set < most_sets; ++set) {
    const Path path = folder / fmt::format("set{}", set);
    if (!exists(path)) return set == 0 ? "was not refused" : "";
    const std::vector<Tensor> got = interpreter.Run(NumberedTensors(path, "input"));
    const std::vector<Tensor> want = NumberedTensors(path, "output");
    if (got.size() != want.size()) return fmt::format("gives {} outputs", got.size());
    for (size_t i = 0; i < got.size(); ++i) {
      const std::string difference = Difference(got[i], want[i], meta);
      if (!difference.empty()) return fmt::format("set {}, output {} {}", set, i, difference);
    }
  }
  return "";
}

}  // namespace

std::string TensorDifference(const Tensor& got, const Tensor& want, double atol, double rtol) {
  if (got.type() != want.type()) {
    return fmt::format("is {}, not {}", got.type().ToString(), want.type().ToString());
  }
  const std::vector<double> a = got.ToDoubles(), b = want.ToDoubles();
  int wrong = 0;
  size_t first = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const bool same = a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]));
    if (same || std::abs(a[i] - b[i]) <= atol + rtol * std::abs(b[i])) continue;
    if (wrong++ == 0) first = i;
  }
  if (wrong == 0) return "";
  return fmt::format("has {} of {} values wrong: [{}] is {}, not {}", wrong, a.size(), first,
                     a[first], b[first]);
}

std::string InterpretCase(const Path& folder, int most_sets) {
  const Json meta = Json::parse(ReadFile(folder / "case.json"));
  try {
    std::vector<Diagnostic> notes;
    const auto read_file = [&](const std::string& path) { return MapFile(folder / path); };
    const Path file = folder / (exists(folder / "model.onnx") ? "model.onnx" : "model.tflite");
    Model model = Import(MapFile(file), OptionsOf(meta), notes, {.read_file = read_file});
    return RunSets(std::move(model), folder, meta, most_sets);
  } catch (const Error& error) {
    std::string text;
    for (const Diagnostic& diagnostic : error.diagnostics()) text += Render(diagnostic, "");
    if (!meta.contains("must_name")) return text;
    for (const std::string& name : meta["must_name"].get<std::vector<std::string>>()) {
      if (text.find(name) == std::string::npos) return text;
    }
    return "";
  }
}

}  // namespace ingot::test
