#pragma once

#include <optional>
#include <string>

#include "codegen/kernels/vector/panels.h"

namespace ingot::simd {

// Products of bytes that are summed in int16, which the weights must keep from overflowing.
//
// The instruction adds a *pair* of products. On x86, the pairs of several steps may be added up as
// well, as a *chain*. Its sum wraps, and starts from its *center*: what inputs of 128 would give,
// negated. So it is right if the sizes of its weights add up to less than 256.
//
// What the weights have beyond those limits is *spilled*: left out of the panels, and multiplied
// afterwards in steps of its own.
struct BytePairs {
  // The facts of the fastest form for `panels` of kBytePairs, or none if widening is faster. Tiles
  // take `run` steps without a jump. Rows do not count, so a layer packs alike at every shape.
  static Settings Examine(const Panels& panels, const Convolution& conv, const Simd& simd,
                          int64_t run);
  // For panels that serve `rows`.
  static std::optional<BytePairs> Of(const Settings& facts, int64_t rows);
  // Takes away what Examine gave.
  static void Generalize(Settings& facts);

  Arithmetic arithmetic() const {
    return chain > 1 ? Arithmetic::kByteChains : Arithmetic::kBytePairs;
  }
  // What tiles in effect take from each input.
  int32_t center() const { return chain > 1 ? 128 : 0; }

  // The panels, then where each vector's spills start, then for each spill its step and weights.
  std::string Pack(const Panels& panels, const Convolution& conv, const Simd& simd,
                   Arguments& arguments) const;

  // Fills `centers` for `steps` of the panel at `slice_data`.
  void EmitCenters(CWriter& c, int64_t steps, int64_t vectors) const;
  // Adds the spills of a tile. `table` follows the panels, `vector` counts those of all groups up
  // to the tile's first, and `depth` has all steps of the rows at `input`.
  void EmitSpills(CWriter& c, const Simd& simd, const Tile& tile, std::string_view table,
                  std::string_view vector, const Axis& depth, std::string_view input) const;

  // The steps that tiles sum, and that the weights allow.
  int64_t chain = 1, safe_chain = 1;
  bool spills = false;
};

}  // namespace ingot::simd
