#include "html/model_view.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "support/boards.h"
#include "support/timing.h"
#include "support/units.h"

namespace ingot {
namespace {

using ViewLayers = google::protobuf::RepeatedPtrField<v1::Layer>;

// Layers run from left to right, and addresses rise upwards.
class ArenaPicture {
 public:
  explicit ArenaPicture(const ViewLayers& layers) : layers_(layers) {
    for (const v1::Layer& layer : layers) {
      bytes_ = std::max(bytes_, layer.live_bytes());
      for (const v1::ArenaBlock& block : layer.blocks()) {
        bytes_ = std::max(bytes_, block.offset() + block.size());
      }
    }
  }

  Html Draw() const {
    return Html(R"(<figure><svg viewBox="0 0 {} {}" role="img" aria-label="The arena over time">)"
                "\n{}{}{}</svg>\n<figcaption>Each block is a buffer, at its address, over the "
                "layers that need it; point at one for its type. The dashed line is the sum in "
                "use.</figcaption></figure>\n",
                kRight + 10, kBottom + 22, Axes(), Blocks(), LiveLine());
  }

 private:
  static constexpr double kLeft = 70;
  static constexpr double kRight = 1150;
  static constexpr double kTop = 10;
  static constexpr double kBottom = 330;

  double X(double layer) const { return kLeft + (kRight - kLeft) * layer / layers_.size(); }
  double Y(int64_t address) const {
    return kBottom - (kBottom - kTop) * static_cast<double>(address) / static_cast<double>(bytes_);
  }

  Html Axes() const {
    Html axes;
    for (int quarter = 0; quarter <= 4; ++quarter) {
      const int64_t address = bytes_ * quarter / 4;
      axes += Html(R"(<path class="grid" d="M{0} {1:.1f}H{2}"/>)"
                   R"(<text x="{0}" y="{1:.1f}" dx="-6" dy="4" text-anchor="end">{3}</text>)",
                   kLeft, Y(address), kRight, FormatByteSize(address));
    }
    const int stride = layers_.size() / 36 + 1;
    for (int layer = 0; layer < layers_.size(); layer += stride) {
      axes += Html(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", X(layer + 0.5),
                   kBottom + 16, layer);
    }
    return axes;
  }

  Html Blocks() const {
    Html blocks;
    int hue = 25;
    for (int first = 0; first < layers_.size(); ++first) {
      for (const v1::ArenaBlock& block : layers_[first].blocks()) {
        const double top = Y(block.offset() + block.size());
        blocks +=
            Html(R"html(<rect class="block" x="{:.1f}" y="{:.1f}" width="{:.1f}" )html"
                 R"html(height="{:.1f}" fill="hsl({} 55% 58%)"><title>{}: {} at {}, )html"
                 "layers {} to {}</title></rect>\n",
                 X(first), top, X(first + block.layers()) - X(first),
                 std::max(Y(block.offset()) - top, 1.0), hue, block.type(),
                 FormatByteSize(block.size()), block.offset(), first, first + block.layers() - 1);
        hue = (hue + 137) % 360;  // The golden angle keeps neighbours apart.
      }
    }
    return blocks;
  }

  Html LiveLine() const {
    std::string path;
    for (int i = 0; i < layers_.size(); ++i) {
      path += fmt::format("{}{:.1f} {:.1f}H{:.1f}", i == 0 ? 'M' : 'L', X(i),
                          Y(layers_[i].live_bytes()), X(i + 1));
    }
    return Html(R"(<path class="live" d="{}"/>)", path);
  }

  const ViewLayers& layers_;
  int64_t bytes_ = 1;
};

Html PortsOf(const nlohmann::json& report) {
  HtmlTable table("wtwnn", {"", "name", "type", "scale", "zero point"});
  for (const std::string side : {"input", "output"}) {
    for (const nlohmann::json& port : report.value(side + "s", nlohmann::json::array())) {
      const auto field = [&](const char* key) {
        return port.contains(key) ? port[key].dump() : "";
      };
      table.AddRow(side, port.value("name", ""),
                   Html("<code>{}{}</code>", port.value("dtype", ""), field("shape")),
                   field("scale"), field("zero_point"));
    }
  }
  return table.Finish("None.");
}

Html TypeList(const google::protobuf::RepeatedPtrField<std::string>& types) {
  Html list;
  for (const std::string& type : types) list += Html("<code>{}</code> ", type);
  return list;
}

Html LayersOf(const ViewLayers& layers) {
  // A figure over a bar that shows its share of the largest in its column.
  const auto column = [&](int64_t (v1::Layer::*field)() const, std::string (*format)(int64_t)) {
    int64_t largest = 1;
    for (const v1::Layer& layer : layers) largest = std::max(largest, (layer.*field)());
    return [=](const v1::Layer& layer) {
      const int64_t value = (layer.*field)();
      return Html(R"(<span class="share" style="--share:{:.0f}%">{}</span>)",
                  100.0 * static_cast<double>(value) / static_cast<double>(largest), format(value));
    };
  };
  const auto macs = column(&v1::Layer::macs, WithSeparators);
  const auto ram = column(&v1::Layer::live_bytes, FormatByteSize);
  const auto flash = column(&v1::Layer::weight_bytes, FormatByteSize);

  HtmlTable table("ntwttnnn",
                  {"#", "nodes", "kernel", "inputs", "outputs", "MACs", "RAM", "flash"});
  int index = 0;
  for (const v1::Layer& layer : layers) {
    table.AddRow(index++, layer.nodes(), layer.emitter(), TypeList(layer.inputs()),
                 TypeList(layer.outputs()), macs(layer), ram(layer), flash(layer));
  }
  return table.Finish("This model runs no kernel.");
}

}  // namespace

std::string EstimateText(const nlohmann::ordered_json& report) {
  const Board* board = FindBoard(report.value("board", ""));
  const auto cycles = report.value("cycles_estimate", int64_t{0});
  return cycles > 0 ? FormatCycles(cycles, board ? board->megahertz : 0) : "";
}

Html BuildsView(const std::vector<std::pair<std::string, std::string>>& builds) {
  using Costs = std::array<int64_t, 3>;
  std::vector<nlohmann::ordered_json> reports;
  std::vector<Costs> costs;
  for (const auto& [goal, text] : builds) {
    const auto& report = reports.emplace_back(nlohmann::ordered_json::parse(text));
    const auto field = [&](const char* key) { return report.value(key, int64_t{0}); };
    costs.push_back({field("cycles_estimate"), field("arena_bytes"),
                     std::max(field("flash_bytes"), field("weight_bytes"))});
  }
  HtmlTable table("tnnn", {"build", "estimated time", "RAM",
                           reports[0].contains("flash_bytes") ? "flash" : "weights"});
  for (size_t i = 0; i < builds.size(); ++i) {
    bool is_beaten = false;
    for (size_t other = 0; other < builds.size(); ++other) {
      is_beaten = is_beaten || (std::ranges::equal(costs[other], costs[i], std::less_equal()) &&
                                (costs[other] != costs[i] || other < i));
    }
    if (is_beaten) continue;
    table.AddRow(Html("<code>--optimize {}</code>", builds[i].first), EstimateText(reports[i]),
                 FormatByteSize(costs[i][1]), FormatByteSize(costs[i][2]));
  }
  return Html(
      "<h2>Builds to choose between</h2>\n{}<p>Times are by {}. Limits on RAM, flash and latency "
      "give builds between these.</p>\n",
      table.Finish(""), reports[0].value("estimate_basis", ""));
}

Html ModelView(const v1::CompileResult& result) {
  const nlohmann::json report = nlohmann::json::parse(result.report());
  int64_t macs = 0;
  for (const v1::Layer& layer : result.layers()) macs += layer.macs();

  Html view("<h1>{} <span class=\"faint\">for {}</span></h1>\n", report.value("name", ""),
            report.value("target", ""));
  view += HeadlineFigures({{FormatByteSize(report.value("arena_bytes", int64_t{0})), "arena"},
                           {FormatByteSize(report.value("weight_bytes", int64_t{0})), "weights"},
                           {WithSeparators(macs), "MACs per run"},
                           {WithSeparators(result.layers_size()), "layers"},
                           {WithSeparators(result.work().kernels()), "distinct kernels"}});
  if (!result.layers().empty()) {
    view += Html("<h2>The arena over time</h2>\n{}", ArenaPicture(result.layers()).Draw());
  }
  view += Html("<h2>Inputs and outputs</h2>\n{}<h2>Layers</h2>\n{}", PortsOf(report),
               LayersOf(result.layers()));
  return view;
}

}  // namespace ingot
