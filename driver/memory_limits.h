#pragma once

#include "codegen/package/compiled.h"
#include "codegen/package/weights.h"
#include "driver/compiler.h"

namespace ingot {

// The limits from the options, or else from the target. Zero for none.
int64_t RamLimit(const Target& target, const CompilerOptions& options);
int64_t FlashLimit(const Target& target, const CompilerOptions& options);

// Whether the programs' weights and a generous estimate of their code exceed the flash limit. Only
// a C compiler knows the true size, so this may steer a compile but not refuse it.
bool MayExceedFlash(const std::vector<std::unique_ptr<CompiledProgram>>& programs,
                    const CompilerOptions& options);

// These throw `does-not-fit`, naming what takes the room.
void CheckRam(const CompiledProgram& compiled, const CompilerOptions& options);
void CheckFlash(const CompiledProgram& compiled, const WeightLayout& weights,
                const CompilerOptions& options);

}  // namespace ingot
