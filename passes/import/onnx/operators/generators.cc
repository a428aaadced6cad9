// Operators that make a tensor from attributes and shapes.

#include <algorithm>
#include <cmath>

#include "passes/import/onnx/operators/common.h"

namespace ingot::onnx_import {
namespace {

Results DefineConstant(const Call& call) {
  Builder& b = call.b();
  if (call.Has("value_int"))
    return OnlyElement(b.Ints(DType::kI64, call.Attribute("value_int").ints));
  if (call.Has("value_ints")) return b.Ints(DType::kI64, call.Attribute("value_ints").ints);
  if (call.Has("value_float")) return b.Scalar(DType::kF32, call.Float("value_float"));
  if (call.Has("value_floats")) return FloatVector(b, DType::kF32, call.Floats("value_floats"));
  if (call.Has("value_string") || call.Has("value_strings")) {
    Unsupported("the element type string is not supported",
                "export the model with numbers in place of strings");
  }
  return call.TensorAttribute(call.Has("sparse_value") ? "sparse_value" : "value");
}

Results DefineConstantOfShape(const Call& call) {
  Item fill = call.Has("value") ? call.TensorAttribute("value") : call.b().Literal(DType::kF32, 0);
  fill.value =
      Broadcast(OnlyElement(fill.value), call.KnownInts(0, "the shape of a ConstantOfShape"));
  return fill;
}

Results DefineShape(const Call& call) {
  const Shape shape = call.input(0).shape();
  const int64_t rank = call.input(0).rank();
  const auto bound = [&](int64_t at) {
    return std::clamp<int64_t>(at < 0 ? at + rank : at, 0, rank);
  };
  const int64_t start = bound(call.Int("start", 0)),
                end = std::max(start, bound(call.Int("end", rank)));
  return call.b().Ints(DType::kI64, {shape.begin() + start, shape.begin() + end});
}

Results DefineRange(const Call& call) {
  const Value start = OnlyElement(call.input(0)), limit = OnlyElement(call.input(1)),
              delta = OnlyElement(call.input(2));
  const auto known = [&](Value x) { return call.Known(x, "the length of a Range").ToDoubles()[0]; };
  const std::optional<int64_t> distance = KnownDistance(start, limit, 0);
  const double span = distance ? static_cast<double>(*distance) : known(limit - start);
  const double step = known(delta);
  Require(step != 0, "the step of a Range cannot be zero");
  const int64_t count = std::max<int64_t>(0, TruncateToInt(std::ceil(span / step)));
  return Cast(Iota(call.b(), count), start.dtype()) * delta + start;
}

// For each element of the last two axes, how far it lies right of the diagonal.
Value DiagonalOffsets(Value x) {
  const Shape matrix = {x.dim(-2), x.dim(-1)};
  const Value row = Positions(x.builder(), matrix, 0);
  return Positions(x.builder(), matrix, 1) - row;
}

Results DefineEyeLike(const Call& call) {
  const Value x = call.input(0, 2);
  const Value on_diagonal = Equal(DiagonalOffsets(x), static_cast<double>(call.Int("k", 0)));
  return Cast(on_diagonal, call.TypeAttribute("dtype", x.dtype()));
}

Results DefineTrilu(const Call& call) {
  const Value x = call.input(0);
  const Value k = call.has(1) ? Cast(OnlyElement(call.input(1)), DType::kI32)
                              : call.b().IntLiteral(DType::kI32, 0);
  const Value offsets = DiagonalOffsets(x);
  return Select(call.Flag("upper", true) ? GreaterEqual(offsets, k) : LessEqual(offsets, k), x,
                0.0);
}

Results DefineOneHot(const Call& call) {
  const int64_t depth = call.KnownInt(1, "the depth of a OneHot"), axis = call.Int("axis", -1);
  // An index out of range is no error: it makes nothing hot.
  const auto size = static_cast<double>(depth);
  const Value given = Cast(Clamp(Cast(call.input(0), DType::kI64), -size - 1, size), DType::kI32);
  const Value negative = Less(given, 0.0);
  const Value index = Unsqueeze(Select(negative, given + size, given), axis);
  const Value hot = Equal(index, AlignedAt(Iota(call.b(), depth), index, axis));
  const Value off = Pick(call.input(2, 1), 0, 0);
  return Select(hot, Pick(call.input(2), 0, 1), off);
}

}  // namespace

Operators GeneratorOperators() {
  return {
      {"Constant", 1, DefineConstant},
      {"ConstantOfShape", 9, DefineConstantOfShape},
      {"EyeLike", 9, DefineEyeLike},
      {"OneHot", 9, DefineOneHot},
      {"Range", 11, DefineRange},
      {"Shape", 1, DefineShape},
      {"Size", 1,
       [](const Call& c) { return OnlyElement(c.b().Ints(DType::kI64, {c.input(0).elements()})); }},
      {"Trilu", 14, DefineTrilu},
      {"com.microsoft.Trilu", 1, DefineTrilu},
  };
}

}  // namespace ingot::onnx_import
