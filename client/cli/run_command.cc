#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "client/cli/device_flags.h"
#include "client/cli/input_arguments.h"
#include "client/cli/interrupts.h"
#include "client/cli/layer_check.h"
#include "client/cli/sound_run.h"
#include "client/cli/subcommand.h"
#include "devices/worker/device_session.h"
#include "support/boards.h"
#include "support/tensor_file.h"
#include "support/timing.h"
#include "wire/farm.h"

namespace ingot::cli {
namespace {

std::string FormatCost(int64_t cost, CostUnit unit) {
  if (unit == CostUnit::kInstructions) return fmt::format("{}", cost);
  const auto nanoseconds = static_cast<double>(cost);
  if (cost < 1'000'000) return fmt::format("{:.2f} us", nanoseconds / 1e3);
  return fmt::format("{:.2f} ms", nanoseconds / 1e6);
}

std::string SummarizeCost(const RunCost& cost) {
  std::vector<int64_t> runs = cost.runs;
  std::sort(runs.begin(), runs.end());
  std::string text = "ran in " + FormatCost(runs[runs.size() / 2], cost.unit);
  if (cost.unit == CostUnit::kInstructions) text += " instructions (emulated)";
  if (cost.unit == CostUnit::kEmulatedNanoseconds) text += " (the emulator's time)";
  if (runs.size() == 1) return text;
  return text + fmt::format(": the median of {} runs, from {} to {}", runs.size(),
                            FormatCost(runs.front(), cost.unit),
                            FormatCost(runs.back(), cost.unit));
}

int MegahertzFor(const CompiledModel& model) {
  const Board* board = FindBoard(model.board);
  return board ? board->megahertz : 0;
}

std::string SummarizeCycles(const RunCost& cost, const CompiledModel& model) {
  return fmt::format("an estimated {}: its trace on {}",
                     FormatCycles(cost.cycles, MegahertzFor(model)),
                     Printable(model.estimate_basis));
}

std::string ProfileTable(const CompiledModel& model, const RunCost& cost) {
  const double total = std::accumulate(cost.layers.begin(), cost.layers.end(), 0.0);
  std::vector<std::vector<std::string>> rows = {
      {"layer", cost.unit == CostUnit::kInstructions ? "instructions" : "time", "share", "nodes"}};
  for (size_t i = 0; i < cost.layers.size(); ++i) {
    rows.push_back({std::to_string(i), FormatCost(cost.layers[i], cost.unit),
                    fmt::format("{:.1f}%", 100 * cost.layers[i] / std::max(total, 1.0)),
                    Printable(model.layers[i])});
  }
  if (cost.layer_cycles.size() != cost.layers.size()) return FormatTable("rrrl", rows);
  for (size_t i = 0; i < rows.size(); ++i) {
    rows[i].insert(
        rows[i].end() - 1,
        i == 0 ? "estimate" : FormatCycles(cost.layer_cycles[i - 1], MegahertzFor(model)));
  }
  return FormatTable("rrrrl", rows);
}

Json JsonOfCost(const RunCost& cost, const CompiledModel& model) {
  const char* unit = cost.unit == CostUnit::kInstructions  ? "instructions"
                     : cost.unit == CostUnit::kNanoseconds ? "nanoseconds"
                                                           : "emulated_nanoseconds";
  Json json = {{"unit", unit}, {"runs", cost.runs}, {"layers", cost.layers}};
  if (cost.cycles == 0) return json;
  json.update({{"cycles_estimate", cost.cycles}, {"layer_cycles_estimate", cost.layer_cycles}});
  if (const int megahertz = MegahertzFor(model))
    json["milliseconds_estimate"] = static_cast<double>(cost.cycles) / megahertz / 1e3;
  return json;
}

// JSON has no NaN and no infinities, so those are strings.
Json JsonOfValues(const Tensor& tensor) {
  if (tensor.dtype() == DType::kU64) return tensor.as<uint64_t>();
  if (!IsFloat(tensor.dtype())) return tensor.ToInts();
  Json values = Json::array();
  for (const double value : tensor.ToDoubles()) {
    values.push_back(std::isfinite(value) ? Json(value) : Json(fmt::format("{}", value)));
  }
  return values;
}

class RunCommand final : public Subcommand {
 public:
  void Define(Flags& flags) override {
    flags
        .Add("MODEL", "", "A TFLite or ONNX file, a compile's NAME.json, or a project's folder",
             &compile_.model)
        .Required();
    flags.Add("--input", "[NAME=]FILE_OR_VALUES...",
              "A picture, a .wav, .npy, .npz, .csv or raw file, or values such as 1,2,3", &inputs_);
    flags.Add("-o,--output", "DIR", "Write output_0.npy, ... there instead of printing values",
              &output_dir_);
    device_.Define(flags);
    flags.Add("--repeat", "N", "Run N times, and report the median",
              [this](const std::string& text) {
                repeat_ = static_cast<int>(IntegerFlag(text, 1, wire::kMostRepeats));
              });
    flags.Add("--hop", "SECONDS", "How far apart the windows of a WAV file are",
              [this](const std::string& text) {
                hop_ = NumberFlag(text);
                if (hop_ <= 0 || hop_ > 3600)
                  Fail(kUsageError, "it must be above 0, and at most 3600");
              });
    flags.Add("--plot", "FILE", "Write a page with a WAV file's scores over time", &plot_);
    flags.Switch("--profile", "Show what each layer takes", &device_.profile);
    flags.Switch("--check-layers", "Find the first layer whose result differs from this machine's",
                 &check_layers_);
    DefineProjectOptions(flags, project_options_);
    flags.Switch("--serve",
                 "Take inputs and runs from a parent process, as the Python package does", &serve_);
    compile_.use = CompileFlags::Use::kRun;
    compile_.DefineOptions(flags);
  }

  ExitStatus Run(Context& context) override {
    context.set_subject(compile_.model);
    if (!project_options_.empty() && !is_directory(compile_.model)) {
      Fail(kUsageError,
           "--option goes with a project's folder; name a port with --device serial:PORT");
    }
    if (serve_) {
      DescriptorStream parent(dup(STDIN_FILENO), dup(STDOUT_FILENO));
      ServeDeviceSession([&] { return Load(context); }, parent);
      return kDone;
    }
    if (is_directory(compile_.model) && TheProject().firmware().standalone && inputs_.empty()) {
      return ShowStandaloneReport(context);
    }
    if (check_layers_) compile_.options.set_layer_digests(true);
    device_.trace = true;
    const std::unique_ptr<Runner> runner = Load(context);
    const GivenInputs given = ReadInputArguments(context, runner->model(), inputs_, compile_);
    SetInputs(*runner, given.tensors);
    context.ShowProgress("running");
    const RunCost cost =
        given.sounds.empty() ? RunOnce(context, *runner) : RunAlongSound(context, *runner, given);
    if (check_layers_) CheckAgainstHost(context, *runner, given);
    context.result()["cost"] = JsonOfCost(cost, runner->model());
    if (!cost.layers.empty()) context.Say(ProfileTable(runner->model(), cost));
    if (cost.cycles > 0) context.Say(SummarizeCycles(cost, runner->model()));
    context.Say(SummarizeCost(cost));
    return kDone;
  }

 private:
  Project& TheProject() {
    if (!device_.device.empty()) {
      Fail(kUsageError, "a project knows its own device; name a port with --option port=PORT");
    }
    compile_.RefuseOptionsBut({});
    if (!project_) project_ = OpenProject(compile_.model, project_options_, CancelOnSignal());
    return *project_;
  }

  std::unique_ptr<Runner> Load(Context& context) {
    if (!is_directory(compile_.model)) return device_.Load(context, compile_);
    TheProject();
    return ConnectToProject(project_, device_.Options());
  }

  void CheckAgainstHost(Context& context, Runner& runner, const GivenInputs& given) const {
    const std::vector<ModelPort>& outputs = runner.model().outputs;
    if (outputs.empty() || outputs.back().name != kLayerDigestsOutput || !given.sounds.empty()) {
      Fail(kUsageError, "--check-layers takes tensors, and a model compiled with --layer-digests");
    }
    DeviceFlags host = device_;
    host.device = "host";
    const std::unique_ptr<Runner> reference =
        project_ ? LoadRunner({project_->firmware().model}, host.Options())
                 : host.Load(context, compile_);
    SetInputs(*reference, given.tensors);
    reference->Run(repeat_);
    CheckLayers(context, runner, *reference);
  }

  ExitStatus ShowStandaloneReport(Context& context) {
    const std::string report = ReadStandaloneReport(*project_, device_.Options());
    context.result()["report"] = report;
    context.Print(report);
    if (report.find("\nstatus 0 ") == std::string::npos) {
      Fail(code::kDeviceFailed, "the model failed on the board");
    }
    return kDone;
  }

  RunCost RunOnce(Context& context, Runner& runner) const {
    if (hop_ != 0 || !plot_.empty()) Fail(kUsageError, "--hop and --plot go with a WAV file");
    RunCost cost = runner.Run(repeat_);
    PresentOutputs(context, runner.model(), runner.outputs());
    return cost;
  }

  RunCost RunAlongSound(Context& context, Runner& runner, const GivenInputs& given) const {
    if (given.sounds.size() > 1 || repeat_ > 1) {
      Fail(kUsageError, "a WAV file is run once from start to end: give one, and no --repeat");
    }
    const auto& [input, sound] = *given.sounds.begin();
    const SoundRun run = RunAlong(sound, runner, input, hop_);
    context.result()["seconds"] = run.scores.times();
    if (output_dir_.empty() && !context.wants_json()) {
      context.Print(FormatScores(run.scores));
    } else {
      PresentOutputs(context, runner.model(), run.outputs);
    }
    if (!plot_.empty()) {
      const std::string& name = runner.model().name;
      const Html page("<h1>{}</h1>{}", name, run.scores.Plot(sound));
      context.own_files().Write(plot_, page.AsPage(name), IsOwnPage);
    }
    return run.cost;
  }

  static void SetInputs(Runner& runner, const std::map<int, Tensor>& given) {
    const std::vector<ModelPort>& ports = runner.model().inputs;
    std::vector<Diagnostic> missing;
    for (int i = 0; i < ports.size(); ++i) {
      const std::string name = Printable(ports[i].name);
      if (given.contains(i)) {
        runner.SetInput(i, given.at(i));
      } else if (ports[i].type.elements() != 0) {
        missing.push_back(
            {.code = code::kInvalidInput,
             .input = ports[i].name,
             .message = fmt::format("input '{}' ({}) has no value", name, ports[i].TypeText()),
             .hint = fmt::format("add --input {0}=FILE.npy, or --input {0}=0 for zeros", name)});
      }
    }
    if (!missing.empty()) throw Error(std::move(missing));
  }

  Path OutputFile(size_t index) const { return output_dir_ / fmt::format("output_{}.npy", index); }

  void PresentOutputs(Context& context, const CompiledModel& model,
                      const std::vector<Tensor>& outputs) const {
    for (size_t i = 0; i < outputs.size() && !output_dir_.empty(); ++i) {
      context.own_files().Check(OutputFile(i), IsOwnArray);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Tensor& tensor = outputs[i];
      const std::string& name = model.outputs[i].name;
      Json& entry = context.result()["outputs"][i];
      entry.update(
          {{"name", name}, {"dtype", DTypeName(tensor.dtype())}, {"shape", tensor.shape()}});
      if (!output_dir_.empty()) {
        WriteFile(OutputFile(i), FormatNpy(tensor));
        entry["file"] = OutputFile(i).string();
      } else if (context.wants_json()) {
        entry["values"] = JsonOfValues(tensor);
      } else {
        context.Print(fmt::format("{} {}: {}\n", Printable(name), tensor.type().ToString(),
                                  FormatTensorValues(tensor)));
      }
    }
  }

  CompileFlags compile_;
  DeviceFlags device_;
  ProjectOptions project_options_;
  std::vector<std::string> inputs_;
  Path output_dir_;
  Path plot_;
  double hop_ = 0;
  int repeat_ = 1;
  bool serve_ = false;
  bool check_layers_ = false;
  std::shared_ptr<Project> project_;
};

}  // namespace

std::unique_ptr<Subcommand> MakeRun() { return std::make_unique<RunCommand>(); }

}  // namespace ingot::cli
