#include "passes/import/sensor/sensor.h"

#include "driver/stages.h"
#include "passes/import/import.h"

namespace ingot {
namespace {

// A camera gives the model the pictures that it was calibrated on, unless its flag says otherwise.
std::string CalibratedCameraSettings(const CompilerOptions& options) {
  if (!options.quantization) return "";
  const PictureOptions& pictures = options.quantization->pictures;
  std::string settings = pictures.bgr ? "order=bgr," : "";
  if (!pictures.mean.empty()) settings += fmt::format("mean={},", fmt::join(pictures.mean, ":"));
  if (!pictures.scale.empty()) settings += fmt::format("scale={},", fmt::join(pictures.scale, ":"));
  if (!pictures.layout.empty()) settings += "layout=" + pictures.layout + ",";
  return settings + (pictures.resize == "stretch" ? "crop=none" : "");
}

Model ImportPreprocessing(const Bytes& file, Compilation& c) {
  try {
    return Import(file, {.custom_operators = c.options.model.custom_operators},
                  c.result.diagnostics, {.checkpoint = [&] { c.host.Checkpoint("importing"); }});
  } catch (const Error& error) {
    std::vector<Diagnostic> diagnostics = error.diagnostics();
    for (Diagnostic& one : diagnostics)
      one.notes.emplace_back(
          "in the model of --preprocess, which must be one file with fixed shapes");
    throw Error(std::move(diagnostics));
  }
}

}  // namespace

ImportedModel SensorStage(ImportedModel imported, Compilation& c) {
  const SensorOptions& options = c.options.sensor;
  Model& model = imported.model;
  const int fronts =
      !options.front_end.empty() + !options.camera.empty() + options.preprocess.has_value();
  if (fronts > 1)
    Fail(code::kInvalidOption, "give only one of --front-end, --camera and --preprocess");
  if ((fronts > 0 || options.stream_step != 0) &&
      (model.inputs.empty() || model.inputs[0].least_shape))
    Fail(code::kInvalidOption, "a sensor needs a first input with a fixed shape");
  if (options.stream_step != 0)
    model = sensor::Streamed(model, options.stream_axis, options.stream_step, c.result.diagnostics);
  if (!options.front_end.empty())
    model = sensor::Chained(
        sensor::AudioFrontEnd(options.front_end, model, c.target.has_ample_memory()), model);
  if (!options.camera.empty())
    model = sensor::Chained(
        sensor::CameraFrontEnd(options.camera, CalibratedCameraSettings(c.options), model), model);
  if (options.preprocess)
    model = sensor::Chained(ImportPreprocessing(*options.preprocess, c), model);
  if (c.Runs("alias-views")) model = sensor::WithSlidingStates(model);
  return imported;
}

}  // namespace ingot
