#include "devices/runner/qnn.h"

#include <cctype>
#include <cmath>
#include <set>

#include "devices/runner/adb.h"
#include "support/diagnostic.h"
#include "support/text.h"

namespace ingot {
namespace {

// qnn-net-run reads and writes every tensor as real numbers in float32, unless told otherwise.
Tensor QnnFloats(const ModelPort& port, const Tensor& stored) {
  return Tensor::FromDoubles({DType::kF32, stored.shape()}, port.Real(stored).ToDoubles());
}

Tensor FromQnnFloats(const ModelPort& port, const Tensor& real) {
  std::vector<double> values = real.ToDoubles();
  if (port.scale != 0) {
    for (double& value : values)
      value = std::round(value / port.scale) + static_cast<double>(port.zero_point);
  }
  return Tensor::FromDoubles(port.type, values);
}

// It names files after tensors. Its releases put an underscore for each other character, or for
// each run of them, or keep the name; all but the last put one before a digit.
std::vector<std::string> QnnFileNames(const std::string& name) {
  std::string each, runs;
  bool after_other = false;
  for (const char c : name) {
    const bool is_other = std::isalnum(c & 0xff) == 0 && c != '_';
    each += is_other ? '_' : c;
    if (!is_other || !after_other) runs += each.back();
    after_other = is_other;
  }
  const std::string start = !name.empty() && std::isdigit(name[0] & 0xff) != 0 ? "_" : "";
  return {start + each, start + runs, name.substr(name.starts_with('/') ? 1 : 0)};
}

class QnnRunner : public Runner {
 public:
  QnnRunner(CompiledModel compiled, const Path& context, const Path& runtime,
            const RunnerOptions& options)
      : Runner({std::move(compiled)}), device_(options.device), checkpoint_(options.checkpoint) {
    for (const auto& entry : std::filesystem::directory_iterator(runtime)) {
      if (entry.is_regular_file()) Push(entry.path(), entry.path().filename());
    }
    Push(context, "context.bin");
    device_.Run({"chmod", "700", "qnn-net-run"});
    std::vector<std::string> items;
    for (size_t i = 0; i < model().inputs.size(); ++i) {
      items.push_back(fmt::format(
          "{}input_{}.raw", model().inputs.size() > 1 ? model().inputs[i].name + ":=" : "", i));
    }
    PushData(fmt::format("{}\n", fmt::join(items, " ")), "input_list.txt");
  }

 private:
  void Push(const Path& file, const std::string& name) const {
    if (checkpoint_) checkpoint_();
    device_.Push(file, name);
  }
  void PushData(std::string_view data, const std::string& name) const {
    WriteFile(local_ / name, data);
    Push(local_ / name, name);
  }

  static std::string ClaimFile(const ModelPort& output, std::set<std::string_view>& files) {
    for (const std::string& name : QnnFileNames(output.name)) {
      std::string path = "output/Result_0/" + name + ".raw";
      if (files.erase(path) > 0) return path;
    }
    throw Error({.code = code::kDeviceFailed,
                 .message = fmt::format("qnn-net-run wrote no file of its own for output '{}'",
                                        Printable(output.name)),
                 .hint = "give the model's outputs names of letters, digits and underscores"});
  }

  void Initialize(int) override {}

  Execution Execute(const std::vector<Tensor>& inputs, int repeat) override {
    for (size_t i = 0; i < inputs.size(); ++i)
      PushData(QnnFloats(model().inputs[i], inputs[i]).bytes().view(),
               fmt::format("input_{}.raw", i));
    Execution execution;
    for (int run = 0; run < repeat; ++run) {
      device_.Run({"rm", "-rf", "output"});  // So that an earlier answer cannot pass for this one.
      const auto start = std::chrono::steady_clock::now();
      device_.Run({"env", "LD_LIBRARY_PATH=.", "ADSP_LIBRARY_PATH=.", "./qnn-net-run", "--backend",
                   "libQnnHtp.so", "--retrieve_context", "context.bin", "--input_list",
                   "input_list.txt", "--output_dir", "output"});
      execution.cost.runs.push_back(
          std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count());
    }
    const std::string listing = device_.Run({"find", "output/Result_0", "-type", "f"});
    std::set<std::string_view> unclaimed;
    for (const std::string_view line : SplitLines(listing)) unclaimed.insert(line);
    for (const ModelPort& port : model().outputs) {
      device_.Pull(ClaimFile(port, unclaimed), local_ / "output.raw");
      Bytes data(ReadFile(local_ / "output.raw"));
      const TensorType floats{DType::kF32, port.type.shape};
      if (data.size() != floats.bytes()) {
        Fail(code::kDeviceFailed, "the device gave {} bytes for output '{}', not {}", data.size(),
             Printable(port.name), floats.bytes());
      }
      execution.outputs.push_back(FromQnnFloats(port, Tensor(floats, std::move(data))));
    }
    return execution;
  }

  AdbFolder device_;
  TempDir local_;
  std::function<void()> checkpoint_;
};

}  // namespace

std::unique_ptr<Runner> LoadOnQnn(CompiledModel model, const Path& runtime,
                                  const RunnerOptions& options) {
  if (options.device != "adb" && !options.device.starts_with("adb:")) {
    Fail(code::kInvalidOption, "QNN's runtime runs on a phone: add --device adb");
  }
  for (const char* needed : {"qnn-net-run", "libQnnHtp.so"}) {
    if (exists(runtime / needed)) continue;
    throw Error({.code = code::kMissingFile,
                 .message = fmt::format("'{}' has no {}", Printable(runtime.string()), needed),
                 .hint = "copy qnn-net-run, libQnnHtp.so, libQnnSystem.so and your SoC's Stub and "
                         "Skel libraries there from the QNN SDK"});
  }
  const Path context = model.folder / (model.name + ".qnn.bin");
  if (!exists(context)) {
    throw Error({.code = code::kMissingFile,
                 .message = fmt::format("there is no {}.qnn.bin to run", model.name),
                 .hint = "compile with --emit qnn; a model with nodes on the CPU gives only "
                         "NAME.qnn.onnx, which ONNX Runtime runs"});
  }
  return std::make_unique<QnnRunner>(std::move(model), context, runtime, options);
}

}  // namespace ingot
