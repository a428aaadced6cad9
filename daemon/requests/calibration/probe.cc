#include "daemon/requests/calibration/probe.h"

#include <algorithm>

#include "daemon/requests/library/toolchains.h"
#include "driver/stages.h"
#include "support/embedded.h"
#include "support/process.h"

namespace ingot {

std::span<const EmbeddedFile> CalibrationDriverFiles();

namespace {

constexpr auto kProbeTime = std::chrono::minutes(30);
constexpr int64_t kProbeMemory = int64_t{32} << 30;

// Writes a probe's sources to a folder. Its kernels are not the user's, so they are not recorded.
class ProbeSources final : public CompilerHost, public FileSink {
 public:
  ProbeSources(Path folder, Requester& requester)
      : folder_(std::move(folder)), requester_(requester) {}

  std::optional<Bytes> ReadFile(const std::string&) override { return std::nullopt; }
  std::string GetOrLower(const KernelKey&, const std::string&,
                         const std::function<std::string()>& lower) override {
    return lower();
  }
  void Checkpoint(std::string_view) override { requester_.Checkpoint("preparing to calibrate"); }

  void Write(const std::string& name, const std::function<void(const Append&)>& produce) override {
    AtomicFile file(folder_ / name);
    Hasher contents;
    produce([&](std::string_view piece) {
      file.Append(piece);
      contents.Update(piece);
    });
    file.Commit();
    all_.Field(name);
    all_.Field(contents.Finish().raw());
  }

  Digest Finish() { return all_.Finish(); }

 private:
  Path folder_;
  Requester& requester_;
  Hasher all_;
};

// One port per value, and a line of C that lists their sizes.
std::string DeclareProbePorts(const Graph& graph, const std::vector<ValueId>& ids,
                              std::string_view kind, std::vector<Port>& ports) {
  std::string sizes;
  for (const ValueId id : ids) {
    ports.push_back({fmt::format("{}{}", kind, ports.size())});
    sizes += fmt::format("{}, ", graph.type(id).bytes());
  }
  return fmt::format("static const long long {}_sizes[] = {{{}-1}};\n", kind, sizes);
}

void RefuseUserCalls(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (!node.as<op::Call>()) continue;
    throw Error({.code = code::kUnsupportedOperator,
                 .node = node.origin,
                 .message = "calibration cannot run a custom operator, whose code is yours",
                 .hint = "quantise the part before it, with --cut-at"});
  }
}

}  // namespace

Probe::Probe(const Graph& graph, const BuildResources& resources, Requester& requester)
    : resources_(resources), requester_(requester) {
  RefuseUserCalls(graph);
  for (const ValueId id : graph.outputs) outputs_.push_back(graph.type(id));
  Model model{graph};
  std::string sizes = DeclareProbePorts(graph, graph.inputs, "input", model.inputs);
  sizes += DeclareProbePorts(graph, graph.outputs, "output", model.outputs);

  ProbeSources sources(folder_.path(), requester);
  CompilerOptions options{.name = "probe", .target = "c"};
  options.incbin = true;
  PackageModel(*LowerModel(std::move(model), options, sources, sources), options, sources, sources);
  sources.WriteText("sizes.h", sizes);
  for (const EmbeddedFile& file : CalibrationDriverFiles()) {
    sources.WriteText(std::string(file.path), file.text);
  }
  sources_ = sources.Finish();
}

Path Probe::Program() {
  Path path = folder_ / "probe";
  if (exists(path)) return path;
  const auto tools = resources_.toolchains.Find("c", "");
  const auto checkpoint = [&] { requester_.Checkpoint("building the calibration program"); };
  const auto key = cache::Key::Of("probe", {requester_.team(), sources_.raw(), tools->identity()});
  const Bytes program = resources_.store.GetOrCompute(key, checkpoint, [&] {
    Command command = CompilerCommand(tools->toolchain(), {});
    command.directory = folder_.path();
    command.argv.insert(command.argv.end(),
                        {"-O2", "-ffp-contract=off", "-include", "same_math.h", "main.c", "probe.c",
                         "probe_kernels.c", "probe_weights.c", "-o", "built", "-lm"});
    RunTool(command, {.timeout = kProbeTime, .checkpoint = checkpoint});
    tools->CheckCurrent();
    return ReadFile(folder_ / "built");
  });
  WriteFile(path, program.view());
  permissions(path, std::filesystem::perms::owner_all);
  return path;
}

std::vector<Tensor> Probe::Run(const std::vector<Tensor>& inputs, const std::string& stage) {
  std::string input;
  for (const Tensor& tensor : inputs) input += tensor.bytes().view();
  const auto checkpoint = [&] { requester_.Checkpoint(stage); };
  checkpoint();
  const auto key = cache::Key::Of("calibration", {requester_.team(), sources_.raw(), input});
  const Bytes output = resources_.store.GetOrCompute(key, checkpoint, [&] {
    ++uncached_runs_;
    Command command{{Program()}, folder_.path()};
    command.memory_limit = kProbeMemory;
    const ProcessResult result =
        RunProcess(command, {.timeout = kProbeTime, .checkpoint = checkpoint}, input);
    if (result.ok()) return result.output;
    throw Error({.code = code::kToolFailed,
                 .message = "the float model " + result.Describe(),
                 .notes = result.LogLines()});
  });
  std::vector<Tensor> outputs;
  size_t at = 0;
  for (const TensorType& type : outputs_) {
    outputs.emplace_back(type, output.Slice(at, type.bytes()));
    at += type.bytes();
  }
  return outputs;
}

}  // namespace ingot
