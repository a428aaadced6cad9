#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/files.h"
#include "support/model_port.h"
#include "support/tensor.h"

namespace ingot {

// What a compile left in an output folder, as its report describes it.
struct CompiledModel {
  // Reads `folder`/`name`.json. Throws `invalid-input` if that is not a report.
  static CompiledModel Load(const Path& folder, std::string_view name);
  // For files that lie elsewhere or nowhere. `folder` and `sources` are left empty.
  static CompiledModel FromReport(std::string_view report);

  // The position of the input called `input_name`. Throws, listing the names, if there is none.
  int InputIndex(std::string_view input_name) const;
  // Whether the shape of an input or an output varies.
  bool varies() const;
  // The prefix of the header's macros.
  std::string MacroPrefix() const;

  std::string name;
  std::string target;  // The core with its features.
  std::string core;    // Such as "cortex-m4", "aarch64" or "c"; suits FindToolchain.
  std::string board;   // The chip or board that it was compiled for, if any.
  std::string estimate_basis;
  std::vector<std::string> cflags;
  std::vector<std::string> ldflags;
  std::vector<ModelPort> inputs;
  std::vector<ModelPort> outputs;
  std::vector<std::string> layers;  // The model's nodes in each layer.
  int64_t arena_bytes = 0;
  int64_t state_bytes = 0;
  int64_t weight_bytes = 0;
  bool has_fast_arena = false;

  Path folder;  // Absolute; holds NAME.h.
  std::vector<Path> sources;
};

// C that defines the table of `harness/ingot_model.h`, through which model-independent programs
// reach these models.
std::string ModelTableSource(const std::vector<CompiledModel>& models);

// The compiler flag that makes `model` call `ingot_layer_done` after each layer.
std::string LayerHookFlag(const CompiledModel& model);

}  // namespace ingot
