#pragma once

#include <string>
#include <vector>

#include "driver/host.h"
#include "driver/report.h"

// The compiler as a library. It knows nothing of the daemon, its cache or its protocol.
namespace ingot {

struct CompilerOptions;  // In driver/options.h.

// One of the output's distinct kernels.
struct KernelUse {
  enum Tuning : uint8_t {
    kNoKnobs,
    kPreferred,  // Tuning knows no faster schedule.
    kTuned,
    kTunedTooBig,  // The fastest that tuning knows would exceed a limit.
  };
  KernelKey key;
  std::string label;  // The first of the model's nodes that use it.
  bool cached = false;
  Tuning tuning = kNoKnobs;
};

// Plain data.
struct CompilerResult {
  Report report;                        // For the caller to add to, and then to write.
  std::vector<Diagnostic> diagnostics;  // Warnings and notes.
  std::vector<KernelUse> kernels;       // In order of first use.
  LinkParts link_parts;
};

// Compiles the TFLite or ONNX `file` and writes the output folder's files, all but the report, to
// `sink`. The same file, options and answers from the host give the same bytes. Throws an Error
// that holds every problem found if the model or the options are refused. Any number of compiles
// may run at once.
CompilerResult CompileModel(const Bytes& file, const CompilerOptions& options, CompilerHost& host,
                            FileSink& sink);

// A digest of the compiler's own sources. Part of every cache key.
std::string_view CompilerId();

}  // namespace ingot
