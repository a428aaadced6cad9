#pragma once

#include <span>
#include <string>
#include <vector>

#include "codegen/loops/c_writer.h"
#include "codegen/package/compiled.h"
#include "support/embedded.h"

// Writing C in TVM's conventions, for both executors.
namespace ingot::mlf {

// An input or an output, under a name that is a C identifier and unique among its kind.
struct TvmPort {
  std::string name;
  TensorType type;
};
std::vector<TvmPort> TvmInputs(const CompiledProgram& compiled);
std::vector<TvmPort> TvmOutputs(const CompiledProgram& compiled);

// DLPack's description of an element. TVM's bool is one unsigned bit, stored in a byte.
struct DlType {
  uint8_t code, bits;
};
DlType DlTypeOf(DType type);

// The types and helpers that the functions below rely on.
std::string_view AbiSource();

// Defines a packed function that takes tensors of these sizes. `body` sees their elements as
// `data[i]`, and returns the status.
void WritePackedFunction(CWriter& c, const std::string& symbol, const std::vector<int64_t>& sizes,
                         const CWriter::Body& body);

// Defines `tvmgen_NAME___tvm_main__(inputs..., outputs...)` on a static arena, and its packed form
// `symbol`. Returns the first one's signature.
std::string WriteWholeModel(CWriter& c, const CompiledProgram& compiled, const std::string& symbol);

struct RegisteredFunction {
  std::string name;
  std::string symbol;
};
void WriteSystemLibrary(CWriter& c, const std::vector<RegisteredFunction>& functions);

}  // namespace ingot::mlf

namespace ingot {
std::span<const EmbeddedFile> MlfGlueFiles();
}
