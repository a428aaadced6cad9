#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codegen/kernels/vector/functions.h"
#include "codegen/kernels/vector/kernel.h"

namespace ingot::simd {

// Turns the accumulators of a QConv into its result: bias, rescale, zero point and clamp, with the
// bits of passes/ir/fixed_point.h.
class Requantizer {
 public:
  // The facts that choose among its methods.
  static Settings Examine(const Graph& graph, const Node& node, const Simd& simd);

  // `channels` gives the layer's channel for each lane of each vector, or -1. `corrections` gives
  // what to add to each channel's bias, and runs when the table is made.
  Requantizer(const op::QConv& conv, const Simd& simd, const Settings& facts, Arguments& arguments,
              std::vector<int64_t> channels, std::function<std::vector<int64_t>()> corrections);

  // At the top of the kernel. Also declares the int32_t `input_zero`.
  void Declare(CWriter& c) const;
  // Once per scope: the vector whose first lane is entry `lane` of `channels` becomes vector 0.
  void Seek(CWriter& c, std::string_view lane) const;
  // An expression for the result.
  std::string Apply(std::string_view sum, int64_t vector) const;
  // Roughly, the instructions of that expression.
  int cost() const;

 private:
  enum Method : uint8_t {
    kGeneral,
    kRightShifts,  // No channel shifts left.
    // One 64-bit multiply-add does both roundings, given a shift right by at least one,
    kFused,      // and accumulators that can be doubled,
    kRectified,  // or a clamp that hides how negative ones round.
    kRaw,
  };

  static int64_t VectorsPerEntry(Method method);
  static void PackLane(Method method, Rescale rescale, int64_t bias, int lanes, int lane,
                       int32_t* entry);

  Simd simd_;
  Method method_;
  std::string argument_;
};

// A QAdd of 8-bit operands, unless it has scales that no converter writes. `add` must outlive it.
std::optional<Formula> QuantizedSum(const op::QAdd& add, const Simd& simd);

}  // namespace ingot::simd
