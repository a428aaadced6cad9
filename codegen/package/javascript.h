#pragma once

#include "codegen/package/compiled.h"
#include "support/file_sink.h"

namespace ingot {

// For WebAssembly: NAME.mjs, which loads and runs the built model, and its types in NAME.d.mts.
void WriteJavaScript(const CompiledProgram& compiled, FileSink& sink);

}  // namespace ingot
