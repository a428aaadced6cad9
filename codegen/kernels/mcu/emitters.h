#pragma once

#include <vector>

#include "codegen/loops/emitter.h"

// Integer kernels for microcontrollers and for the portable `c` target.
namespace ingot::mcu {

// QConv with constant weights: convolutions of every kind, and fully connected layers.
const Emitter& ConvEmitter();
// The same for dense layers, with weights that stay as codes of fewer than 8 bits.
const Emitter& CodedConvEmitter();

// QConv with weights that are computed at run time.
const Emitter& MatMulEmitter();
// QAdd and QMul.
const Emitter& ElementwiseEmitter();
// Maximum and average pools, and the sums of means.
const Emitter& PoolEmitter();

// Elementwise functions of one 8-bit tensor.
const Emitter& LookupEmitter();

// All of the above. Empty for a hosted target.
std::vector<const Emitter*> Emitters(const Target& target);

}  // namespace ingot::mcu
