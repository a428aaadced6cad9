#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "codegen/package/compiled.h"

namespace ingot {

// The head of a kernel's definition or declaration.
std::string KernelSignature(std::string_view symbol);

// A whole translation unit that defines each kernel as PREFIX_id, with all that they need.
std::string KernelsSource(std::string_view prefix, const std::vector<const Kernel*>& kernels);

}  // namespace ingot
