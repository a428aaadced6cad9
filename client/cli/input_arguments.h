#pragma once

#include <map>
#include <string>
#include <vector>

#include "devices/runner/compiled_model.h"

namespace ingot::cli {

// Reads arguments of the form [NAME=]FILE_OR_VALUES. Those without a name take the inputs that no
// name took, in order. The result is by input index, and need not cover every input.
std::map<int, Tensor> ReadInputArguments(const CompiledModel& model,
                                         const std::vector<std::string>& arguments);

}  // namespace ingot::cli
