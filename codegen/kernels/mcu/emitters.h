#pragma once

#include <vector>

#include "codegen/loops/emitter.h"

// Integer kernels for microcontrollers and for the portable `c` target.
namespace ingot::mcu {

// QConv with constant weights: convolutions of every kind, and fully connected layers.
const Emitter& ConvEmitter();

// All of the above. Empty for a hosted target.
std::vector<const Emitter*> Emitters(const Target& target);

}  // namespace ingot::mcu
