#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "support/tensor.h"

namespace ingot {

struct KernelSpec;

// What a tuning record is about. Unlike a kernel's cache key, it must outlast the compiler that
// wrote it, so it holds only what bears on the choice of a schedule, in words of its own. Two
// kernels may share one, since no schedule changes a result. To change it, raise its version and
// teach wire::KernelId to read the last one.
struct KernelIdentity {
  std::string emitter;
  std::string target;
  std::string goal;
  int threads = 1;
  std::vector<std::string> operations;  // "version 2", and then a line for each.
  std::vector<TensorType> operands;     // Its inputs, constants and output.
  std::map<std::string, int64_t> facts;
};

KernelIdentity IdentifyKernel(std::string_view emitter, const KernelSpec& spec, int threads);

}  // namespace ingot
