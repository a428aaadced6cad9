#include "devices/microtvm/firmware_runner.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "devices/microtvm/rpc.h"
#include "devices/microtvm/wire.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

using microtvm::RemoteTensor;
using RpcValue = microtvm::Value;

constexpr std::chrono::milliseconds kBoardPatience = std::chrono::seconds(10);
constexpr int kFreshStarts = 4;

uint32_t Crc32Of(const std::vector<Tensor>& tensors) {
  uint32_t crc = ~0u;
  for (const Tensor& tensor : tensors) {
    for (const uint8_t byte : tensor.bytes().view()) {
      crc ^= byte;
      for (int bit = 0; bit < 8; ++bit) crc = (crc & 1) != 0 ? crc >> 1 ^ 0xEDB88320 : crc >> 1;
    }
  }
  return ~crc;
}

class FirmwareRunner : public Runner {
 public:
  FirmwareRunner(std::vector<CompiledModel> models, FirmwareConnection connection,
                 RunnerOptions options)
      : Runner(std::move(models)),
        connection_(std::move(connection)),
        options_(std::move(options)) {
    if (model().varies()) {
      throw Error(
          {.code = code::kInvalidOption,
           .message = "microTVM's protocol has tensors of fixed shapes, but this model's vary",
           .hint = "make a standalone project, or run it with --device qemu"});
    }
    Persistently([&] { Connect(); });
  }

 private:
  // The model's executor on the board.
  struct Executor {
    int64_t run = 0;
    std::vector<RemoteTensor> inputs;
    std::vector<RemoteTensor> outputs;
    int64_t runs = 0;
  };

  void Initialize(int /*index*/) override {
    executor_.reset();
    if (is_foreign_) rpc_.reset();  // TVM's firmware makes one executor in its life.
  }

  Execution Execute(const std::vector<Tensor>& inputs, int repeat) override {
    const bool holds_state = executor_ && model().state_bytes > 0;
    Execution execution;
    Persistently([&] {
      if (!executor_ && holds_state) {
        Fail(code::kDeviceFailed, "the model's state is lost: {}", last_setback_);
      }
      if (!rpc_) Connect();
      if (!executor_) CreateExecutor();
      execution = Attempt(inputs, repeat);
    });
    return execution;
  }

  // Calls `work` until it meets no setback, each time over a new connection.
  void Persistently(const std::function<void()>& work) {
    for (int start = 1;; ++start) {
      try {
        work();
        return;
      } catch (const Error& error) {
        rpc_.reset();
        executor_.reset();
        if (error.diagnostic().code != code::kUnavailable) throw;
        last_setback_ = error.what();
        if (start == kFreshStarts) {
          Fail(code::kDeviceFailed, "gave up after {} tries: {}", start, last_setback_);
        }
      }
    }
  }

  void Connect() {
    rpc_.emplace(microtvm::Link(connection_.open(), options_.checkpoint),
                 std::min(options_.timeout, kBoardPatience));
    const int64_t digest = rpc_->Global("ingot.digest.v1");
    is_foreign_ = digest == 0;
    if (is_foreign_) rpc_->StopResending();
    if (!connection_.digest.empty() &&
        (is_foreign_ || rpc_->Call(digest).text != connection_.digest)) {
      throw Error(Diagnostic{.code = code::kDeviceFailed,
                             .message = "the board's firmware was not built from this model",
                             .hint = "flash it with `ingot project create`, `build` and `flash`"});
    }
  }

  std::vector<RemoteTensor> FindTensors(int64_t getter, const std::vector<ModelPort>& ports) {
    std::vector<RemoteTensor> tensors;
    for (const ModelPort& port : ports) {
      tensors.push_back(rpc_->Call(getter, {RpcValue::Int(tensors.size())}).tensor);
      if (tensors.back().bytes() != port.type.bytes()) {
        Fail(code::kDeviceFailed, "the firmware's tensor '{}' has {} bytes, and the model's has {}",
             Printable(port.name), tensors.back().bytes(), port.type.bytes());
      }
    }
    return tensors;
  }

  void CreateExecutor() {
    const int64_t library = rpc_->Call(rpc_->Global("runtime.SystemLib")).number;
    // TVM's firmware would halt over the missing metadata.
    if (is_foreign_ &&
        rpc_->Function(library, fmt::format("tvmgen_{}_get_c_metadata", model().name)) == 0) {
      throw Error(Diagnostic{.code = code::kDeviceFailed,
                             .message = "the firmware has no AOT executor for this model",
                             .hint = "use --executor aot with the packed interface"});
    }
    const int64_t module =
        rpc_->Call(rpc_->Global("tvm.aot_executor.create"),
                   {RpcValue::Module(library), RpcValue::Cpu(), RpcValue::String(model().name)})
            .number;
    executor_ = {.run = rpc_->Function(module, is_foreign_ ? "run" : "ingot.run.v1"),
                 .inputs = FindTensors(rpc_->Function(module, "get_input"), model().inputs),
                 .outputs = FindTensors(rpc_->Function(module, "get_output"), model().outputs)};
  }

  void RunOnForeignFirmware(RunCost& cost) {
    const auto start = Deadline::clock::now();
    rpc_->Call(executor_->run, {}, options_.timeout);
    cost.runs.push_back(std::chrono::nanoseconds(Deadline::clock::now() - start).count());
  }

  // Returns the checksum of the outputs. The run's number keeps a resent request from running
  // twice.
  uint32_t RunOnOurFirmware(uint32_t input_checksum, RunCost& cost) {
    const RpcValue answer = rpc_->Call(
        executor_->run, {RpcValue::Int(++executor_->runs), RpcValue::Int(input_checksum)},
        options_.timeout);
    microtvm::WireReader words(answer.text);
    const auto output_checksum = static_cast<uint32_t>(words.Take<uint64_t>());
    const double nanoseconds_per_tick = 1e9 / std::max<uint64_t>(words.Take<uint64_t>(), 1);
    const auto take_time = [&] {
      return TruncateToInt(words.Take<uint64_t>() * nanoseconds_per_tick);
    };
    cost.runs.push_back(take_time());
    if (options_.profile) cost.layers.resize(model().layers.size());
    for (int64_t& layer : cost.layers) layer += take_time();
    return output_checksum;
  }

  Execution Attempt(const std::vector<Tensor>& inputs, int repeat) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      rpc_->Write(executor_->inputs[i], inputs[i].bytes().view());
    }
    Execution execution;
    if (connection_.emulated) execution.cost.unit = CostUnit::kEmulatedNanoseconds;
    const uint32_t input_checksum = Crc32Of(inputs);
    std::optional<uint32_t> output_checksum;
    for (int i = 0; i < repeat; ++i) {
      if (is_foreign_) {
        RunOnForeignFirmware(execution.cost);
      } else {
        output_checksum = RunOnOurFirmware(input_checksum, execution.cost);
      }
    }
    for (int64_t& layer : execution.cost.layers) layer /= repeat;
    for (size_t i = 0; i < model().outputs.size(); ++i) {
      execution.outputs.emplace_back(model().outputs[i].type,
                                     Bytes(rpc_->Read(executor_->outputs[i])));
    }
    if (output_checksum && *output_checksum != Crc32Of(execution.outputs)) {
      Fail(code::kUnavailable, "the outputs were damaged on the way");
    }
    return execution;
  }

  const FirmwareConnection connection_;
  const RunnerOptions options_;
  std::optional<microtvm::RpcClient> rpc_;
  bool is_foreign_ = false;
  std::optional<Executor> executor_;
  std::string last_setback_;
};

}  // namespace

std::unique_ptr<Runner> ConnectToFirmware(std::vector<CompiledModel> models,
                                          FirmwareConnection connection,
                                          const RunnerOptions& options) {
  return std::make_unique<FirmwareRunner>(std::move(models), std::move(connection), options);
}

}  // namespace ingot
