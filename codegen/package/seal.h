#pragma once

#include <cstdint>
#include <string>

#include "codegen/loops/c_writer.h"
#include "codegen/package/weights.h"

// The seal: five little-endian words that end a library's weights, and tie them to its code.
//
//   the format | the layout id, in two words | a CRC-32 of all bytes before it | that CRC again
//
// The source that includes NAME_weights.bin supplies the last word itself, so the two CRCs differ
// if the assembler found the file of another compile.
namespace ingot {

inline constexpr int64_t kSealBytes = 20;

// A digest of all that the code assumes of the weights, and of nothing that retraining changes.
uint64_t LayoutId(const PlacedPrograms& programs);

// The seal for weights whose CRC-32 is `checksum`, which becomes the seal's own.
std::string MakeSeal(uint64_t layout_id, uint32_t& checksum);

// C conditions: that the seal at `address` is of weights for this code; and, far slower, that no
// byte of the weights at `address` is damaged.
std::string SealMatches(std::string_view address, const WeightLayout& weights);
std::string WeightsAreIntact(std::string_view address, const WeightLayout& weights);

}  // namespace ingot
