#include "codegen/package/report.h"

#include <nlohmann/json.hpp>

#include "codegen/package/header.h"

namespace ingot {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kReportFormat = 1;

Json PortJson(const Port& port, const TensorType& type) {
  Json json = {{"name", port.name}, {"dtype", DTypeName(type.dtype)}, {"shape", type.shape}};
  if (!port.signature_name.empty()) json["signature_name"] = port.signature_name;
  if (port.quantization) {
    json["scale"] = port.quantization->scale;
    json["zero_point"] = port.quantization->zero_point;
  }
  return json;
}

// Kernels keep their arrays in scratch, so their frames, with the C library's, stay within a fixed
// allowance. Only the run function's argument lists and row counters grow with the model.
int64_t StackBound(const CompiledProgram& compiled) {
  constexpr int64_t kFrames = 1024;
  size_t most = 0;
  for (const Step& step : compiled.program.steps) {
    size_t words = step.inputs.size() + step.outputs.size();
    for (const int32_t group : step.Groups()) words += 4 + compiled.layers[group].blocks.size();
    most = std::max(most, words);
  }
  return kFrames + 4 * static_cast<int64_t>(most);
}

Json ProgramReport(const CompiledProgram& compiled, const WeightLayout& weights) {
  const Target& target = compiled.target;
  Json report = {{"format", kReportFormat}, {"name", compiled.name}, {"target", target.name}};
  report["cflags"] = target.cflags;
  report["ldflags"] = Json::array({"-lm"});
  if (compiled.arena_options.threads > 1 && target.may_be_posix())
    report["ldflags"].push_back("-pthread");

  report["inputs"] = report["outputs"] = Json::array();
  for (size_t i = 0; i < compiled.model.inputs.size(); ++i) {
    report["inputs"].push_back(PortJson(compiled.model.inputs[i], compiled.InputType(i)));
  }
  for (size_t i = 0; i < compiled.model.outputs.size(); ++i) {
    report["outputs"].push_back(PortJson(compiled.model.outputs[i], compiled.OutputType(i)));
  }
  report["arena_bytes"] = PortLayout(compiled).arena_bytes;
  if (compiled.external_io) report["run_io_arena_bytes"] = compiled.arena.bytes;
  report["fast_arena_bytes"] = compiled.arena.fast_bytes;
  report["state_bytes"] = compiled.arena.state_bytes;
  if (!target.may_be_posix()) report["stack_bytes"] = StackBound(compiled);
  report["weight_bytes"] = weights.bytes;
  report["threads"] = compiled.arena_options.threads;

  report["layers"] = Json::array();
  for (const Layer& layer : compiled.layers) {
    report["layers"].push_back(
        {{"nodes", layer.nodes}, {"kernel", layer.kernel->id}, {"macs", layer.macs}});
  }
  return report;
}

// What the shapes have in common stays at the top, and the rest goes in the list "shapes".
Json ShapesReport(const PlacedPrograms& programs) {
  Json report = ProgramReport(*programs.front().compiled, programs.front().weights);
  for (const PlacedProgram& program : programs) {
    const Json whole = ProgramReport(*program.compiled, program.weights);
    Json shape = {{"label", program.compiled->label}};
    for (const char* key : {"name", "inputs", "outputs", "arena_bytes", "run_io_arena_bytes",
                            "fast_arena_bytes", "state_bytes", "stack_bytes", "layers"}) {
      if (whole.contains(key)) shape[key] = whole[key];
      report.erase(key);
    }
    report["shapes"].push_back(std::move(shape));
  }
  report["name"] = programs.front().compiled->Library();
  report["arena_bytes"] = LargestArena(programs);
  return report;
}

}  // namespace

std::string ReportText(const PlacedPrograms& programs) {
  const PlacedProgram& first = programs.front();
  const Json report = first.compiled->label.empty() ? ProgramReport(*first.compiled, first.weights)
                                                    : ShapesReport(programs);
  return report.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

}  // namespace ingot
