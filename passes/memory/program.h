#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "passes/group/task.h"

namespace ingot {

using BufferId = int32_t;

enum class Space : uint8_t {
  kArena,
  kFastArena,
  kWeights,  // A constant that a step reads as if it were computed.
  kInput,    // The caller's own memory, with external inputs and outputs.
  kOutput,
};

// Memory that holds one value, and after planning perhaps the views and parts of that value too.
struct Buffer {
  TensorType type;
  Space space = Space::kArena;
  std::optional<Constant> constant;  // In kWeights.
  int port = 0;                      // In kInput and kOutput.
  // A buffer that must have the same address, since control flow can join the two: a loop's carried
  // value before and after a round, a state before and after a run, a result of both branches.
  BufferId twin = -1;

  bool is_npu_region = false;  // What is copied into it gets overwritten, so it cannot be a view.

  // Set by planning.
  int alignment = 1;
  int64_t overread = 0;
  int64_t offset = 0;  // In an arena.
};

struct Ref {
  BufferId buffer = -1;
  int64_t offset = 0;
  bool operator==(const Ref&) const = default;
};

struct RowChain;

struct Step {
  enum Kind : uint8_t {
    kKernel,
    kChain,  // Several kernels that run row by row.
    kCopy,   // Its ends may overlap, or even coincide.
    kCall,
    kCheck,  // Ends the run unless its input is true.
    // These nest as in C. kIf and kLoop test their first input; other inputs only keep memory
    // alive.
    kIf,
    kElse,
    kLoop,
    kEnd,
  };
  Kind kind;
  std::vector<Ref> inputs;
  std::vector<Ref> outputs;
  int32_t group = -1;            // kKernel: which of the program's groups.
  Ref scratch;                   // kKernel and kChain, if they need any.
  int64_t bytes = 0;             // kCopy.
  Fault fault = Fault::kBranch;  // kCheck.
  // kCall. Without one it is an Ethos-U's, on commands, constants and a region, with `scratch` as
  // its second region.
  std::string function;
  std::shared_ptr<const RowChain> chain;  // kChain.

  // The groups that it computes.
  std::vector<int32_t> Groups() const;
};

// A model as one list of steps over buffers.
struct Program {
  std::vector<Graph> groups;  // One per kernel call, in the order of the steps.
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Ref> inputs;
  std::vector<Ref> outputs;
  std::vector<BufferId> states;  // As a run finds them.

  BufferId AddBuffer(Buffer buffer);
};

struct ProgramOptions {
  // Gives the tasks of the model's graph, or of a subgraph, in running order.
  std::function<std::vector<Task>(const Graph&)> partition;
  bool external_io = false;
  // Makes contiguous slices and concatenations copies, which planning can often remove.
  bool views_as_copies = true;
};

Program BuildProgram(const Model& model, const ProgramOptions& options);

}  // namespace ingot
