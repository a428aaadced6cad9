#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "codegen/package/link_parts.h"
#include "passes/import/custom_operator.h"
#include "support/bytes.h"
#include "support/diagnostic.h"
#include "support/digest.h"
#include "support/file_sink.h"
#include "support/tensor.h"

namespace ingot {

class Emitter;
struct KernelSpec;
struct Knob;
struct Model;

// Everything but files that decides a compile's output. The same options and files give the same
// bytes.
struct CompilerOptions {
  std::string name = "model";  // A C identifier.
  std::string target = "c";    // As typed, with features; never "host".
  std::string float_abi;       // "hard", "softfp", "soft", or empty for the target's default.

  std::map<std::string, Shape> input_shapes;
  // If any, the library has the functions NAME_LABEL_run and so on for each label, in place of
  // NAME_run. A label's input shapes are added to `input_shapes`.
  std::vector<std::pair<std::string, std::map<std::string, Shape>>> shapes;
  std::map<std::string, Bytes> bindings;  // Input name to the contents of a tensor file.
  std::vector<std::string> cut_at;
  std::string signature;
  std::vector<std::pair<std::string, std::string>> states;  // Output name, input name.
  std::map<std::string, CustomOperator> custom_operators;   // By the operator's name.

  // If set, replaces the imported model. Takes the operator type of each node, and `name`.
  std::function<Model(Model, const std::map<std::string, std::string>&, const std::string&,
                      std::vector<Diagnostic>& notes)>
      quantize;

  bool external_io = false;
  std::optional<bool> incbin;      // The target's default if unset.
  std::string optimize = "speed";  // Or "size", or "ram".
  int64_t ram_limit = 0;           // Bytes. Zero means the target's own limit, if it has one.
  int64_t flash_limit = 0;
  int64_t fast_arena = 0;  // Bytes of quicker memory that the caller can give.
  int threads = 1;
  bool self_test = false;

  int opt_level = 3;
  std::vector<std::string> disabled_passes;
  bool dump_passes = false;  // Also writes NAME.passes/NN-PASS.txt: the graph after each pass.
  bool link_parts = false;   // Also fills CompilerResult::link_parts.

  bool model_library = false;  // Also writes NAME.tar, in microTVM's format, with the next two.
  bool graph_executor = false;
  std::map<std::string, Bytes> tvm_runtime;
};

// A cache key whose parts have names, so that a miss can be explained.
struct KernelKey {
  std::vector<std::pair<std::string, std::string>> parts;

  Digest digest() const;
};

// What a compile needs from its surroundings. Called from the compiling thread only.
class CompilerHost {
 public:
  virtual ~CompilerHost() = default;

  // A file that the model names (ONNX external data), relative to the model's folder, or nothing
  // if it does not exist. `path` is already known to stay inside that folder.
  virtual std::optional<Bytes> ReadFile(const std::string& path) = 0;

  // The value stored under `key`, or else the result of `lower`, which is then stored. Called once
  // per distinct kernel. `label` names the first model node that uses the kernel.
  virtual std::string GetOrLower(const KernelKey& key, const std::string& label,
                                 const std::function<std::string()>& lower) = 0;

  // May change `schedule`, which starts as the emitter's preferred choice for each of `knobs`.
  // Called once per distinct kernel. `spec.schedule` is empty.
  virtual void ChooseSchedule(const Emitter& /*emitter*/, const KernelSpec& /*spec*/,
                              const std::vector<Knob>& /*knobs*/,
                              std::map<std::string, int64_t>& /*schedule*/) {}

  // Called often, with the name of the stage at work. Throw an Error from it to cancel.
  virtual void Checkpoint(std::string_view stage) = 0;
};

// A buffer's place in the arena, and how many layers it lasts for.
struct ArenaBlock {
  TensorType type;
  int64_t offset = 0;
  int layers = 1;
};

// One kernel call, in running order.
struct LayerReport {
  std::string nodes;    // The model's nodes that it computes.
  std::string emitter;  // "general", or the name of the tuned emitter.
  std::string symbol;
  std::vector<TensorType> inputs;
  std::vector<TensorType> outputs;
  int64_t macs = 0;
  int64_t live_bytes = 0;  // Arena bytes in use while it runs.
  int64_t weight_bytes = 0;
  std::vector<ArenaBlock> blocks;  // Those that no earlier layer needs.
};

struct CompilerResult {
  std::string report;                   // The text of NAME.json.
  std::vector<Diagnostic> diagnostics;  // Warnings and notes.
  std::vector<LayerReport> layers;
  LinkParts link_parts;
};

// Compiles the TFLite or ONNX file `model` and writes the output folder's files to `sink`.
// Throws an Error that holds every problem found if the model or the options are refused.
// Any number of compiles may run at once.
CompilerResult CompileModel(const Bytes& model, const CompilerOptions& options, CompilerHost& host,
                            FileSink& sink);

// A digest of the compiler's own sources. Part of every cache key.
std::string_view CompilerId();

}  // namespace ingot
