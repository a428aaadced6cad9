#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "codegen/loops/emitter.h"
#include "codegen/mlf/mlf.h"
#include "codegen/package/api.h"
#include "passes/import/context.h"
#include "passes/quantize/quantize.h"
#include "support/samples/samples.h"

namespace ingot {

// One of the shapes at which a library holds its model, with NAME_LABEL_run and so on.
struct LabelledShapes {
  std::string label;
  decltype(ImportOptions::input_shapes) input_shapes;  // Added to the model's.
};

struct QuantizationOptions {
  quantize::Options method;
  PictureOptions pictures;
  std::vector<std::vector<SampleFile>> samples;  // To calibrate on.
};

// What lies between the sensor and the model's first input.
struct SensorOptions {
  int stream_axis = 0;
  int64_t stream_step = 0;        // Zero if each run takes a whole window.
  std::string front_end, camera;  // "KIND,SETTING=VALUE,...".
  std::optional<Bytes> preprocess;
};

// Zero means the target's own limit, if it has one.
struct Limits {
  int64_t ram_bytes = 0;
  int64_t flash_bytes = 0;
  int64_t cycles = 0, microseconds = 0;  // For one run, as estimated.
};

// What the report of code that is in the field says of it.
struct ShippedCode {
  struct Layer {
    std::string kernel, operands, assumes;
  };
  std::string target, weights_layout;
  std::vector<Layer> layers;
};

struct PassOptions {
  int level = 3;
  std::vector<std::string> disabled;
  bool dump = false;  // Writes NAME.passes/NN-PASS.txt: the graph after each pass.
};

// What to make beside the C.
struct OutputOptions {
  // Fills CompilerResult::link_parts. The host can then build them, so sizes of code are exact.
  bool link_parts = false;
  std::optional<MlfOptions> archive;   // NAME.tar, in microTVM's format.
  std::vector<std::string> platforms;  // Whose libraries the folder is to be; see LibraryPlatforms.
  std::optional<ShippedCode> update_of;  // The weights must serve this code.
};

// Everything but the model's files that decides a compile's output. Plain data.
struct CompilerOptions {
  std::string name = "model";  // A C identifier.
  std::string target = "c";    // These two as ParseTarget takes them; never "host".
  std::string float_abi;
  ImportOptions model;
  std::vector<LabelledShapes> shapes;
  std::optional<QuantizationOptions> quantization;
  SensorOptions sensor;
  Goal goal = Goal::kSpeed;
  Limits limits;
  ApiOptions api;
  PassOptions passes;
  OutputOptions outputs;
};

// As --optimize spells it.
std::string_view GoalName(Goal goal);

// The limits that hold: those `asked`, or else the target's. Zero for none.
Limits LimitsOn(const Target& target, Limits asked);

// `options` with what they imply. Throws `invalid-option` for any that cannot be served.
CompilerOptions SettleOptions(CompilerOptions options);

}  // namespace ingot
