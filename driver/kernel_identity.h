#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "support/tensor.h"

namespace ingot {

struct KernelSpec;

// What a tuning record is about. Unlike a kernel's cache key, it outlasts a change of the compiler.
struct KernelIdentity {
  std::string emitter;
  std::string target;
  std::string goal;
  int threads = 1;
  std::vector<std::string> operations;
  std::vector<TensorType> operands;  // Its inputs, constants and output.
  std::map<std::string, int64_t> facts;
};

KernelIdentity IdentifyKernel(std::string_view emitter, const KernelSpec& spec, int threads);

}  // namespace ingot
