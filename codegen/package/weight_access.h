#pragma once

#include <map>
#include <string>

#include "codegen/loops/c_writer.h"
#include "codegen/package/weights.h"

// How NAME.c reaches its weights: as an array that is linked in, through a pointer, or through a
// callback that reads each step's share into a staging area at the end of the arena.
namespace ingot {

// The size of that area.
int64_t StagingBytes(const CompiledProgram& compiled);

class WeightAccess {
 public:
  WeightAccess(const CompiledProgram& compiled, const WeightLayout& weights);

  void WriteDeclarations(CWriter& c) const;
  // Statements for init, and for the start of a run, that return unless the weights may be used.
  void WriteAdoption(CWriter& c) const;
  void WriteCheck(CWriter& c) const;
  // A statement that copies from the weights, or else returns.
  void WriteCopy(CWriter& c, std::string_view to, std::string_view offset, int64_t bytes) const;
  // NAME_input_quantization and NAME_output_quantization, if the weights hold those.
  void WriteQuantizationFunctions(CWriter& c) const;

  // Makes the weights of `step` readable. Until the next call, Address then gives C for the block
  // of that step which is stored at `offset`.
  void WriteFetch(CWriter& c, const Step& step);
  std::string Address(int64_t offset, int64_t within = 0) const;

 private:
  std::string Staging(int64_t within) const;

  const CompiledProgram& compiled_;
  const WeightLayout& weights_;
  std::string refusal_;
  std::string staging_;
  std::map<int64_t, int64_t> staged_;
};

}  // namespace ingot
