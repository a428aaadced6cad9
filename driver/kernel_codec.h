#pragma once

#include <string>
#include <string_view>

#include "codegen/loops/emitter.h"

// A lowered kernel as the cache stores it. The format needs no version of its own: the compiler's
// id is in every key.
namespace ingot {

std::string EncodeKernel(const KernelCode& code);
KernelCode DecodeKernel(std::string_view text);

}  // namespace ingot
