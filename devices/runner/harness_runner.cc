#include "devices/runner/harness_runner.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "devices/runner/harness/protocol.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

constexpr std::chrono::milliseconds kCheckpointInterval(100);
// Starting an emulator on a busy machine must not count against a short limit on one run.
constexpr std::chrono::milliseconds kStartAllowance = std::chrono::seconds(60);

// The statuses that the inputs cause.
std::string_view MeaningOfStatus(int32_t status) {
  return status == -6   ? ": an index is out of range"
         : status == -7 ? ": shapes disagree, or the model is not valid at them"
         : status == -8 ? ": a size has outgrown its bound; see --max-shape and --input-shape"
                        : "";
}

std::string DescribeFailure(const harness_record& record, const HarnessProgram& program) {
  const auto status = static_cast<int32_t>(record.value);
  switch (record.kind) {
    case HARNESS_INIT_FAILED:
      return fmt::format("the model's init function returned {}", status);
    case HARNESS_RUN_FAILED:
      return fmt::format("the model's run function returned {}{}", status, MeaningOfStatus(status));
    case HARNESS_WROTE_BEFORE:
      return fmt::format("the model wrote {} bytes before its arena", record.value);
    case HARNESS_WROTE_AFTER:
      return fmt::format("the model wrote {} bytes past its arena", record.value);
    case HARNESS_NO_MEMORY:
      return fmt::format("the device has no room for {} more bytes", record.value);
    case HARNESS_FAULT: {
      const std::string function = program.FunctionAt(record.value);
      return fmt::format("the processor faulted at {:#x}{}{} (fault status {:#x})", record.value,
                         function.empty() ? "" : " in ", function, record.detail);
    }
    default:
      return "the device's program sent something other than an answer";
  }
}

}  // namespace

HarnessRunner::HarnessRunner(std::vector<CompiledModel> models, RunnerOptions options,
                             HarnessProgram program, Command command, CostUnit unit,
                             std::optional<CycleTrace> trace)
    : Runner(std::move(models)),
      options_(std::move(options)),
      program_(std::move(program)),
      command_(std::move(command)),
      unit_(unit),
      trace_(std::move(trace)) {}

void HarnessRunner::Initialize(int index) {
  if (!std::exchange(in_step_, false)) process_.emplace(command_);
  Request(HARNESS_SELECT, index);
  Expect(HARNESS_READY);
  in_step_ = true;
}

Runner::Execution HarnessRunner::Execute(const std::vector<Tensor>& inputs, int repeat) {
  in_step_ = false;
  if (trace_) trace_->Clear();
  Request(HARNESS_RUN, repeat);
  const auto shape_type = [](const TensorType& type) {
    return TensorType{DType::kI32, {type.rank()}};
  };
  for (const Tensor& input : inputs) {
    if (model().varies())
      Send(Tensor::FromInts(shape_type(input.type()), input.shape()).bytes().view());
    Send(input.bytes().view());
  }

  Execution execution{.cost = {.unit = unit_}};
  for (int i = 0; i < repeat; ++i) execution.cost.runs.push_back(Expect(HARNESS_RAN));
  for (size_t i = 0; i < model().layers.size(); ++i) {
    const int64_t sum = Expect(HARNESS_LAYER);
    if (options_.profile) execution.cost.layers.push_back(sum / repeat);
  }
  const auto receive = [&](const TensorType& type) {
    return Tensor(type, Bytes(Receive(type.bytes(), options_.timeout + kStartAllowance)));
  };
  for (const ModelPort& output : model().outputs) {
    const Shape shape =
        model().varies() ? receive(shape_type(output.type)).ToInts() : output.type.shape;
    if (!output.Takes(shape)) {
      Stop();
      Fail(code::kDeviceFailed, "the model gave [{}] for {}", fmt::join(shape, ","),
           output.TypeText());
    }
    execution.outputs.push_back(receive({output.type.dtype, shape}));
  }
  Expect(HARNESS_READY);
  in_step_ = true;
  if (trace_) trace_->Read(execution.cost);
  return execution;
}

void HarnessRunner::Request(uint32_t command, uint32_t argument) {
  const harness_record request{.kind = command, .detail = argument};
  Send({reinterpret_cast<const char*>(&request), sizeof request});
}

void HarnessRunner::Send(std::string_view data) {
  // If the program has died, the next Receive finds out why.
  process_->Write(data, DeadlineAfter(options_.timeout + kStartAllowance));
}

std::string HarnessRunner::Receive(size_t size, std::chrono::milliseconds timeout) {
  const Deadline deadline = DeadlineAfter(timeout);
  std::string data;
  while (data.size() < size) {
    if (options_.checkpoint) options_.checkpoint();
    const auto piece =
        process_->Read(size - data.size(), std::min(deadline, DeadlineAfter(kCheckpointInterval)));
    if (!piece) FailOnExit();
    if (piece->empty() && Deadline::clock::now() >= deadline) {
      Stop();
      throw Error(Diagnostic{
          .code = code::kDeviceFailed,
          .message = fmt::format("the model did not finish within {} s", timeout.count() / 1e3),
          .hint = "if it is only slow, raise --timeout"});
    }
    data += *piece;
  }
  return data;
}

int64_t HarnessRunner::Expect(uint32_t kind) {
  const auto timeout = kind == HARNESS_RAN ? options_.timeout : options_.timeout + kStartAllowance;
  harness_record record{};
  std::memcpy(&record, Receive(sizeof record, timeout).data(), sizeof record);
  if (record.kind == kind) return static_cast<int64_t>(record.value);
  Stop();
  Fail(code::kDeviceFailed, "{}", DescribeFailure(record, program_));
}

void HarnessRunner::FailOnExit() {
  const ProcessResult result = process_->Finish(DeadlineAfter(std::chrono::seconds(10)));
  throw Error(Diagnostic{.code = code::kDeviceFailed,
                         .message = fmt::format("the model's process {}", result.Describe()),
                         .notes = result.LogLines()});
}

}  // namespace ingot
