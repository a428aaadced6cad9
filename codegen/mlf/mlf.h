#pragma once

#include <map>
#include <string>

#include "codegen/package/compiled.h"
#include "support/bytes.h"
#include "support/file_sink.h"

namespace ingot {

struct MlfOptions {
  bool graph_executor = false;           // Otherwise the AOT executor.
  std::map<std::string, Bytes> runtime;  // The user's TVM runtime, by relative path; often empty.
};

// Writes NAME.tar in microTVM's Model Library Format, version 7. Equal arguments give equal bytes.
// `package` holds the files that WritePackage made of `compiled`, with weights as C.
void WriteModelLibrary(const CompiledProgram& compiled,
                       const std::map<std::string, std::string>& package, int64_t weight_bytes,
                       const MlfOptions& options, FileSink& sink);

}  // namespace ingot
