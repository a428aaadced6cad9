#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "codegen/package/compiled.h"
#include "driver/compiler.h"

namespace ingot {

// Throws `invalid-option` unless the name and the labels of shapes make distinct C identifiers.
void CheckNames(const CompilerOptions& options);

// Calls `lower` with the options of each labelled shape, or once with `options` if there are none.
std::vector<std::unique_ptr<CompiledProgram>> LowerEachShape(
    const CompilerOptions& options,
    const std::function<std::unique_ptr<CompiledProgram>(const CompilerOptions&)>& lower);

}  // namespace ingot
