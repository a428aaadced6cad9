#pragma once

#include <functional>
#include <string>

#include "codegen/package/weights.h"

// How the weights reach the linker.
namespace ingot {

// Writes NAME_weights.c, and with `incbin` NAME_weights.bin. `fill` adds and seals the programs.
// Without `incbin`, `copy` also gets the bytes, unless it is null.
void WriteWeights(const CompiledProgram& compiled, FileSink& sink,
                  const std::function<void(WeightStream&)>& fill, std::string* copy = nullptr);

// For an array of `bytes`: its linker section, and the C that defines the pointer through which a
// very large one is reached (nothing for any other).
std::string WeightsSection(const CompiledProgram& compiled, int64_t bytes);
std::string FarWeightsPointer(const CompiledProgram& compiled, int64_t bytes);

// How other files declare the array, and an expression for its first byte.
std::string WeightsDeclaration(const CompiledProgram& compiled, int64_t bytes);
std::string WeightsAddress(const CompiledProgram& compiled, int64_t bytes);

}  // namespace ingot
