#pragma once

#include <vector>

#include "codegen/package/compiled.h"
#include "driver/compiler.h"

// The stages of CompileModel, for callers that start from a graph or package it in another way.
namespace ingot {

// Reads the file with the options' shapes, bindings, cuts and states.
Model ImportModel(const Bytes& file, const CompilerOptions& options, CompilerHost& host,
                  std::vector<Diagnostic>& notes);

// Rewrites, groups, lowers and plans. `sink` takes only the graphs of `dump_passes`.
// The result does not move, since its packed blocks refer to its groups.
std::unique_ptr<CompiledProgram> LowerModel(Model model, const CompilerOptions& options,
                                            CompilerHost& host, FileSink& sink);

// Writes the C library, and checks it against the flash limit.
CompilerResult PackageModel(const CompiledProgram& compiled, const CompilerOptions& options,
                            CompilerHost& host, FileSink& sink);

}  // namespace ingot
