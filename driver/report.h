#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "support/file_sink.h"
#include "support/tensor.h"

// What a compile says about its output, as plain data. report.cc prints it as NAME.json.
namespace ingot {

struct PortReport {
  struct Quantization {
    double scale = 0;
    int64_t zero_point = 0;
  };
  std::string name;
  TensorType type;
  std::optional<Quantization> quantization;
  std::string signature_name;  // These three as in Port.
  int64_t sample_rate = 0;
  std::vector<std::string> labels;
  std::optional<Shape> least_shape;  // If it varies; `type` then has the largest.
};

// A buffer's place in the arena, and how many layers it lasts for.
struct ArenaBlock {
  TensorType type;
  int64_t offset = 0;
  int layers = 1;
};

// One kernel call.
struct LayerReport {
  std::string nodes;    // The model's nodes that it computes.
  std::string emitter;  // "general", or the name of the tuned emitter.
  std::string kernel;   // Its symbol is the library's name, an underscore, and this.
  std::vector<TensorType> inputs;
  std::vector<TensorType> outputs;
  int64_t macs = 0;
  int64_t live_bytes = 0;  // Arena bytes in use while it runs.
  int64_t weight_bytes = 0;
  std::vector<ArenaBlock> blocks;  // Those that no earlier layer needs.
  int64_t cycles_estimate = 0;
  // If the weights are replaceable: the types that the kernel is for, and its facts about values.
  std::string operands, assumes;
};

// The model at one shape.
struct ProgramReport {
  std::string label;  // Empty if it is the library's only one.
  std::vector<PortReport> inputs;
  std::vector<PortReport> outputs;
  int64_t arena_bytes = 0;
  std::optional<int64_t> run_io_arena_bytes;
  int64_t fast_arena_bytes = 0;
  int64_t state_bytes = 0;
  std::optional<int64_t> stack_bytes;
  std::optional<int64_t> own_arena_bytes, scratch_bytes;
  std::vector<LayerReport> layers;  // In running order.
  int64_t cycles_estimate = 0;      // For a microcontroller.
};

struct QuantizationReport {
  struct Layer {
    std::string node, type;
    double alone_db = 0, accumulated_db = 0;
  };
  struct Weights {
    std::string node, type, precision;
    int64_t bytes = 0;
  };
  struct Trial {
    int64_t weight_bytes = 0;
    double error = 0;
  };
  std::string scheme;
  int samples = 0;
  std::vector<Layer> layers;
  // What was chosen to meet a goal, and what was measured on the way.
  std::optional<double> error;
  std::vector<Weights> weights;
  std::vector<Trial> trade;
  std::vector<std::string> kept_float;
};

struct Report {
  std::string name;
  std::string target;
  std::vector<std::string> cflags;
  std::vector<std::string> ldflags;
  int threads = 1;
  int64_t weight_bytes = 0;
  std::string weights_layout;  // As the seal has it.
  std::vector<ProgramReport> programs;
  std::optional<QuantizationReport> quantization;
  std::string board;           // The chip or board, if one was named.
  std::string estimate_basis;  // Empty if there are no estimates.

  // Whoever makes more of the compile's files adds these.
  std::optional<int64_t> flash_bytes;
  std::map<std::string, std::string> backends;  // What each says of its own files, as JSON.
  std::vector<std::string> files;
  std::string made_by;  // Which Ingot, model and options, as JSON.
};

// Writes NAME.json, and gives its text.
std::string WriteReport(const Report& report, FileSink& sink);

// A JSON array with the inputs and outputs of each program, as NAME.json has them.
std::string PortsText(const Report& report);

}  // namespace ingot
