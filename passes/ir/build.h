#pragma once

#include <vector>

#include "passes/ir/builder.h"

// The vocabulary of importers and rewrites: each function adds a few nodes to its operands' graph.
// Axes may be negative. Bad arguments throw `invalid-model`.
namespace ingot {

// An operand that may be written as a number. A number becomes a literal of its partner's type.
class Operand {
 public:
  Operand(Value value) : value_(value), is_number_(false) {}
  Operand(double number) : number_(number) {}

  Value Beside(const Operand& partner) const;

 private:
  Value value_;
  double number_ = 0;
  bool is_number_ = true;
};

Value Apply(Fn fn, Value x);
Value Apply(Fn fn, Operand a, Operand b);
Value Select(Value condition, Operand if_true, Operand if_false);
Value Cast(Value x, DType to);

inline Value operator-(Value x) { return Apply(Fn::kNeg, x); }
inline Value operator+(Operand a, Operand b) { return Apply(Fn::kAdd, a, b); }
inline Value operator-(Operand a, Operand b) { return Apply(Fn::kSub, a, b); }
inline Value operator*(Operand a, Operand b) { return Apply(Fn::kMul, a, b); }
inline Value operator/(Operand a, Operand b) { return Apply(Fn::kDiv, a, b); }
inline Value Min(Operand a, Operand b) { return Apply(Fn::kMin, a, b); }
inline Value Max(Operand a, Operand b) { return Apply(Fn::kMax, a, b); }
inline Value Equal(Operand a, Operand b) { return Apply(Fn::kEqual, a, b); }
inline Value NotEqual(Operand a, Operand b) { return Apply(Fn::kNotEqual, a, b); }
inline Value Less(Operand a, Operand b) { return Apply(Fn::kLess, a, b); }
inline Value LessEqual(Operand a, Operand b) { return Apply(Fn::kLessEqual, a, b); }
inline Value Greater(Operand a, Operand b) { return Less(b, a); }
inline Value GreaterEqual(Operand a, Operand b) { return LessEqual(b, a); }
inline Value And(Operand a, Operand b) { return Apply(Fn::kAnd, a, b); }
inline Value Or(Operand a, Operand b) { return Apply(Fn::kOr, a, b); }
inline Value Not(Value x) { return Apply(Fn::kNot, x); }
inline Value Abs(Value x) { return Apply(Fn::kAbs, x); }
inline Value Exp(Value x) { return Apply(Fn::kExp, x); }
inline Value Log(Value x) { return Apply(Fn::kLog, x); }
inline Value Sqrt(Value x) { return Apply(Fn::kSqrt, x); }
inline Value Tanh(Value x) { return Apply(Fn::kTanh, x); }
inline Value Sigmoid(Value x) { return Apply(Fn::kSigmoid, x); }
// These let a NaN through.
inline Value Relu(Value x) { return Max(0.0, x); }
inline Value Clamp(Value x, Operand low, Operand high) { return Min(high, Max(low, x)); }

// One size may be -1, and is then inferred.
Value Reshape(Value x, Shape shape);
Value Unsqueeze(Value x, int64_t axis);
Value Squeeze(Value x, int64_t axis);
Value Transpose(Value x, std::vector<int> order);
Value MoveAxis(Value x, int64_t from, int64_t to);
Value Broadcast(Value x, Shape shape);
Value Tile(Value x, const Shape& repeats);
// `size` elements along `axis`, from `start`, `step` apart.
Value Slice(Value x, int64_t axis, int64_t start, int64_t size, int64_t step = 1);
Value Reverse(Value x, int64_t axis);
Value Iota(Builder& b, int64_t size);
// The int32 position along `axis`, shaped to broadcast against a tensor of `shape`.
Value Positions(Builder& b, const Shape& shape, int axis);
Value Full(Builder& b, const TensorType& type, double value);

Value Concat(const std::vector<Value>& parts, int64_t axis);
// Negative amounts crop.
Value Pad(Value x, const Shape& before, const Shape& after, Operand fill);
// Pads with copies: abc becomes a|abc|c, b|abc|b, a|abc|c (then b) or c|abc|a.
enum class PadMode { kEdge, kReflect, kSymmetric, kWrap };
Value PadWithCopies(Value x, const Shape& before, const Shape& after, PadMode mode);

// Indices are clamped into the axis, so a caller wraps negative ones first.
Value Gather(Value x, Value indices, int64_t axis);
// NumPy's take_along_axis: `indices` has the rank of `x` and the shape of the result.
Value GatherElements(Value x, Value indices, int64_t axis);
// `size` elements along `axis` from the run-time position `start`.
Value DynamicSlice(Value x, int64_t axis, Value start, int64_t size);
// `x` with `update` written along `axis` from the run-time position `start`. In a loop it works in
// place.
Value DynamicUpdate(Value x, int64_t axis, Value start, Value update);
// table[x - lowest value of x's type], for an 8-bit `x` and a table of 256 entries.
Value Lookup(Value x, Tensor table);

Value Reduce(Value x, Combine combine, const std::vector<int64_t>& axes, bool keep_dims = true);
Value Mean(Value x, const std::vector<int64_t>& axes, bool keep_dims = true);
// What a reduction starts from, as a tensor of rank 0.
Tensor IdentityOf(Combine combine, DType type);

// NumPy's matmul, vectors included.
Value MatMul(Value a, Value b);
Value Softmax(Value x, int64_t axis);
Value Normalize(Value x, const std::vector<int64_t>& axes, Value epsilon, bool center = true);

}  // namespace ingot
