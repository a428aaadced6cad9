#include "client/commands/quantize_flags.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/samples/listing.h"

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

}  // namespace

void QuantizeFlags::Define(Flags& flags) {
  v1::Quantization& q = quantization_;
  flags.Choice("--quantize", {"8a8w", "16a8w"},
               "Quantise a float model to 8-bit weights, and 8- or 16-bit activations",
               q.mutable_scheme());
  flags.Add("--calibration", "DIR", "Samples of the inputs: pictures, .npy, .npz or an input list",
            &calibration_);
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
    if (!calibration_.empty()) return;
    Fail(kUsageError, "--quantize needs samples of the inputs: add --calibration DIR");
  }
  if (!calibration_.empty() || quantization_.ByteSizeLong() > 0) {
    Fail(kUsageError, "--calibration and the flags that go with it need --quantize 8a8w or 16a8w");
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
  if (!report.contains("quantization") || !report["quantization"].contains("layers")) return "";
  const Json& layers = report["quantization"]["layers"];
  const auto worst = std::min_element(
      layers.begin(), layers.end(), [](auto& a, auto& b) { return a["alone_db"] < b["alone_db"]; });
  std::vector<std::vector<std::string>> rows = {{"node", "type", "alone", "accumulated"}};
  for (const Json& layer : layers) {
    rows.push_back({layer["node"], layer["type"],
                    fmt::format("{:.1f} dB", layer["alone_db"].get<double>()),
                    fmt::format("{:.1f} dB", layer["accumulated_db"].get<double>())});
  }
  return fmt::format(
      "{}\nSignal to noise; higher is better. To spare the noisiest layer, add "
      "--keep-float '{}'\n",
      FormatTable("llrr", rows), (*worst)["node"].get<std::string>());
}

}  // namespace ingot::cli
