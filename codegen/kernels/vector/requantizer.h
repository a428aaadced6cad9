#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codegen/kernels/vector/epilogue.h"
#include "codegen/kernels/vector/kernel.h"

namespace ingot::simd {

// Turns the accumulators of a QConv into its result: bias, rescale, zero point and clamp, with the
// bits of passes/ir/fixed_point.h.
class Requantizer {
 public:
  // The facts that choose among its methods.
  static Settings Examine(const Graph& graph, const Node& node, const Simd& simd);
  // Keeps only those that other scales and biases would share.
  static void Generalize(Settings& facts);

  // `channels` gives the layer's channel for each lane of each vector, or -1. `corrections` gives
  // what to add to each channel's bias, and runs when the table is made.
  Requantizer(const op::QConv& conv, const Simd& simd, const Settings& facts, Arguments& arguments,
              std::vector<int64_t> channels, std::function<std::vector<int64_t>()> corrections);

  // At the top of the kernel. Also declares the int32_t `input_zero` and `weight_zero`.
  void Declare(CWriter& c) const;
  // Once per scope: the vector whose first lane is entry `lane` of `channels` becomes vector 0.
  void Seek(CWriter& c, std::string_view lane) const;
  // Expressions for what a sum starts from, and for the result.
  std::string Start(int64_t vector) const;
  std::string Apply(std::string_view sum, int64_t vector) const;
  // Whether Store can be used: it narrows four vectors at once, which takes fewer instructions.
  bool CanStore(const Epilogue& epilogue) const {
    return SizeOf(epilogue.type()) == 1 && epilogue.StoresWholeVectors() && epilogue.cost() <= 12;
  }
  struct Result {
    std::string sum;
    int64_t vector, count;
    Epilogue::Place delta;
  };
  void Store(CWriter& c, const Epilogue& epilogue, const Epilogue::Place& origin,
             const std::vector<Result>& results) const;
  // Roughly, the instructions of Apply's expression.
  int cost() const;

 private:
  enum Method : uint8_t {
    kGeneral,
    kRightShifts,  // No channel shifts left.
    // One 64-bit multiply-add does both roundings, given a shift right by at least one,
    kFused,      // and accumulators that can be doubled,
    kRectified,  // or a clamp that hides how negative ones round.
    kRaw,
    // Without that multiply-add: every channel shifts right by at least one, and likewise.
    kDown,
    kDownRectified,
    kWide,  // The single rounding of an int64 accumulator.
  };

  static constexpr int64_t kScalars = 16;

  std::string Rescaled(std::string_view sum, int64_t vector) const;
  static Method MethodOf(const Settings& facts);
  std::string Entry(int64_t vector) const;
  static int64_t VectorsPerEntry(Method method);
  static void PackLane(Method method, Rescale rescale, int64_t bias, int lanes, int lane,
                       int32_t* entry);

  Simd simd_;
  Method method_;
  DType result_;
  bool clamps_;  // More tightly than the type does.
  std::string argument_;
};

// A QAdd of 8-bit operands, unless it has scales that no converter writes.
std::optional<Formula> QuantizedSum(const Node& node);

// The fact that each QAdd of a group equals two products and a shift, and that formula.
inline constexpr char kLinearSums[] = "proved_linear_sums";
bool HasLinearSums(const Graph& group);
Formula LinearSum(const Node& node, DType type, const Simd& simd);

}  // namespace ingot::simd
