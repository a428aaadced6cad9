#include "driver/report.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "support/boards.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kReportFormat = 1;

std::string ReportText(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

Json PortJson(const PortReport& port) {
  Json json = {
      {"name", port.name}, {"dtype", DTypeName(port.type.dtype)}, {"shape", port.type.shape}};
  if (port.least_shape) json["min_shape"] = *port.least_shape;
  if (port.quantization) {
    json["scale"] = port.quantization->scale;
    json["zero_point"] = port.quantization->zero_point;
  }
  if (!port.signature_name.empty()) json["signature_name"] = port.signature_name;
  if (port.sample_rate > 0) json["sample_rate"] = port.sample_rate;
  if (!port.labels.empty()) json["labels"] = port.labels;
  return json;
}

Json PortsJson(const ProgramReport& program) {
  Json json = {{"inputs", Json::array()}, {"outputs", Json::array()}};
  for (const PortReport& port : program.inputs) json["inputs"].push_back(PortJson(port));
  for (const PortReport& port : program.outputs) json["outputs"].push_back(PortJson(port));
  return json;
}

Json ProgramJson(const ProgramReport& program, const Board* board) {
  Json json = PortsJson(program);
  json["arena_bytes"] = program.arena_bytes;
  if (program.run_io_arena_bytes) json["run_io_arena_bytes"] = *program.run_io_arena_bytes;
  json["fast_arena_bytes"] = program.fast_arena_bytes;
  json["state_bytes"] = program.state_bytes;
  if (program.stack_bytes) json["stack_bytes"] = *program.stack_bytes;
  if (program.own_arena_bytes) json["own_arena_bytes"] = *program.own_arena_bytes;
  if (program.scratch_bytes) json["scratch_bytes"] = *program.scratch_bytes;
  if (program.cycles_estimate > 0) json["cycles_estimate"] = program.cycles_estimate;
  if (program.cycles_estimate > 0 && board != nullptr && board->megahertz > 0)
    json["milliseconds_estimate"] =
        std::ceil(static_cast<double>(program.cycles_estimate) / board->megahertz) / 1e3;
  json["layers"] = Json::array();
  for (const LayerReport& layer : program.layers) {
    json["layers"].push_back(
        {{"nodes", layer.nodes}, {"kernel", layer.kernel}, {"macs", layer.macs}});
    if (!layer.operands.empty())
      json["layers"].back().update({{"operands", layer.operands}, {"assumes", layer.assumes}});
    if (layer.cycles_estimate > 0) json["layers"].back()["cycles_estimate"] = layer.cycles_estimate;
  }
  return json;
}

Json QuantizationJson(const QuantizationReport& quantization) {
  Json json = {{"scheme", quantization.scheme}, {"samples", quantization.samples}};
  for (const QuantizationReport::Layer& layer : quantization.layers) {
    json["layers"].push_back({{"node", Printable(layer.node)},
                              {"type", Printable(layer.type)},
                              {"alone_db", layer.alone_db},
                              {"accumulated_db", layer.accumulated_db}});
  }
  if (quantization.error) json["error"] = *quantization.error;
  for (const QuantizationReport::Weights& layer : quantization.weights) {
    json["weights"].push_back({{"node", Printable(layer.node)},
                               {"type", Printable(layer.type)},
                               {"precision", layer.precision},
                               {"bytes", layer.bytes}});
  }
  for (const QuantizationReport::Trial& trial : quantization.trade)
    json["trade"].push_back({{"weight_bytes", trial.weight_bytes}, {"error", trial.error}});
  for (const std::string& node : quantization.kept_float)
    json["kept_float"].push_back(Printable(node));
  return json;
}

}  // namespace

std::string WriteReport(const Report& report, FileSink& sink) {
  Json json = {{"format", kReportFormat},
               {"name", report.name},
               {"target", report.target},
               {"cflags", report.cflags},
               {"ldflags", report.ldflags},
               {"threads", report.threads},
               {"weight_bytes", report.weight_bytes},
               {"weights_layout", report.weights_layout}};
  if (!report.board.empty()) json["board"] = report.board;
  if (!report.estimate_basis.empty()) json["estimate_basis"] = report.estimate_basis;
  if (report.flash_bytes) json["flash_bytes"] = *report.flash_bytes;
  for (const ProgramReport& program : report.programs) {
    if (program.label.empty()) {
      json.update(ProgramJson(program, FindBoard(report.board)));
      continue;
    }
    json["arena_bytes"] = std::max(json.value("arena_bytes", int64_t{0}), program.arena_bytes);
    Json shape = {{"label", program.label}, {"name", report.name + "_" + program.label}};
    shape.update(ProgramJson(program, FindBoard(report.board)));
    json["shapes"].push_back(std::move(shape));
  }
  if (report.quantization) json["quantization"] = QuantizationJson(*report.quantization);
  for (const auto& [kind, text] : report.backends) json["backends"][kind] = Json::parse(text);
  if (!report.made_by.empty()) json["made_by"] = Json::parse(report.made_by);
  if (!report.files.empty()) json["files"] = report.files;
  std::string text = ReportText(json);
  sink.WriteText(report.name + ".json", text);
  return text;
}

std::string PortsText(const Report& report) {
  Json json = Json::array();
  for (const ProgramReport& program : report.programs) json.push_back(PortsJson(program));
  return ReportText(json);
}

}  // namespace ingot
