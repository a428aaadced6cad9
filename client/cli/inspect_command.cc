#include <nlohmann/json.hpp>

#include "client/cli/compile_flags.h"
#include "client/cli/compile_report.h"
#include "client/cli/subcommand.h"
#include "html/model_view.h"
#include "support/text.h"
#include "support/units.h"

namespace ingot::cli {
namespace {

std::string PortTable(const Json& report) {
  std::vector<std::vector<std::string>> rows;
  for (const std::string side : {"input", "output"}) {
    for (const Json& port : report.value(side + "s", Json::array())) {
      rows.push_back({side, port.value("name", ""),
                      port.value("dtype", "") + port.value("shape", Json::array()).dump()});
      if (!port.contains("scale")) continue;
      rows.back().push_back(fmt::format("scale {}, zero point {}", port["scale"].dump(),
                                        port.value("zero_point", Json(0)).dump()));
    }
  }
  return FormatTable("llll", rows);
}

std::string LayerTable(const v1::CompileResult& result, const Json& report) {
  std::vector<std::vector<std::string>> rows = {
      {"#", "nodes", "kernel", "inputs", "outputs", "MACs", "RAM", "flash"}};
  int64_t macs = 0;
  for (const v1::Layer& layer : result.layers()) {
    rows.push_back({std::to_string(rows.size() - 1), Excerpt(layer.nodes(), 44), layer.emitter(),
                    Excerpt(fmt::format("{}", fmt::join(layer.inputs(), " ")), 44),
                    Excerpt(fmt::format("{}", fmt::join(layer.outputs(), " ")), 44),
                    std::to_string(layer.macs()), FormatByteSize(layer.live_bytes()),
                    FormatByteSize(layer.weight_bytes())});
    macs += layer.macs();
  }
  rows.push_back({"", "whole model", "", "", "", std::to_string(macs),
                  FormatByteSize(report.value("arena_bytes", int64_t{0})),
                  FormatByteSize(report.value("weight_bytes", int64_t{0}))});
  return FormatTable("rllllrrr", rows);
}

class InspectCommand final : public Subcommand {
 public:
  void Define(Flags& flags) override {
    compile_.Define(flags);
    flags.Add("--html", "FILE", "Also write a page, with a picture of the arena over time", &page_);
  }

  ExitStatus Run(Context& context) override {
    CompileJob job = compile_.Job(/*output_dir=*/{});
    job.details.set_layers(true);
    const CompileOutcome outcome = CompileOrThrow(context, job);
    AddOutcomeToResult(context, outcome);
    Json& layers = context.result()["layers"] = Json::array();
    for (const v1::Layer& layer : outcome.result.layers()) {
      // These take the place of the report's layers, so they must have all of their fields.
      layers.emplace_back(JsonOf(layer))["kernel"] = layer.symbol().substr(outcome.name.size() + 1);
    }

    const Json report = Json::parse(outcome.result.report());
    context.Print(PortTable(report) + "\n" + LayerTable(outcome.result, report));
    if (!page_.empty()) {
      context.own_files().Write(page_, ModelView(outcome.result).AsPage(outcome.name), IsOwnPage);
    }
    context.Say(Summarize(outcome));
    return kDone;
  }

 private:
  CompileFlags compile_;
  Path page_;
};

}  // namespace

std::unique_ptr<Subcommand> MakeInspect() { return std::make_unique<InspectCommand>(); }

}  // namespace ingot::cli
