#include "client/commands/quantize_flags.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "support/samples/listing.h"
#include "support/units.h"

namespace ingot::cli {
namespace {

// With their names and digests, this many fit in a request.
constexpr size_t kMostCalibrationFiles = 5000;

// One number, or one per channel.
Flags::Setter NumbersInto(google::protobuf::RepeatedField<double>* field, bool inverted = false) {
  return [=](const std::string& text) {
    field->Clear();
    for (const std::string& item : ListFlag(text)) {
      field->Add(inverted ? 1 / NumberFlag(item) : NumberFlag(item));
    }
  };
}

// What was chosen to meet a limit, and what other choices gave.
std::string GoalSummary(const Json& quantization) {
  if (!quantization.contains("error")) return "";
  const auto percent = [](const Json& error) {
    return error.is_number() ? fmt::format("{:.3g}%", 100 * error.get<double>()) : "infinite";
  };
  std::map<std::string, int> layers;
  for (const Json& layer : quantization.value("weights", Json::array()))
    ++layers[layer["precision"]];
  if (quantization.contains("kept_float"))
    layers["float32"] = static_cast<int>(quantization["kept_float"].size());
  std::string text = "Error on the samples: " + percent(quantization["error"]);
  for (const auto& [precision, count] : layers)
    text += fmt::format("; layers in {}: {}", precision, count);
  std::vector<std::vector<std::string>> rows = {{"weights tried", "error"}};
  for (const Json& trial : quantization.value("trade", Json::array()))
    rows.push_back({FormatByteSize(trial["weight_bytes"].get<int64_t>()), percent(trial["error"])});
  return text + "\n" + (rows.size() > 1 ? FormatTable("rr", rows) : "");
}

}  // namespace

void QuantizeFlags::Define(Flags& flags) {
  v1::Quantization& q = quantization_;
  flags.Choice("--quantize", {"8a8w", "16a8w", "f16w", "8w", "4w", "d8a8w", "d8a4w", "auto"},
               "Quantise a float model: the bits of its activations (a) and weights (w)",
               q.mutable_scheme());
  flags.Add("--calibration", "DIR", "Samples of the inputs: pictures, .npy, .npz or an input list",
            &calibration_);
  flags.Add("--max-error", "SHARE", "How far outputs may be off on those samples, such as 0.01",
            [&q](const std::string& text) { q.set_max_error(NumberFlag(text)); });
  flags.Choice("--ranges", {"mse", "minmax", "percentile"},
               "How to choose each tensor's range (default: mse, the least squared error)",
               q.mutable_ranges());
  flags.Add("--percentile", "P", "The percentage of values that a range keeps (default: 99.999)",
            [&q](const std::string& text) {
              q.set_percentile(NumberFlag(text));
              if (q.ranges().empty()) q.set_ranges("percentile");
            });
  flags.Add("--no-bias-correction", "", "Leave the mean error of rounded weights uncorrected",
            [&q](const std::string&) { q.set_no_bias_correction(true); });
  flags.Add("--integer-io", "", "Make the inputs and outputs integers too",
            [&q](const std::string&) { q.set_integer_io(true); });
  flags
      .Add("--keep-float", "NODE_OR_TYPE,...", "Leave these nodes or operator types in float",
           [&q](const std::string& text) {
             for (const std::string& name : ListFlag(text)) q.add_keep_float(Printable(name));
           })
      .Repeated();
  flags.Add("--layer-errors", "", "Measure each quantised layer against the float model",
            [&q](const std::string&) { q.set_layer_errors(true); });
}

void QuantizeFlags::DefinePictureFlags(Flags& flags) {
  flags.Choice("--resize", {"stretch", "crop"}, "How to fit pictures of another size to the model",
               pictures_.mutable_resize());
  flags.Choice("--layout", {"nchw", "nhwc"},
               "Where a picture's channels go (default: by the shape)", pictures_.mutable_layout());
  flags.Add("--mean", "R,G,B", "Taken from each pixel, which lies in 0..1 (default: 0)",
            NumbersInto(pictures_.mutable_mean()));
  flags.Add("--scale", "R,G,B", "What each pixel is then multiplied by (default: 1)",
            NumbersInto(pictures_.mutable_scale()));
  flags.Add("--std", "R,G,B", "Instead of --scale: what it is divided by",
            NumbersInto(pictures_.mutable_scale(), /*inverted=*/true));
  flags.Add("--bgr", "", "Put blue first", [this](const std::string&) { pictures_.set_bgr(true); });
}

void QuantizeFlags::Check() const {
  if (!quantization_.scheme().empty()) {
    const std::string& scheme = quantization_.scheme();
    if (!calibration_.empty() || (scheme != "8a8w" && scheme != "16a8w" && scheme != "auto"))
      return;
    Fail(kUsageError, "--quantize needs samples of the inputs: add --calibration DIR");
  }
  if (!calibration_.empty() || quantization_.ByteSizeLong() > 0) {
    Fail(kUsageError,
         "--calibration and the flags that go with it need --quantize 8a8w, 16a8w or auto");
  }
}

bool QuantizeFlags::CalibratesOnPictures(const FileTree& tree) const {
  if (calibration_.empty()) return false;
  for (const ListedSample& sample : ListSamples(calibration_, SampleRole::kInput, tree)) {
    for (const ListedSample::File& file : sample.files) {
      const DataKind kind = DataKindOf(file.path);
      if (kind == DataKind::kPicture || kind == DataKind::kOther) return true;
    }
  }
  return false;
}

void QuantizeFlags::AddTo(const FileTree& tree, JobFiles& files,
                          v1::CompileOptions& request) const {
  if (quantization_.scheme().empty()) return;
  v1::Quantization& q = *request.mutable_quantization() = quantization_;
  if (calibration_.empty()) return;
  *q.mutable_pictures() = pictures_;
  // A new sample changes the folder or its list, so build systems and `watch` must see those too.
  files.DependOn(calibration_);
  const Path list = calibration_ / "input_list.txt";
  if (tree.IsFolder(calibration_) && tree.IsFile(list)) files.DependOn(list);
  size_t count = 0;
  for (const ListedSample& listed : ListSamples(calibration_, SampleRole::kInput, tree)) {
    count += listed.files.size();
    if (count > kMostCalibrationFiles) {
      throw Error({.code = code::kOverLimit,
                   .message = fmt::format("'{}' has more than {} files of samples",
                                          calibration_.string(), kMostCalibrationFiles),
                   .hint = "a few hundred typical samples are enough"});
    }
    v1::Sample& sample = *q.add_calibration();
    for (const ListedSample::File& file : listed.files) {
      v1::Sample::Part& part = *sample.add_parts();
      // The last folder tells the samples of subfolders apart.
      part.set_name(
          Printable((file.path.parent_path().filename() / file.path.filename()).string()));
      part.set_input(Printable(file.port));
      *part.mutable_file() = files.Add(file.path);
    }
  }
}

std::string LayerErrorTable(const Json& report) {
  if (!report.contains("quantization")) return "";
  std::string goal = GoalSummary(report["quantization"]);
  if (!report["quantization"].contains("layers")) return goal;
  const Json& layers = report["quantization"]["layers"];
  const auto worst = std::min_element(
      layers.begin(), layers.end(), [](auto& a, auto& b) { return a["alone_db"] < b["alone_db"]; });
  std::vector<std::vector<std::string>> rows = {{"node", "type", "alone", "accumulated"}};
  for (const Json& layer : layers) {
    rows.push_back({layer["node"], layer["type"],
                    fmt::format("{:.1f} dB", layer["alone_db"].get<double>()),
                    fmt::format("{:.1f} dB", layer["accumulated_db"].get<double>())});
  }
  return goal + fmt::format(
                    "{}\nSignal to noise; higher is better. To spare the noisiest layer, add "
                    "--keep-float '{}'\n",
                    FormatTable("llrr", rows), (*worst)["node"].get<std::string>());
}

}  // namespace ingot::cli
