#include "tests/testing/harness.h"

#include <cmath>
#include <cstdlib>

#include "codegen/kernels/registry.h"
#include "passes/ir/interpret/evaluate.h"
#include "passes/ir/print.h"

namespace ingot::test {

int64_t Random::Int(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(engine_() % static_cast<uint64_t>(high - low + 1));
}

double Random::Real(double low, double high) {
  return low + (high - low) * static_cast<double>(engine_() >> 11) * 0x1p-53;
}

Tensor Random::Values(const TensorType& type, double low, double high) {
  std::vector<double> values(type.elements());
  for (double& value : values) {
    value = IsFloat(type.dtype)
                ? Real(low, high)
                : static_cast<double>(Int(static_cast<int64_t>(low), static_cast<int64_t>(high)));
  }
  return Tensor::FromDoubles(type, values);
}

Tensor Random::Values(const TensorType& type) {
  if (IsFloat(type.dtype)) return Values(type, -1, 1);
  if (SizeOf(type.dtype) > 2) return Values(type, IsSigned(type.dtype) ? -20 : 0, 20);
  return Values(type, static_cast<double>(LowestOf(type.dtype)),
                static_cast<double>(HighestOf(type.dtype)));
}

Model ModelOf(const Builder& b, const std::vector<Value>& outputs, std::vector<Constant> states) {
  Model model{.graph = b.Finish(outputs), .states = std::move(states)};
  for (size_t i = 0; i + model.states.size() < model.graph.inputs.size(); ++i) {
    model.inputs.push_back({fmt::format("input{}", i)});
  }
  for (size_t i = 0; i + model.states.size() < outputs.size(); ++i)
    model.outputs.push_back({fmt::format("output{}", i)});
  return model;
}

std::optional<Bytes> MemoryHost::ReadFile(const std::string& path) {
  return files.contains(path) ? std::optional(Bytes(files[path])) : std::nullopt;
}

std::vector<TunedSchedule> MemoryHost::TunedSchedules(const KernelIdentity& kernel,
                                                      const std::vector<Knob>& knobs) {
  if (!choose_schedule) return {};
  Settings schedule;
  for (const Knob& knob : knobs) schedule[knob.name] = knob.preferred;
  for (const Emitter* emitter : TunedEmitters(ParseTarget(kernel.target))) {
    if (emitter->name() == kernel.emitter) choose_schedule(*emitter, knobs, schedule);
  }
  return {{schedule}};
}

void MemoryHost::Write(const std::string& name, const std::function<void(const Append&)>& produce) {
  std::string& text = files[name] = "";
  produce([&](std::string_view piece) { text += piece; });
}

void MemoryHost::SaveTo(const Path& folder) const {
  for (const auto& [name, text] : files) WriteFile(folder / name, text);
}

CompilerResult Compile(const Model& model, const CompilerOptions& options, MemoryHost& host) {
  Compilation c(options, host, host);
  CompilerResult result = PackageStage(LowerModel(model, c), c);
  WriteReport(result.report, host);
  return result;
}

testing::AssertionResult TensorsMatch(const std::vector<Tensor>& actual,
                                      const std::vector<Tensor>& expected, double tolerance) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "the counts differ";
  for (size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] == expected[i]) continue;
    auto failure = testing::AssertionFailure()
                   << "output " << i << ", " << actual[i].type().ToString() << ": ";
    if (actual[i].type() != expected[i].type())
      return failure << "expected " << expected[i].type().ToString();
    const bool exact = !IsFloat(actual[i].dtype());
    const double slack = exact                              ? 0
                         : actual[i].dtype() == DType::kF16 ? std::max(tolerance, 1e-3)
                                                            : tolerance;
    const std::vector<double> got = actual[i].ToDoubles(), want = expected[i].ToDoubles();
    for (size_t k = 0; k < got.size(); ++k) {
      if (got[k] == want[k] || (std::isnan(got[k]) && std::isnan(want[k]))) continue;
      if (std::isfinite(want[k]) && std::fabs(got[k] - want[k]) <= slack * (1 + std::fabs(want[k])))
        continue;
      return failure << "element " << k << " is " << got[k] << ", not " << want[k];
    }
    if (exact) return failure << "the low bits of an element differ";
  }
  return testing::AssertionSuccess();
}

std::vector<Checked> ExpectMatchInterpreter(const std::vector<Model>& models, const Check& check) {
  const TempDir temporary;
  const char* kept = std::getenv("INGOT_KEEP");
  const Path folder = kept != nullptr ? Path(kept) : temporary.path();
  std::vector<Checked> checked;
  std::vector<CompiledModel> compiled;
  for (size_t i = 0; i < models.size(); ++i) {
    MemoryHost host;
    host.choose_schedule = check.choose_schedule;
    CompilerOptions options = check.compiler;
    options.name = fmt::format("m{}", i);
    checked.push_back({Compile(models[i], options, host)});
    host.SaveTo(folder);
    compiled.push_back(CompiledModel::Load(folder, options.name));
  }

  RunnerOptions options = check.runner;
  options.flags.insert(options.flags.end(), {"-Wall", "-Wextra", "-Werror"});
  if (check.compiler.target == "c")
    options.flags.insert(options.flags.end(), {"-std=c99", "-pedantic"});
  const std::unique_ptr<Runner> runner = LoadRunner(std::move(compiled), options);
  Random random(check.seed);
  for (int i = 0; i < models.size(); ++i) {
    const Graph& graph = models[i].graph;
    SCOPED_TRACE(fmt::format("model m{}:\n{:.4000}", i, Print(graph)));
    runner->Select(i);
    Interpreter interpreter(models[i]);
    for (int run = 0; run < check.runs; ++run) {
      std::vector<Tensor> inputs;
      for (int k = 0; k < models[i].inputs.size(); ++k) {
        runner->SetInput(k, inputs.emplace_back(random.Values(graph.type(graph.inputs[k]))));
      }
      checked[i].cost = runner->Run();
      EXPECT_TRUE(TensorsMatch(runner->outputs(), interpreter.Run(inputs), check.tolerance));
    }
  }
  return checked;
}

}  // namespace ingot::test
