#pragma once

#include <string>
#include <vector>

#include "driver/compiler.h"
#include "ingot/v1/compiler.pb.h"

namespace ingot {

// The report's `made_by`, as JSON. It holds nothing that the request's cache key does not.
std::string ProvenanceOf(const v1::File& model, v1::CompileOptions options,
                         const std::vector<KernelUse>& kernels);

}  // namespace ingot
