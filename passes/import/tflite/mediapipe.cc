// The custom operators of MediaPipe's segmentation models.
#include <algorithm>
#include <cmath>

#include "passes/import/tflite/operator.h"
#include "passes/ir/windows.h"

namespace ingot::tflite {
namespace {

// The options are the bytes of a C struct. A convolution has three fields, and then its activation.
struct RawOptions {
  int32_t padding = 0, stride_w = 0, stride_h = 0, width = 0, height = 0, activation = 0;

  bool pads_to_same() const { return padding == 1; }
};

RawOptions RawOptionsOf(const Operator& op) {
  const std::string_view bytes = op.info().custom_options;
  RawOptions options;
  bytes.copy(reinterpret_cast<char*>(&options), sizeof options);
  op.Require(options.stride_w > 0 && options.stride_h > 0, "the operator's options are damaged");
  return options;
}

Value TransposeConvWithBias(Operator& op) {
  const RawOptions options = RawOptionsOf(op);
  if (options.width != 0) op.Unsupported("a fused activation");
  const Value x = op.In(0, 4), filters = op.Floats(1), bias = op.Floats(2);
  op.Require(filters.rank() == 4 && filters.dim(3) == x.dim(3), "the weights must fit the input");
  Window window = Window::Of({filters.dim(1), filters.dim(2)});
  window.stride = {options.stride_h, options.stride_w};
  Shape output;
  for (const int i : {0, 1}) {
    // Unlike TRANSPOSE_CONV, this takes the padding of a convolution over its input.
    const int64_t last = x.dim(i + 1) - 1, size = window.size[i], stride = window.stride[i];
    const int64_t padding =
        options.pads_to_same() ? std::max<int64_t>(size - 1 - last % stride, 0) : 0;
    window.pad_before[i] = padding / 2;
    output.push_back(last * stride + size - padding);
  }
  return TransposedConv(
      x, filters, window, output, 0, [&](Value weights, const Window& plain, int64_t phases) {
        const Value y = Conv(x, weights, plain);
        return y + Reshape(Tile(Reshape(bias, {-1, 1}), {1, phases}), {y.dim(-1)});
      });
}

Window TilingWindow(const Operator& op, const RawOptions& options) {
  if (options.width != options.stride_w || options.height != options.stride_h) {
    op.Unsupported("a stride other than the window's size");
  }
  if (options.activation != 0) op.Unsupported("a fused activation");
  Window window = Window::Of({options.height, options.width});
  window.stride = window.size;
  return window;
}

// Also gives each maximum's place in its window, as a float that MediaPipe raises by 0.1.
Value MaxPoolWithPlaces(Operator& op) {
  const RawOptions options = RawOptionsOf(op);
  Value x = op.In(0, 4);
  Window window = TilingWindow(op, options);
  if (options.pads_to_same()) PadToSame(window, x.shape());
  x = Pad(x, {0, window.pad_before[0], window.pad_before[1], 0},
          {0, window.pad_after[0], window.pad_after[1], 0}, -HUGE_VAL);
  const int64_t batch = x.dim(0), rows = x.dim(1) / options.height,
                columns = x.dim(2) / options.width, channels = x.dim(3);
  x = Slice(Slice(x, 1, 0, rows * options.height), 2, 0, columns * options.width);
  x = Transpose(Reshape(x, {batch, rows, options.height, columns, options.width, channels}),
                {0, 1, 3, 2, 4, 5});
  x = Reshape(x, {batch, rows, columns, Product(window.size), channels});
  op.SetOut(1, Cast(Squeeze(op.builder().Add(op::TopK{3, 1}, {x}), 3), DType::kF32) + 0.1);
  return Reduce(x, Combine::kMax, {3}, /*keep_dims=*/false);
}

Value MaxUnpool(Operator& op) {
  const Shape in = op.In(0, 4).shape(), size = TilingWindow(op, RawOptionsOf(op)).size;
  const auto spread = [&](Value x) { return Reshape(x, {in[0], in[1], 1, in[2], 1, in[3]}); };
  const Value x = spread(op.In(0)), chosen = spread(Cast(op.In(1), DType::kI32));
  const Value places = Reshape(Iota(op.builder(), size[0] * size[1]), {size[0], 1, size[1], 1});
  return Reshape(Select(Equal(places, chosen), x, 0),
                 {in[0], in[1] * size[0], in[2] * size[1], in[3]});
}

}  // namespace

std::span<const Row> MediaPipeRows() {
  constexpr std::string_view kTiling = "MediaPipe's. The stride is the window's size";
  static constexpr Row kRows[] = {
      {.name = "Convolution2DTransposeBias",
       .types = kFloat,
       .import = TransposeConvWithBias,
       .limits = "MediaPipe's",
       .is_custom = true},
      {.name = "MaxPoolingWithArgmax2D",
       .types = kFloat,
       .import = MaxPoolWithPlaces,
       .limits = kTiling,
       .is_custom = true},
      {.name = "MaxUnpooling2D",
       .types = kFloat,
       .import = MaxUnpool,
       .limits = kTiling,
       .is_custom = true},
  };
  return kRows;
}

}  // namespace ingot::tflite
