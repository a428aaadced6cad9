#pragma once

#include <cmath>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "passes/ir/scalar_fn.h"
#include "support/tensor.h"

// The operations of the IR. Shapes are static (but see op::Vary), tensors are row-major, and
// channels come last. float16 is for storage: it can be cast and moved, but not computed on.
//
// A primitive has an evaluator (passes/interpret) and a general lowering (codegen/loops). A
// composite has only a decomposition into primitives (passes/ir/decompose), which defines it; it
// keeps its name until lowering so that a tuned emitter can claim it.
namespace ingot {

struct Graph;
using GraphPtr = std::shared_ptr<const Graph>;

// A window that slides over the spatial axes of a [batch, spatial..., channels] tensor.
// Every member has one entry per spatial axis. Padding is never negative.
struct Window {
  Shape size, stride, dilation, pad_before, pad_after;
  // Set while the padding is only right for the input's largest size: on which side the larger half
  // goes. AddWindowed settles that.
  enum class Same : uint8_t { kNo, kAfter, kBefore } same = Same::kNo;

  // A window of `size` with unit strides and dilations, and no padding.
  static Window Of(Shape size);
  int rank() const { return static_cast<int>(size.size()); }
  // How many input positions the window spans on `axis`.
  int64_t Span(int axis) const { return (size[axis] - 1) * dilation[axis] + 1; }
  bool IsPadded() const;
  bool operator==(const Window&) const = default;
};

// Multiplication by multiplier * 2^(shift - 31), as TensorFlow Lite's reference kernels do it:
// see Rescaled() in passes/ir/fixed_point.h.
struct Rescale {
  int32_t multiplier = 0;  // Zero, or in [2^30, 2^31).
  int32_t shift = 0;       // In [-31, 30].
  bool operator==(const Rescale&) const = default;
};

// How an accumulator becomes an output: clamp(rescale(acc) + zero_point, min, max).
struct Requantize {
  std::vector<Rescale> rescales;  // One, or one per output channel.
  int32_t zero_point = 0, min = 0, max = 0;
  bool operator==(const Requantize&) const = default;
};

// How integers stand for real numbers: real = scale * (stored - zero_point).
struct Affine {
  DType dtype = DType::kI8;
  float scale = 1;
  int32_t zero_point = 0;

  // The stored value nearest to `real`.
  int32_t Nearest(float real) const;
  // Ends a layer in this form, limited to the real numbers from `low` to `high`.
  Requantize Limited(std::vector<Rescale> rescales, float low = -HUGE_VALF,
                     float high = HUGE_VALF) const;
  bool operator==(const Affine&) const = default;
};

// How floats become integers, and so which integer operations may stand in for the floats.
enum class Rounding : uint8_t {
  kTiesAway,    // TFLite's. None may: the reference's bits are kept.
  kTiesToEven,  // ONNX's. Those that are within a step, and not off in one direction.
  kNear,        // The quantiser's. Also those with other ties, and interpolated tables.
};

enum class Combine : uint8_t { kSum, kProduct, kMin, kMax, kReplace };

// Why a run may fail.
enum class Fault : uint8_t { kBranch, kIndex, kShape, kBound, kDomain };

enum class RoutineKind : uint8_t;  // In passes/ir/routines.h.

namespace op {

// ---- Elementwise.

// Applies `fn`. Operands broadcast as in NumPy.
struct Map {
  Fn fn;
  bool operator==(const Map&) const = default;
};
// Floats become integers towards zero, through a saturated int64 (NaN is 0); integers wrap;
// anything but zero is true.
struct Cast {
  DType to;
  bool operator==(const Cast&) const = default;
};

// ---- Views.

struct Reshape {
  Shape shape;
  bool operator==(const Reshape&) const = default;
};
// Result axis i is operand axis order[i].
struct Transpose {
  std::vector<int> order;
  bool operator==(const Transpose&) const = default;
};
// result[i...] = operand[start + i * step ...]. Steps may be negative.
struct Slice {
  Shape start, step, shape;
  bool operator==(const Slice&) const = default;
};
// Repeats the operand as NumPy's broadcast_to does.
struct Broadcast {
  Shape shape;
  bool operator==(const Broadcast&) const = default;
};
// No operands. The int32 vector 0, 1, ..., size - 1.
struct Iota {
  int64_t size;
  bool operator==(const Iota&) const = default;
};

// ---- Sizes at run time.

// (x, int64 size): x, of which only the first `size` positions along `axis` exist. The shape is
// then a bound. Elements stay where they would be at the bound, and what lies between them means
// nothing. Every operation gives what it would on the elements that exist; passes/ir/extents.h says
// how sizes pass through it.
struct Vary {
  int axis;
  bool is_capacity = false;  // x is a state, and what is appended to it must fit its bound.
  bool operator==(const Vary&) const = default;
};
// (x, one-element fill): x, with `width` positions past the end of each varying axis set to the
// fill. A kernel whose window crosses that end then finds its padding there.
struct Fringe {
  int64_t width;
  bool operator==(const Fringe&) const = default;
};

// ---- Movement.

struct Concat {
  int axis;
  bool operator==(const Concat&) const = default;
};
// (data, one-element fill). Amounts are not negative.
struct Pad {
  Shape before, after;
  bool operator==(const Pad&) const = default;
};
// (data, integer indices): NumPy's take. Indices are clamped into the axis.
struct Gather {
  int axis;
  bool operator==(const Gather&) const = default;
};
// (data, integer indices[n], updates): data, with the n slices of `updates` along `axis` combined
// into the slices that `indices` name, in order. Indices outside the axis are dropped.
struct Scatter {
  int axis;
  Combine combine = Combine::kReplace;
  bool operator==(const Scatter&) const = default;
};

// ---- Reductions.

// Reduced axes, which are sorted, remain with size 1.
struct Reduce {
  std::vector<int> axes;
  Combine combine;
  bool operator==(const Reduce&) const = default;
};
// Inclusive running reduction.
struct Scan {
  int axis;
  Combine combine;
  bool operator==(const Scan&) const = default;
};
// The int32 positions of the k largest (or smallest) elements along `axis`, best first; among equal
// ones the lowest position comes first.
struct TopK {
  int axis;
  int64_t k;
  bool largest = true;
  bool operator==(const TopK&) const = default;
};
// Reduces each window of each channel. Padding takes no part.
struct Pool {
  Window window;
  Combine combine;
  bool operator==(const Pool&) const = default;
};
// (input[batch, spatial..., C], weights[O, window..., C / groups]), padded with zeros.
// Depthwise convolution has groups == C.
struct Conv {
  Window window;
  int64_t groups = 1;
  bool operator==(const Conv&) const = default;
};
// (a[..., M, K], b[..., K, N]). Leading axes broadcast.
struct MatMul {
  bool operator==(const MatMul&) const = default;
};

// ---- Control. Subgraphs are closed: all that they use is a constant or one of their inputs.

// (bool, arguments...). Both branches take the arguments and give the same types.
struct If {
  GraphPtr then_branch, else_branch;
  bool operator==(const If&) const = default;
};
// (bool go, carried..., fixed...): while (go) (go, carried...) = body(carried..., fixed...).
// Gives the last carried values.
struct Loop {
  GraphPtr body;
  bool operator==(const Loop&) const = default;
};
// (one bool). Ends the run with an error unless it is true. It runs though nothing reads its
// result.
struct Check {
  Fault fault;
  bool operator==(const Check&) const = default;
};
// Calls the user's `int32_t function(const void* const* inputs, void* const* outputs)`.
struct Call {
  std::string function;
  std::vector<TensorType> results;
  bool operator==(const Call&) const = default;
};

// ---- Float composites.

struct Softmax {
  int axis;
  bool operator==(const Softmax&) const = default;
};
// (x, one-element epsilon): (x - mean) / sqrt(variance + epsilon) over the sorted `axes`. Without
// `center`, the mean is taken to be zero. Layer, group, instance and RMS norms scale its result.
struct Normalize {
  std::vector<int> axes;
  bool center = true;
  bool operator==(const Normalize&) const = default;
};

// ---- Conversions between float32 and integers. None is left after passes/integers.

// clamp(round(x / scale) + zero_point). NaN becomes the lowest value.
struct Quantize {
  Affine format;
  Rounding rounding = Rounding::kTiesToEven;
  bool operator==(const Quantize&) const = default;
};
struct Dequantize {
  Affine format;
  bool operator==(const Dequantize&) const = default;
};

// A step of signal or sequence processing. Its kind says what its operands and settings are.
struct Routine {
  RoutineKind kind;
  Shape settings;
  bool operator==(const Routine&) const = default;
};

// ---- Quantised composites. Their `values` are data, like weights: erased from kernel keys.

// Conv on (input, weights) less their zero points, plus bias, requantised. Inputs are 8 or 16 bits
// wide and weights 8. A fully connected layer is a 1x1 window over [1, 1, rows, depth].
struct QConv {
  Window window;
  int64_t groups = 1;
  DType result = DType::kI8;
  // int32, or int64, which also selects the single-rounding rescale of 16x8 models.
  DType accumulator = DType::kI32;
  // Gives the accumulator itself, and ignores `values.output`.
  bool raw = false;
  struct Values {
    int32_t input_zero = 0, weight_zero = 0;
    std::vector<int64_t> bias;  // One per output channel.
    Requantize output;
    bool operator==(const Values&) const = default;
  } values;
  bool operator==(const QConv&) const = default;
};
// requantize(rescale_a((a - zero_a) << left_shift) +- rescale_b((b - zero_b) << left_shift)).
// Operands broadcast.
struct QAdd {
  bool subtract = false;
  int left_shift = 20;
  struct Values {
    int32_t zero_a = 0, zero_b = 0;
    Rescale rescale_a, rescale_b;
    Requantize output;
    bool operator==(const Values&) const = default;
  } values;
  bool operator==(const QAdd&) const = default;
};
// requantize((a - zero_a) * (b - zero_b)). Operands broadcast.
struct QMul {
  DType result = DType::kI8;
  struct Values {
    int32_t zero_a = 0, zero_b = 0;
    Requantize output;
    bool operator==(const Values&) const = default;
  } values;
  bool operator==(const QMul&) const = default;
};
// The mean of the stored values under the window, without padding, rounded with ties away from
// zero, then clamped.
struct QAveragePool {
  Window window;
  struct Values {
    int32_t min = 0, max = 0;
    bool operator==(const Values&) const = default;
  } values;
  bool operator==(const QAveragePool&) const = default;
};

}  // namespace op

using Op = std::variant<op::Map, op::Cast, op::Reshape, op::Transpose, op::Slice, op::Broadcast,
                        op::Iota, op::Concat, op::Pad, op::Gather, op::Scatter, op::Reduce,
                        op::Scan, op::TopK, op::Pool, op::Conv, op::MatMul, op::If, op::Loop,
                        op::Check, op::Call, op::Vary, op::Fringe,
                        // Composites, from here on.
                        op::Softmax, op::Normalize, op::QConv, op::QAdd, op::QMul, op::QAveragePool,
                        op::Quantize, op::Dequantize, op::Routine>;

template <typename... Ops>
bool IsAnyOf(const Op& op) {
  return (std::holds_alternative<Ops>(op) || ...);
}

inline bool IsElementwise(const Op& op) { return IsAnyOf<op::Map, op::Cast>(op); }
inline bool IsView(const Op& op) {
  return IsAnyOf<op::Reshape, op::Transpose, op::Slice, op::Broadcast, op::Iota>(op);
}
// Whether the run function performs the operation, rather than a kernel.
inline bool IsControl(const Op& op) { return IsAnyOf<op::If, op::Loop, op::Check, op::Call>(op); }
bool IsComposite(const Op& op);

// The slots that hold the operation's subgraphs, if it has any.
std::vector<GraphPtr*> SubgraphsOf(Op& op);

// Makes one visitor of several lambdas.
template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace ingot
