#include <algorithm>

#include "passes/import/onnx/operators/common.h"
#include "passes/import/onnx/operators/convolution.h"

namespace ingot::onnx_import {
namespace {

// The window of a MaxPool, AveragePool or LpPool. `ceil_mode` adds to its padding.
Window PoolWindowOf(const Call& call) {
  const Value x = call.input(0);
  Window window = WindowOf(call, x.shape(), call.Ints("kernel_shape"));
  for (int i = 0; i < window.rank() && call.Flag("ceil_mode"); ++i) {
    CheckType({x.dtype(), {window.Span(i)}});
    const int64_t end = window.pad_before[i] + x.dim(i + 2), stride = window.stride[i];
    int64_t last = CeilDiv(end + window.pad_after[i] - window.Span(i), stride) * stride;
    if (last >= end) last -= stride;  // No window starts in the padding.
    // The most that any size needs gives no size a window too many.
    const int64_t needed = x.varies(i + 2)
                               ? std::min(window.pad_after[i] + stride, window.Span(i)) - 1
                               : last + window.Span(i) - end;
    window.pad_after[i] = std::max(window.pad_after[i], needed);
  }
  return window;
}

// x[batch, channels, spatial...] as [batch, channels, windows..., taps].
Value Patches(Value x, const Window& window, Value fill) {
  Builder& b = x.builder();
  const Shape output = WindowedShape(ChannelsLast(x).shape(), window);
  Shape shape = {x.dim(0), x.dim(1)};
  x = Pad(x, JoinShapes({0, 0}, window.pad_before), JoinShapes({0, 0}, window.pad_after), fill);
  for (int i = 0; i < window.rank(); ++i) {
    const Shape grid = {output[i + 1], window.size[i]};
    const Value first = Positions(b, grid, 0) * static_cast<double>(window.stride[i]);
    const Value at = first + Positions(b, grid, 1) * static_cast<double>(window.dilation[i]);
    x = MoveAxis(Gather(x, at, i + 2), i + 3, -1);
    shape.push_back(output[i + 1]);
  }
  return Reshape(x, JoinShapes(shape, {Product(window.size)}));
}

// The flat position of each element of a tensor of `shape`.
Value FlatPositions(Builder& b, const Shape& shape) {
  CheckType({DType::kI32, shape});
  return Reshape(Iota(b, Product(shape)), shape);
}

Value PositionsOfMaxima(Value x, const Window& window, bool column_major) {
  Builder& b = x.builder();
  Shape shape = x.shape();
  std::vector<int> order = {0, 1};
  for (int axis = 2; axis < x.rank(); ++axis)
    order.push_back(column_major ? x.rank() + 1 - axis : axis);
  if (column_major) std::reverse(shape.begin() + 2, shape.end());
  const Value positions =
      Patches(Transpose(FlatPositions(b, shape), order), window, b.IntLiteral(DType::kI32, -1));
  const Value values =
      Patches(x, window, b.Const(Constant::Literal(IdentityOf(Combine::kMax, x.dtype()))));
  // Padding ties with the lowest value, but must never be chosen.
  Value is_largest = Equal(values, Reduce(values, Combine::kMax, {-1}));
  if (IsFloat(x.dtype())) is_largest = Or(is_largest, NotEqual(values, values));
  const Value best =
      PositionOfMax(Cast(And(is_largest, GreaterEqual(positions, 0.0)), DType::kU8), -1);
  return Cast(Squeeze(GatherElements(positions, best, -1), -1), DType::kI64);
}

Results DefineMaxPool(const Call& call) {
  const Value x = call.input(0);
  const Window window = PoolWindowOf(call);
  const Value y = ChannelsFirst(Pool(ChannelsLast(x), window, Combine::kMax));
  if (!call.wants(1)) return y;
  return {y, PositionsOfMaxima(x, window, call.Flag("storage_order"))};
}

Results DefineAveragePool(const Call& call) {
  Window counted = PoolWindowOf(call);
  const Value x = ChannelsLast(call.input(0)), sums = Pool(x, counted, Combine::kSum);
  Shape covered = x.shape();
  if (call.Flag("count_include_pad")) {
    // The stated padding counts as input; what `ceil_mode` adds does not.
    const Window stated = WindowOf(call, call.input(0).shape(), counted.size);
    for (int i = 0; i < counted.rank(); ++i) {
      covered[i + 1] += stated.pad_before[i] + stated.pad_after[i];
      counted.pad_before[i] = 0;
      counted.pad_after[i] -= stated.pad_after[i];
    }
  }
  return ChannelsFirst(sums / WindowCounts(call.b(), covered, counted, x.dtype(), x));
}

Value PNorm(Value x, double p, const std::function<Value(Value)>& sum) {
  if (p == 1) return sum(Abs(x));
  if (p == 2) return Sqrt(sum(x * x));
  return Apply(Fn::kPow, sum(Apply(Fn::kPow, Abs(x), p)), 1 / p);
}

Results DefineLpPool(const Call& call) {
  const Window window = PoolWindowOf(call);
  return ChannelsFirst(PNorm(ChannelsLast(call.input(0)), call.Float("p", 2),
                             [&](Value x) { return Pool(x, window, Combine::kSum); }));
}

Results DefineGlobalLpPool(const Call& call) {
  return PNorm(call.input(0), call.Float("p", 2),
               [](Value x) { return Reduce(x, Combine::kSum, AxesFrom(x, 2)); });
}

Results DefineMaxUnpool(const Call& call) {
  const Value x = call.input(0);
  const Window window = WindowOf(call, x.shape(), call.Ints("kernel_shape"));
  Shape shape = x.shape();
  for (int i = 0; i < window.rank(); ++i) {
    shape[i + 2] = (shape[i + 2] - 1) * window.stride[i] + window.size[i] - window.pad_before[i] -
                   window.pad_after[i];
  }
  if (call.has(2)) {
    const Shape stated = call.KnownInts(2, "the shape of a MaxUnpool");
    Require(stated.size() == x.rank(), "the output shape needs {} sizes", x.rank());
    if (stated != shape) {
      Unsupported("ONNX's releases disagree on the indices when `output_shape` adds a border",
                  "leave `output_shape` out, and pad the result");
    }
  }
  CheckType({x.dtype(), shape});
  const Value zeros = Full(call.b(), {x.dtype(), {Product(shape)}}, 0);
  const Value y =
      call.b().Add(op::Scatter{0},
                   {zeros, IndicesInto(zeros, 0, Reshape(call.input(1), {-1})), Reshape(x, {-1})});
  return Reshape(y, shape);
}

Results DefineCol2Im(const Call& call) {
  constexpr std::string_view kPurpose = "the shape of a Col2Im";
  Builder& b = call.b();
  const Value x = call.input(0, 3);
  const Shape image = call.KnownInts(1, kPurpose), plane = JoinShapes({1, 1}, image);
  const Window window = WindowOf(call, plane, call.KnownInts(2, kPurpose));
  // Scatter drops the -1 of taps that lie in the padding.
  const Value patches = Patches(FlatPositions(b, plane), window, b.IntLiteral(DType::kI32, -1));
  const Value targets = Reshape(MoveAxis(patches, -1, 0), {-1});
  const Value columns = Reshape(x, {x.dim(0), -1, targets.elements()});
  const Value zeros = Full(b, {x.dtype(), {x.dim(0), columns.dim(1), Product(image)}}, 0);
  const Value y = b.Add(op::Scatter{2, Combine::kSum}, {zeros, targets, columns});
  return Reshape(y, JoinShapes({x.dim(0), columns.dim(1)}, image));
}

}  // namespace

Operators PoolingOperators() {
  return {
      {"AveragePool", 1, DefineAveragePool},
      {"Col2Im", 18, DefineCol2Im},
      {"GlobalAveragePool", 1,
       [](const Call& c) { return Mean(c.input(0), AxesFrom(c.input(0), 2)); }},
      {"GlobalLpPool", 1, DefineGlobalLpPool},
      {"GlobalMaxPool", 1,
       [](const Call& c) { return Reduce(c.input(0), Combine::kMax, AxesFrom(c.input(0), 2)); }},
      {"LpPool", 1, DefineLpPool},
      {"MaxPool", 1, DefineMaxPool},
      {"MaxUnpool", 9, DefineMaxUnpool, "`output_shape` adds no border"},
  };
}

}  // namespace ingot::onnx_import
