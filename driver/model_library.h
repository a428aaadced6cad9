#pragma once

#include "codegen/package/compiled.h"
#include "driver/compiler.h"

namespace ingot {

// `options` with what an archive needs: weights as C and, for the graph executor, whole buffers.
// Throws `invalid-option` for options that contradict that.
CompilerOptions OptionsForModelLibrary(CompilerOptions options);

// As PackageModel, and also writes NAME.tar.
CompilerResult PackageModelLibrary(const CompiledProgram& compiled, const CompilerOptions& options,
                                   CompilerHost& host, FileSink& sink);

}  // namespace ingot
