#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/compile_client.h"
#include "client/commands/compile_flags.h"
#include "devices/runner/compiled_model.h"
#include "support/samples/wav.h"

namespace ingot::cli {

// What a command line gives a model's inputs, by index. It need not cover them all.
struct GivenInputs {
  std::map<int, Tensor> tensors;  // For a WAV file, its start.
  std::map<int, Sound> sounds;
};

// Reads arguments of the form [NAME=]FILE_OR_VALUES. Those without a name take the inputs that no
// name took, in order. `flags` say how pictures are read.
GivenInputs ReadInputArguments(Context& context, const CompiledModel& model,
                               const std::vector<std::string>& arguments,
                               const CompileFlags& flags);

}  // namespace ingot::cli
