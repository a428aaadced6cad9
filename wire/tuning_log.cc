#include "wire/tuning_log.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "support/text.h"

namespace ingot::wire {
namespace {

using LogJson = nlohmann::ordered_json;
using Record = v1::TuningRecord;
using NamedIntegers = google::protobuf::Map<std::string, int64_t>;
using CostList = google::protobuf::RepeatedField<int64_t>;

constexpr int kRecordFormat = 1;
constexpr size_t kMostRecordBytes = 64 << 10;
constexpr size_t kMostLineBytes = 1 << 20;
constexpr size_t kMostLineWarnings = 20;
constexpr int kMostNesting = 16;
// Up to here, a count survives being written as seconds.
constexpr int64_t kLargestCount = int64_t{1} << 50;
constexpr double kFailureSeconds = 1e9;
// AutoTVM's costs are seconds, so an instruction or a cycle is written as a nanosecond.
constexpr double kCostsPerSecond = 1e9;
constexpr std::string_view kUnitNames[] = {"", "nanoseconds", "instructions",
                                           "emulated_nanoseconds", "estimated_cycles"};

std::map<std::string, int64_t> InOrder(const NamedIntegers& values) {
  return {values.begin(), values.end()};
}

std::vector<double> SecondsOf(const CostList& costs) {
  std::vector<double> seconds;
  for (const int64_t cost : costs) seconds.push_back(static_cast<double>(cost) / kCostsPerSecond);
  return seconds;
}

LogJson InputJson(const v1::KernelDescription& kernel) {
  LogJson arguments = LogJson::array();
  for (const auto& operand : kernel.operands()) {
    const std::vector<int64_t> shape(operand.shape().begin(), operand.shape().end());
    arguments.push_back(LogJson::array({"TENSOR", shape, operand.dtype()}));
  }
  // AutoTVM's tools tell kernels apart by these arguments alone.
  arguments.push_back(KernelId(kernel).Hex().substr(0, 16));
  return LogJson::array({"c -keys=cpu -model=" + kernel.target(), "ingot." + kernel.emitter(),
                         arguments, LogJson::object()});
}

LogJson KernelJson(const v1::KernelDescription& kernel) {
  const std::vector<std::string> operations(kernel.operations().begin(), kernel.operations().end());
  return {{"emitter", kernel.emitter()},   {"target", kernel.target()},
          {"optimize", kernel.optimize()}, {"threads", kernel.threads()},
          {"operations", operations},      {"facts", InOrder(kernel.facts())}};
}

int64_t IntegerFrom(const LogJson& json) {
  if (!json.is_number_integer()) Fail(kBadRecord, "a whole number is something else");
  return json.get<int64_t>();
}

int64_t CountFrom(const LogJson& json, double scale) {
  const double count = json.get<double>() * scale;
  if (!(count >= 0 && count <= kLargestCount)) Fail(kBadRecord, "a time is out of range");
  return std::llround(count);
}

const LogJson::array_t& ArrayFrom(const LogJson& json) {
  if (!json.is_array()) Fail(kBadRecord, "a list is something else");
  return json.get_ref<const LogJson::array_t&>();
}

void ReadNamed(const LogJson& json, NamedIntegers& values) {
  if (!json.is_object()) Fail(kBadRecord, "an object is something else");
  for (const auto& [name, value] : json.items()) values[name] = IntegerFrom(value);
}

void ReadCosts(const LogJson& json, CostList& costs) {
  for (const LogJson& seconds : ArrayFrom(json)) costs.Add(CountFrom(seconds, kCostsPerSecond));
}

void ReadKernel(const LogJson& json, const LogJson& arguments, v1::KernelDescription& kernel) {
  kernel.set_emitter(json.at("emitter").get<std::string>());
  kernel.set_target(json.at("target").get<std::string>());
  kernel.set_optimize(json.at("optimize").get<std::string>());
  kernel.set_threads(std::clamp<int64_t>(IntegerFrom(json.at("threads")), 0, INT32_MAX));
  for (const LogJson& line : ArrayFrom(json.at("operations"))) {
    kernel.add_operations(line.get<std::string>());
  }
  ReadNamed(json.at("facts"), *kernel.mutable_facts());
  for (const LogJson& argument : ArrayFrom(arguments)) {
    if (!argument.is_array()) continue;
    auto& operand = *kernel.add_operands();
    for (const LogJson& size : ArrayFrom(argument.at(1))) operand.add_shape(IntegerFrom(size));
    operand.set_dtype(argument.at(2).get<std::string>());
  }
}

void ReadResult(const LogJson& result, const LogJson& ours, Record& record) {
  const int64_t outcome = std::clamp<int64_t>(IntegerFrom(result.at(1)), -1, INT32_MAX);
  record.set_outcome(static_cast<Record::Outcome>(outcome));
  if (outcome == Record::OUTCOME_OK) ReadCosts(result.at(0), *record.mutable_costs());
  record.set_spent_milliseconds(CountFrom(result.at(2), 1e3));
  record.set_unix_milliseconds(CountFrom(result.at(3), 1e3));

  const std::string unit = ours.at("unit");
  const auto* const found = std::find(std::begin(kUnitNames), std::end(kUnitNames), unit);
  record.set_unit(static_cast<v1::CostUnit>(found - std::begin(kUnitNames)));
  ReadCosts(ours.at("default_costs"), *record.mutable_default_costs());
  record.set_extra_ram_bytes(IntegerFrom(ours.at("extra_ram_bytes")));
  record.set_extra_weight_bytes(IntegerFrom(ours.at("extra_weight_bytes")));
  record.set_final(ours.at("final").get<bool>());
}

LogJson ParseLogLine(std::string_view line) {
  if (line.size() > kMostLineBytes) Fail(kBadRecord, "it is longer than 1 MiB");
  // Copying a deeply nested value would overflow the stack.
  const auto limit_depth = [](int depth, LogJson::parse_event_t, LogJson&) {
    if (depth > kMostNesting) Fail(kBadRecord, "it is nested too deeply");
    return true;
  };
  LogJson json = LogJson::parse(line, limit_depth, /*allow_exceptions=*/false);
  if (!json.is_object()) Fail(kBadRecord, "it is not a whole JSON object");
  return json;
}

Record ParseRecord(std::string_view line) try {
  const LogJson json = ParseLogLine(line);
  if (!json.contains("ingot")) Fail(kBadRecord, "it is another tuner's record");
  const LogJson& ours = json.at("ingot");
  if (const int64_t format = IntegerFrom(ours.at("format")); format != kRecordFormat) {
    Fail(kBadRecord, "it has format {}, and this version of Ingot reads {}", format, kRecordFormat);
  }
  Record record;
  ReadKernel(ours.at("kernel"), json.at("input").at(2), *record.mutable_kernel());
  record.set_device_class(ours.at("device_class").get<std::string>());
  record.set_index(IntegerFrom(json.at("config").at("index")));
  for (const LogJson& knob : ArrayFrom(json.at("config").at("entity"))) {
    (*record.mutable_schedule())[knob.at(0).get<std::string>()] = IntegerFrom(knob.at(2));
  }
  ReadNamed(ours.at("default_schedule"), *record.mutable_default_schedule());
  ReadResult(json.at("result"), ours, record);
  CheckRecord(record);
  return record;
} catch (const LogJson::exception& error) {
  const std::string_view reason = error.what();
  Fail(kBadRecord, "{}", reason.substr(reason.find(' ') + 1));
}

// Version 1 of a kernel's identity had no stamp, and lines such as
//   %2:int8[1,8,8,4] = pool max size=[2,2] stride=[2,2] dilation=[1,1] pad=[0,0][0,0] (%0)
// between those of its inputs and outputs. driver/kernel_identity.cc writes today's.
std::vector<std::string> TodaysOperations(const v1::KernelDescription& kernel) {
  constexpr std::string_view kOthers[] = {"broadcast", "cast",    "concat",   "gather",  "iota",
                                          "normalize", "pad",     "qadd",     "qmul",    "qsub",
                                          "reduce",    "reshape", "scan",     "scatter", "slice",
                                          "softmax",   "top_k",   "transpose"};
  const auto& lines = kernel.operations();
  if (lines.empty() || !lines[0].starts_with("inputs ")) return {lines.begin(), lines.end()};
  std::vector<std::string> operations = {"version 2"};
  for (const std::string_view line : lines) {
    const size_t colon = line.find(':'), equals = line.find(" = ");
    if (equals == line.npos || colon > equals) continue;
    const std::string_view text = line.substr(equals + 3);
    std::string_view name = text.substr(0, text.find(' ')), window;
    if (const size_t size = text.find(" size="), pad = text.find(" pad=");
        size < pad && pad != text.npos)
      window = text.substr(size, text.find(' ', pad + 1) - size);
    if (std::ranges::count(kOthers, name) > 0) name = "other";
    operations.push_back(
        fmt::format("{}{} -> {}", name, window, line.substr(colon + 1, equals - colon - 1)));
  }
  return operations;
}

}  // namespace

Digest KernelId(const v1::KernelDescription& kernel) {
  Hasher hasher;
  hasher.Field(fmt::format("{} {} {} {}", kernel.emitter(), kernel.target(), kernel.optimize(),
                           kernel.threads()));
  hasher.Field(fmt::format("{}", fmt::join(TodaysOperations(kernel), "\n")));
  for (const auto& operand : kernel.operands())
    hasher.Field(fmt::format("{}[{}]", operand.dtype(), fmt::join(operand.shape(), ",")));
  for (const auto& [name, value] : InOrder(kernel.facts())) {
    hasher.Field(fmt::format("{}={}", name, value));
  }
  return hasher.Finish();
}

void CheckRecord(const Record& record) {
  const auto require = [](bool holds, std::string_view otherwise) {
    if (!holds) Fail(kBadRecord, "{}", otherwise);
  };
  const auto is_name = [](const std::string& text) {
    return !text.empty() && text.size() <= 256 && Printable(text) == text;
  };
  const auto is_count = [](int64_t count) { return count >= 0 && count <= kLargestCount; };
  const v1::KernelDescription& kernel = record.kernel();
  require(record.ByteSizeLong() <= kMostRecordBytes, "it is larger than 64 KiB");
  require(is_name(kernel.emitter()) && is_name(kernel.target()) && is_name(kernel.optimize()) &&
              kernel.threads() > 0 && !kernel.operations().empty(),
          "it does not describe its kernel");
  require(is_name(record.device_class()), "it names no device class");
  require(Record::Outcome_IsValid(record.outcome()), "its error number is unknown");
  require(v1::CostUnit_IsValid(record.unit()) && record.unit() != v1::COST_UNIT_UNSPECIFIED,
          "its unit is unknown");
  require(record.costs().empty() == (record.outcome() != Record::OUTCOME_OK) &&
              record.costs_size() == record.default_costs_size(),
          "it does not have one cost of the default's for each of its own");
  for (const CostList* costs : {&record.costs(), &record.default_costs()}) {
    for (const int64_t cost : *costs) require(cost > 0 && is_count(cost), "a cost is out of range");
  }
  require(is_count(record.spent_milliseconds()) && is_count(record.unix_milliseconds()),
          "a time is out of range");
}

std::string FormatRecord(const Record& record) {
  LogJson entity = LogJson::array();
  for (const auto& [knob, value] : InOrder(record.schedule())) {
    entity.push_back(LogJson::array({knob, "ot", value}));
  }
  const bool failed = record.outcome() != Record::OUTCOME_OK;
  const LogJson json = {
      {"input", InputJson(record.kernel())},
      {"config", {{"index", record.index()}, {"code_hash", nullptr}, {"entity", entity}}},
      {"result", LogJson::array({failed ? std::vector{kFailureSeconds} : SecondsOf(record.costs()),
                                 static_cast<int>(record.outcome()),
                                 static_cast<double>(record.spent_milliseconds()) / 1e3,
                                 static_cast<double>(record.unix_milliseconds()) / 1e3})},
      {"version", 0.2},
      {"tvm_version", "ingot"},
      {"ingot",
       {{"format", kRecordFormat},
        {"kernel", KernelJson(record.kernel())},
        {"device_class", record.device_class()},
        {"unit", kUnitNames[v1::CostUnit_IsValid(record.unit()) ? record.unit() : 0]},
        {"default_schedule", InOrder(record.default_schedule())},
        {"default_costs", SecondsOf(record.default_costs())},
        {"extra_ram_bytes", record.extra_ram_bytes()},
        {"extra_weight_bytes", record.extra_weight_bytes()},
        {"final", record.final()}}}};
  return json.dump(-1, ' ', false, LogJson::error_handler_t::replace);
}

TuningLog ParseTuningLog(std::string_view bytes, std::string_view name) {
  const std::string text = DecodeText(bytes, name);
  TuningLog log;
  const auto warn = [&](std::string message) {
    log.warnings.push_back(
        {.severity = Severity::kWarning, .code = kBadRecord, .message = std::move(message)});
  };
  int64_t number = 0;
  for (const std::string_view line : SplitLines(text)) {
    ++number;
    const size_t first = line.find_first_not_of(" \t");
    if (first == std::string_view::npos || line[first] == '#') continue;
    try {
      log.records.push_back(ParseRecord(line));
    } catch (const Error& error) {
      if (++log.skipped_lines > kMostLineWarnings) continue;
      warn(fmt::format("skipped line {} of {}: {}", number, Printable(name), error.what()));
    }
  }
  if (log.skipped_lines > kMostLineWarnings) {
    warn(fmt::format("skipped {} more lines of {}", log.skipped_lines - kMostLineWarnings,
                     Printable(name)));
  }
  return log;
}

}  // namespace ingot::wire
