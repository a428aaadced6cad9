#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "codegen/loops/c_writer.h"
#include "codegen/loops/emitter.h"

// The inner loops of float products on Cortex-M, in inline assembly. codegen/kernels/vector plans
// and finishes these tiles as it does those of one lane anywhere.
namespace ingot::mcu {

// How a tile's weights are stored. Bytes are signed, and their scales apply to the sums.
enum class FloatWeights : uint8_t { kFloat32, kFloat16, kBfloat16, kBytes, kBytesWithZeros };

// From the facts of a kernel of codegen/kernels/vector.
FloatWeights FloatWeightsOf(const Settings& facts);

struct FloatTile {
  struct Loop {
    int64_t count, stride;
  };
  std::vector<int64_t> rows;  // Where each starts, in floats from `a0`.
  int64_t channels = 1;       // `w` has this many weights for each step.
  std::vector<Loop> depth;    // The steps through a row, outermost first.
  int64_t unroll = 1;
  FloatWeights weights = FloatWeights::kFloat32;
};

// Whether Helium computes such a tile, four channels to an instruction.
bool FillsFloatVectors(const Target& target, int64_t rows, int64_t channels);

// Adds the tile's products to the variables that `sum` names: by assembly where the core has a
// better way than compilers find, and by what `in_c` writes wherever that is not built.
void AccumulateFloats(const FloatTile& tile, const Target& target,
                      const std::function<std::string(int64_t row, int64_t channel)>& sum,
                      const CWriter::Body& in_c, CWriter& c);

// Emitter::Cycles for the kernels of one lane: products, which have tiles, and channelwise layers.
double FloatKernelCycles(const KernelSpec& spec);

}  // namespace ingot::mcu
