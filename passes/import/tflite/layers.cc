// Convolutions, matrix products and pooling.
#include <algorithm>

#include "passes/import/tflite/operator.h"
#include "passes/ir/varying.h"
#include "passes/ir/windows.h"

namespace ingot::tflite {
namespace {

constexpr int8_t kSamePadding = 0;
constexpr int8_t kInt32Code = 2;

// The options' strides, dilations and padding, for a window of `size` over `input`.
Window WindowOf(const Operator& op, Shape size, const Shape& input) {
  Window window = Window::Of(std::move(size));
  for (int i = 0; i < window.rank(); ++i) {
    const char axis = std::string_view("dhw").at(3 - window.rank() + i);
    window.stride[i] = op.Option<int32_t>(fmt::format("stride_{}", axis));
    window.dilation[i] = op.Option<int32_t>(fmt::format("dilation_{}", axis), 1);
  }
  if (op.Option<int8_t>("padding") == kSamePadding) PadToSame(window, input);
  return window;
}

Shape SpatialSizes(const Shape& shape) { return {shape.begin() + 1, shape.end() - 1}; }

// The weights, bias and ending of a layer, whether it computes on floats or on integers.
class Layer {
 public:
  struct Inputs {
    int data = 0, weights = 1, bias = 2;
  };

  Layer(Operator& op, Inputs inputs)
      : op_(op), in_(inputs), integer_(!IsFloat(op.In(inputs.data).dtype())) {}

  // Float layers may have narrower weights, as in dynamic-range models.
  Value weights() const { return integer_ ? op_.In(in_.weights) : op_.Floats(in_.weights); }

  Value zero_weight() const {
    if (!integer_) return op_.builder().Literal(DType::kF32, 0);
    return op_.builder().Scalar(weights().dtype(), WeightZero());
  }

  // Each of the layer's channels is `phases` adjacent channels of `filters`.
  Value Convolve(Value x, Value filters, const Window& window, int64_t phases = 1) const {
    op_.Require(filters.dim(-1) > 0, "the weights are empty");
    const int64_t groups = x.dim(-1) / filters.dim(-1);
    if (!integer_) return FinishFloat(Conv(x, filters, window, groups), phases);
    op::QConv conv = IntegerLayer(filters.dim(0) / phases, phases, IsShifted(Data()));
    conv.window = window;
    conv.groups = groups;
    return FinishInteger(AddWindowed(conv, {x, filters}), conv, phases);
  }

  Value Dense(Value rows) const {
    if (!integer_) return FinishFloat(MatMul(rows, Transpose(weights(), {1, 0})), 1);
    const op::QConv conv = IntegerLayer(weights().dim(0), 1, Weights().scales.size() == 1);
    return FinishInteger(QuantizedDense(rows, weights(), conv), conv, 1);
  }

 private:
  const TensorInfo& Data() const { return op_.InInfo(in_.data); }
  const TensorInfo& Weights() const { return op_.InInfo(in_.weights); }

  // Weights with a scale per channel are symmetric.
  int32_t WeightZero() const {
    return Weights().scales.size() > 1 ? 0 : op_.InAffine(in_.weights).zero_point;
  }

  DType Accumulator() const {
    if (Data().dtype() != DType::kI16) return DType::kI32;
    const bool narrow = op_.Has(in_.bias) ? op_.InInfo(in_.bias).dtype() == DType::kI32
                                          : op_.Option<int8_t>("bias_type") == kInt32Code;
    return narrow ? DType::kI32 : DType::kI64;
  }

  // The reference multiplies the scales in float32 in some kernels, and in float64 in others.
  op::QConv IntegerLayer(int64_t channels, int64_t phases, bool float_product) const {
    const Affine in = op_.InAffine(in_.data), out = op_.OutAffine();
    if (Weights().blocks) op_.Unsupported("integer inputs and weights in blocks");
    if (SizeOf(weights().dtype()) != 1) op_.Unsupported("weights wider than 8 bits");
    std::vector<Rescale> rescales;
    for (const float scale : Weights().scales) {
      const double product = float_product ? in.scale * scale : double{in.scale} * scale;
      rescales.push_back(RescaleOf(product / out.scale));
    }
    if (rescales.size() > 1) rescales = RepeatEach(rescales, phases);
    op::QConv conv{.result = out.dtype,
                   .accumulator = Accumulator(),
                   .values = {.input_zero = in.zero_point,
                              .weight_zero = WeightZero(),
                              .bias = std::vector<int64_t>(channels * phases),
                              .output = op_.Output(std::move(rescales))}};
    if (!op_.Has(in_.bias)) return conv;
    const Value bias = op_.In(in_.bias);
    op_.Require(bias.elements() == channels && IsInteger(bias.dtype()),
                "the bias must have one integer per output channel");
    conv.raw = !bias.constant();
    if (!conv.raw) conv.values.bias = RepeatEach(bias.constant()->Load().ToInts(), phases);
    return conv;
  }

  static Value PerPhase(Value bias, int64_t phases) {
    return Reshape(Broadcast(Reshape(bias, {-1, 1}), {bias.elements(), phases}), {-1});
  }

  Value FinishInteger(Value y, const op::QConv& conv, int64_t phases) const {
    if (!conv.raw) return y;
    const Value bias = PerPhase(Cast(op_.In(in_.bias), conv.accumulator), phases);
    return Requantized(y + bias, conv.values.output, conv.result);
  }

  Value FinishFloat(Value y, int64_t phases) const {
    return op_.Activated(op_.Has(in_.bias) ? y + PerPhase(op_.Floats(in_.bias), phases) : y);
  }

  Operator& op_;
  Inputs in_;
  bool integer_;
};

// `filters` are [outputs, window..., channels / groups].
Value Convolution(Operator& op, const Layer& layer, Value filters) {
  const Value x = op.In(0, filters.rank());
  Window window = WindowOf(op, SpatialSizes(filters.shape()), x.shape());
  Slot result{.value = layer.Convolve(x, filters, window)};
  const std::optional<Slot::Batched> batched = op.InSlot(0).batched;
  if (batched && window == Window::Of(window.size)) {
    window.dilation = SpatialSizes(batched->block);
    result.batched = {layer.Convolve(batched->dense, filters, window), batched->block};
  }
  op.SetOut(0, result);
  return {};
}

Value Conv2d(Operator& op) {
  op.In(1, 4);
  const Layer layer(op, {});
  return Convolution(op, layer, layer.weights());
}

Value DepthwiseConv2d(Operator& op) {
  op.Require(op.In(1, 4).dim(0) == 1, "the weights' first axis must have size 1");
  const Layer layer(op, {});
  return Convolution(op, layer, Transpose(layer.weights(), {3, 1, 2, 0}));
}

Value Conv3d(Operator& op) {
  const Layer layer(op, {});
  return Convolution(op, layer, Transpose(layer.weights(), {4, 0, 1, 2, 3}));
}

Value TransposedConvolution(Operator& op, const Layer& layer, Value x, Value filters) {
  const Shape output = op.ResultShape(0);
  op.Require(output.size() == x.rank() && filters.dim(-1) == x.dim(-1),
             "the output's shape and the weights must fit the input");
  // The padding is that of the convolution which this one transposes.
  const Window window = WindowOf(op, SpatialSizes(filters.shape()), output);
  return TransposedConv(x, filters, window, SpatialSizes(output), layer.zero_weight(),
                        [&](Value phase_filters, const Window& plain, int64_t phases) {
                          return layer.Convolve(x, phase_filters, plain, phases);
                        });
}

Value TransposeConv2d(Operator& op) {
  op.In(1, 4);
  const Layer layer(op, {.data = 2, .bias = 3});
  return TransposedConvolution(op, layer, op.In(2, 4), layer.weights());
}

Value TransposeConv3d(Operator& op) {
  const Layer layer(op, {.data = 2, .bias = 3});
  return TransposedConvolution(op, layer, op.In(2, 5), Transpose(layer.weights(), {3, 0, 1, 2, 4}));
}

Value FullyConnected(Operator& op) {
  if (op.Flag("shuffled")) op.Unsupported("shuffled weights");
  const Value x = op.In(0);
  if (x.varies()) {
    return Layer(op, {}).Dense(op.Flag("keep_dims") ? x : ReshapeTo(x, {-1, op.In(1, 2).dim(1)}));
  }
  const Value y = Layer(op, {}).Dense(Reshape(x, {-1, op.In(1, 2).dim(1)}));
  if (!op.Flag("keep_dims") || x.rank() == 0) return y;
  Shape shape = x.shape();
  shape.back() = y.dim(1);
  return Reshape(y, shape);
}

Value BatchMatMul(Operator& op) {
  const bool integer = !IsFloat(op.In(0).dtype());
  const auto operand = [&](int input, std::string_view transposed) {
    const Value x = integer ? op.In(input) : op.Floats(input);
    return op.Flag(transposed) ? MoveAxis(x, -1, -2) : x;
  };
  const Value a = operand(0, "adj_x"), b = operand(1, "adj_y");
  if (!integer) return MatMul(a, b);
  if (op.OutInfo().dtype() == DType::kI32) {
    const Value wide = Cast(a, DType::kI32);
    return MatMul(wide, Cast(b, DType::kI32));
  }
  const Affine qa = op.InAffine(0), qb = op.InAffine(1), out = op.OutAffine();
  const Requantize output = op.Output({RescaleOf(double{qa.scale * qb.scale} / out.scale)});
  const DType accumulator = qa.dtype == DType::kI16 ? DType::kI64 : DType::kI32;
  if (SizeOf(b.dtype()) == 1) {
    return QuantizedMatMul(a, b,
                           {.result = out.dtype,
                            .accumulator = accumulator,
                            .values = {qa.zero_point, qb.zero_point, {}, output}});
  }
  const Value wide = Cast(Centered(a, qa.zero_point), accumulator);
  return Requantized(MatMul(wide, Cast(Centered(b, qb.zero_point), accumulator)), output,
                     out.dtype);
}

Window PoolWindow(const Operator& op) {
  return WindowOf(op, {op.Option<int32_t>("height"), op.Option<int32_t>("width")},
                  op.In(0, 4).shape());
}

Value WindowMean(Value x, const Window& window) {
  const Value sum = Pool(x, window, Combine::kSum);
  return sum / WindowCounts(x.builder(), x.shape(), window, x.dtype(), x);
}

Value AveragePool(Operator& op) {
  const Window window = PoolWindow(op);
  if (IsFloat(op.In(0).dtype())) return op.Activated(WindowMean(op.In(0), window));
  const Requantize limits = op.Output({});
  // Ties round away from the stored zero, so uint8 and int8 agree only where there are none.
  if (IsShifted(op.InInfo(0)) && (window.IsPadded() || Product(window.size) % 2 == 0)) {
    return AddWindowed(op::QAveragePool{window, {limits.min + 128, limits.max + 128}},
                       {Stated(op.In(0), op.InInfo(0))});
  }
  return AddWindowed(op::QAveragePool{window, {limits.min, limits.max}}, {op.In(0)});
}

Value MaxPool(Operator& op) {
  const Value y = Pool(op.In(0), PoolWindow(op), Combine::kMax);
  if (!op.IsQuantized() || !op.Flag("activation")) return op.Activated(y);
  const Requantize limits = op.Output({});
  const Value min = op.builder().Scalar(y.dtype(), limits.min);
  return Clamp(y, min, op.builder().Scalar(y.dtype(), limits.max));
}

Value L2Pool(Operator& op) {
  return op.Activated(Sqrt(WindowMean(op.In(0) * op.In(0), PoolWindow(op))));
}

}  // namespace

std::span<const Row> LayerRows() {
  constexpr std::string_view kPool = "padding stride_w stride_h width height activation";
  constexpr std::string_view k3d =
      "padding stride_d stride_w stride_h activation dilation_d dilation_w dilation_h";
  static constexpr Row kRows[] = {
      {"AVERAGE_POOL_2D", kReal, AveragePool, kPool},
      {"BATCH_MATMUL", kReal, BatchMatMul, "adj_x adj_y asymmetric?"},
      {"CONV_2D", kReal, Conv2d,
       "padding stride_w stride_h activation dilation_w dilation_h bias_type?"},
      {"CONV_3D", kFloat, Conv3d, k3d},
      {"CONV_3D_TRANSPOSE", kFloat, TransposeConv3d, k3d, "", 2},
      {"DEPTHWISE_CONV_2D", kReal, DepthwiseConv2d,
       "padding stride_w stride_h multiplier? activation dilation_w dilation_h"},
      {"FULLY_CONNECTED", kReal, FullyConnected,
       "activation shuffled keep_dims asymmetric? bias_type?", "No shuffled weights"},
      {"L2_POOL_2D", kFloat, L2Pool, kPool},
      {"MAX_POOL_2D", kReal, MaxPool, kPool},
      {"TRANSPOSE_CONV", kReal, TransposeConv2d, "padding stride_w stride_h activation bias_type?",
       "", 2},
  };
  return kRows;
}

}  // namespace ingot::tflite
