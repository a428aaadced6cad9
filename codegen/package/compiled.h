#pragma once

#include <memory>
#include <string>
#include <vector>

#include "codegen/loops/emitter.h"
#include "codegen/package/api.h"
#include "passes/memory/arena.h"

namespace ingot {

// A distinct lowered kernel.
struct Kernel {
  std::string emitter;
  std::string id;  // A C identifier made from its code. Its symbol is NAME_id.
  KernelSpec spec;
  KernelCode code;
  double cycles = 0;  // An estimate for one call, on a microcontroller.
};

// One call of a kernel.
struct Layer {
  std::shared_ptr<const Kernel> kernel;
  std::vector<PackedBlock> blocks;
  std::string kernel_key;  // The digest of the kernel's key, if its emitter packed the blocks.
  std::string nodes;       // The model's nodes that it computes.
  int64_t macs = 0;
  int64_t rows_per_step = 0;  // If a run goes in steps.
};

// A model that is lowered and planned: all that packaging needs.
struct CompiledProgram {
  std::string name;  // Starts its functions and macros: NAME, or NAME_LABEL.
  // Set if the library holds the model at several shapes, of which this is one.
  std::string label;
  Target target;
  ApiOptions api;
  bool external_io = false;
  bool incbin = false;

  Model model;
  Program program;
  std::vector<Layer> layers;  // One per group of the program.
  ArenaOptions arena_options;
  ArenaPlan arena;
  int64_t staging_offset = 0;                      // See weight_access.h.
  std::optional<std::vector<Constant>> self_test;  // Its expected outputs, if one is wanted.

  const TensorType& InputType(size_t i) const { return model.graph.type(model.graph.inputs[i]); }
  const TensorType& OutputType(size_t i) const { return model.graph.type(model.graph.outputs[i]); }
  // The distinct kernels, in the order of their first calls.
  std::vector<const Kernel*> Kernels() const;
  // `name` in capitals, as macros begin.
  std::string MacroPrefix() const;
  // NAME: it starts the files, and the kernels and weights that all shapes share.
  std::string Library() const;
  // `identifier`, told apart from those of the other shapes in NAME.c.
  std::string Local(std::string_view identifier) const;
};

// `name` in capitals.
std::string MacroPrefixOf(std::string name);

// Where inputs and outputs lie in the arena. With external ones that is after all that a run needs,
// so that callers of NAME_run_io can leave that part out.
struct PortLayout {
  explicit PortLayout(const CompiledProgram& compiled);

  std::vector<int64_t> inputs, outputs;
  int64_t arena_bytes;
};

}  // namespace ingot
