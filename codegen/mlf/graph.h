#pragma once

#include <string>
#include <vector>

#include "codegen/package/compiled.h"

namespace ingot::mlf {

// A model as TVM's graph executor runs it: one packed function per kernel, on whole buffers that
// never overlap, with packed weights as parameters.
//
// That executor has no branches, loops or state. A model that needs them becomes one operator, with
// its weights linked in.
struct ExecutorGraph {
  bool is_one_operator = false;
  std::string json;
  std::string params;
  std::string source;  // The packed functions and the system library. To follow NAME.h.
  std::vector<std::string> functions;

  struct Storage {
    int64_t bytes = 0;
    std::string input;  // The input or the parameter that it holds, if any.
  };
  std::vector<Storage> storage;
  int64_t parameter_bytes = 0;
  int64_t workspace_bytes = 0;  // Of what is neither an input, an output nor a parameter.
};
ExecutorGraph MakeExecutorGraph(const CompiledProgram& compiled);

struct Parameter {
  std::string name;
  Bytes data;
};
// TVM's file of named tensors. Each is a flat array of bytes.
std::string ParamsFile(const std::vector<Parameter>& parameters);

}  // namespace ingot::mlf
