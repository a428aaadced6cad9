#pragma once

#include <memory>
#include <string>

#include "codegen/package/weights.h"

// One program for several instruction sets. Each has a labelled program of its own, the least
// first. The functions of the header choose one at init, and pass every later call on to it.
namespace ingot {

// Whether `programs` differ in their targets, rather than in their shapes.
bool IsCpuChoice(const PlacedPrograms& programs);

struct CpuChoice {
  explicit CpuChoice(const PlacedPrograms& programs);

  // What the header and the report describe: the least program, in an arena that serves any.
  std::shared_ptr<CompiledProgram> facade;
  std::string header, source, kernels;
};

}  // namespace ingot
