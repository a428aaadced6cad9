#pragma once

#include <optional>
#include <vector>

#include "passes/ir/builder.h"

// Weights that a file stores in fewer bits than their type has.
//
// In the graph they are ordinary constants, so no pass has to know of them. Each also remembers its
// *narrow form*, which follows it through the views that the builder folds. A kernel that can
// decode the form packs that instead of the values, and one that cannot is still right.
namespace ingot {

// The floats (integers - zeros) * scales.
struct ScaledIntegers {
  Constant integers;  // int8 or uint8, with the tensor's shape.
  Constant scales;    // float32, with one element per block.
  Constant zeros;     // float32: like `scales`, or of rank 0 if they are all the same.
  Shape block;        // How many positions of each axis share a scale. The last block may be short.
  // A product with these weights may round its other operand to 8 bits, block by block.
  bool rounds_inputs = false;
};

struct NarrowForm {
  enum class Kind : uint8_t {
    kFloat32,  // Not narrow, but it may be tied.
    kFloat16,
    kBfloat16,
    kScaled,
    kIntegers,  // Each fits in `bits` bits.
    kPalette,   // Integers, of which a channel has about 2^`bits` different ones.
  };
  Kind kind = Kind::kFloat32;
  int bits = 0;  // Of an integer or an index.
  std::optional<ScaledIntegers> scaled = {};
  // A gather and a product both read these weights, and so should pack them alike.
  bool is_tied = false;

  // Whether each weight is whole bytes that a product can widen alone, with no scale that changes
  // along `depth_axis`, and no rounding of its other operand to gain by.
  bool SuitsAnyTile(int depth_axis) const {
    return !scaled ||
           (bits == 8 && !scaled->rounds_inputs && scaled->scales.type().shape[depth_axis] == 1);
  }
};

inline NarrowForm FormOf(const Constant& constant) {
  return constant.narrow() != nullptr ? *constant.narrow() : NarrowForm();
}
// The same values, without a narrow form.
Constant Widened(const Constant& constant);

// The positions of one axis that share a scale and a zero point. Without a size, those broadcast.
struct Blocks {
  int64_t axis = 0, size = 0;

  // `parameter`, made to broadcast against `x`.
  Value Spread(Value parameter, Value x) const;
};

// (integers - zeros) * scales, in the type of the scales. `zeros` may be absent. Constants of up to
// 8 bits give a constant with a narrow form.
Value Scaled(Value integers, Value scales, Value zeros, Blocks blocks = {},
             bool rounds_inputs = false);

// The form of `x`, if it is such a constant. Valid while its builder lives.
const ScaledIntegers* ScaledFormOf(Value x);

// `result`, which is `op` of the constant `operands`, with the narrow form that it inherits.
Constant WithInheritedForm(const Op& op, const std::vector<Value>& operands, Constant result);

}  // namespace ingot
