// Operators on quantised tensors. Each QLinear operator is defined as ONNX defines it: dequantise,
// compute, quantise. passes/integers then makes one integer kernel of that, as for a QDQ graph.

#include <algorithm>

#include "passes/import/onnx/operators/common.h"
#include "passes/import/onnx/operators/convolution.h"
#include "passes/import/onnx/tensors.h"
#include "passes/ir/integer_ops.h"
#include "passes/ir/narrow.h"

namespace ingot::onnx_import {
namespace {

// A scale or a zero point applies to all, to each position on an axis, or to blocks along it.
Blocks GranularityOf(const Call& call) { return {call.Int("axis", 1), call.Int("block_size", 0)}; }

Value AlignedParameter(Value parameter, Value x, Blocks blocks) {
  const bool is_list =
      parameter && (parameter.elements() == 1 || (blocks.size <= 0 && parameter.rank() == 1));
  return is_list ? AlignedAt(parameter, x, blocks.axis) : parameter;
}

// The int8 format that stands for 8-bit integers of type `stored`, if it is one and is known now.
std::optional<Affine> Int8FormatOf(DType stored, Value scale, Value zero) {
  const std::optional<double> step = KnownNumber(scale),
                              point = zero ? KnownNumber(Cast(zero, stored)) : 0;
  if (SizeOf(stored) != 1 || scale.dtype() != DType::kF32 || !step || !IsUsableScale(*step) ||
      !point)
    return std::nullopt;
  return Affine{DType::kI8, static_cast<float>(*step),
                static_cast<int32_t>(*point) - (stored == DType::kU8 ? 128 : 0)};
}

Item Dequantize(Value x, Value scale, Value zero, Blocks blocks = {.axis = 1}) {
  Require(IsInteger(x.dtype()) && (!zero || zero.dtype() == x.dtype()),
          "quantised values and their zero point must be integers of one type");
  const std::optional<Affine> format = Int8FormatOf(x.dtype(), scale, zero);
  if (format && !x.constant()) return Dequantized(ToInt8(x), *format);
  return Scaled(x, AlignedParameter(scale, x, blocks), AlignedParameter(zero, x, blocks), blocks);
}

Item Quantize(const Item& x, Value scale, Value zero, Element type, Blocks blocks = {.axis = 1}) {
  const DType stored = ComputeType(type);
  Require(IsInteger(stored) && SizeOf(stored) <= 4,
          "quantised values must be integers of up to 32 bits");
  const std::optional<Affine> format = Int8FormatOf(stored, scale, zero);
  if (format && BitsOf(type) == 8 && x.value.dtype() == DType::kF32)
    return FromInt8(Quantized(x.value, *format, Rounding::kTiesToEven), stored);
  const Value floats = Cast(x.value, scale.dtype());
  const auto spread = [&](Value v) {
    return blocks.Spread(AlignedParameter(v, floats, blocks), floats);
  };
  Value y = Apply(Fn::kRoundEven, floats / spread(scale));
  if (zero) y = y + spread(Cast(zero, y.dtype()));
  const auto levels = static_cast<double>(int64_t{1} << BitsOf(type));
  const double lowest = IsSigned(stored) ? -levels / 2 : 0;
  // float32 rounds the largest int32 up, and that would wrap.
  if (SizeOf(stored) == 4) y = Cast(y, DType::kF64);
  return Item::Typed(Clamp(y, lowest, lowest + levels - 1), type);
}

Results DefineQuantizeLinear(const Call& call) {
  const auto stated = static_cast<Element>(call.Int("output_dtype", 0));
  const Value zero = call.optional(2);
  const Element type = zero                            ? call.item(2).element()
                       : stated == Element::kUndefined ? Element::kUint8
                                                       : stated;
  call.input(0);
  return Quantize(call.item(0), call.input(1), zero, type, GranularityOf(call));
}

Results DefineDequantizeLinear(const Call& call) {
  Item y = Dequantize(call.input(0), call.input(1), call.optional(2), GranularityOf(call));
  y.narrow = call.item(1).narrow;
  return y;
}

Results DefineDynamicQuantizeLinear(const Call& call) {
  const Value x = call.input(0);
  const Value low = Min(Reduce(x, Combine::kMin, AxesFrom(x, 0), false), 0.0);
  const Value range = Max(Reduce(x, Combine::kMax, AxesFrom(x, 0), false), 0.0) - low,
              step = range / 255.0;
  const Value scale = Select(Equal(range, 0.0), 1.0, step);
  const Value zero = Apply(Fn::kRoundEven, Clamp(-low / scale, 0.0, 255.0));
  const Value y = Clamp(Apply(Fn::kRoundEven, x / scale) + zero, 0.0, 255.0);
  return {FromInt8(Cast(y - 128.0, DType::kI8), DType::kU8), scale, Cast(zero, DType::kU8)};
}

// ---- Integer products.

// An 8-bit operand as int8, and its int32 zero point shifted alike.
struct CenteredOperand {
  CenteredOperand(Value stored, Value stored_zero) : values(ToInt8(stored)) {
    Require(!stored_zero || stored_zero.dtype() == stored.dtype(),
            "a zero point must have the type of its tensor");
    zero = Cast(ToInt8(stored_zero ? stored_zero : stored.builder().Literal(stored.dtype(), 0)),
                DType::kI32);
    if (!zero.constant() || zero.elements() == 0) return;
    const Shape zeros = zero.constant()->Load().ToInts();
    if (std::count(zeros.begin(), zeros.end(), zeros[0]) == zeros.size())
      known_zero = static_cast<int32_t>(zeros[0]);
  }

  Value values, zero;
  std::optional<int32_t> known_zero;  // If there is just one, and it is known.
};

// The int32 convolution of two operands less their zero points, in the IR's layout. Zero points
// that the kernel cannot take are accounted for afterwards.
Value IntegerConv(const CenteredOperand& x, const CenteredOperand& w, Value input, Value weights,
                  Window window, int64_t groups) {
  if (!w.known_zero) {
    const Value centered = Cast(input, DType::kI32) - OnlyElement(x.zero);
    const Value zero = AlignedAt(Reshape(w.zero, {-1}), weights, 0);
    return Conv(centered, Cast(weights, DType::kI32) - zero, window, groups);
  }
  if (!x.known_zero) {
    const auto around = [](const Shape& amounts) {
      return JoinShapes(JoinShapes({0}, amounts), {0});
    };
    input = Pad(input, around(window.pad_before), around(window.pad_after),
                Cast(OnlyElement(x.zero), DType::kI8));
    window.pad_before = window.pad_after = Shape(window.rank(), 0);
  }
  const op::QConv::Values values{x.known_zero.value_or(0), *w.known_zero, Shape(weights.dim(0), 0)};
  const Value sums =
      AddWindowed(op::QConv{.window = window, .groups = groups, .raw = true, .values = values},
                  {input, weights});
  if (x.known_zero) return sums;
  const Value totals =
      Reduce(Cast(weights, DType::kI32), Combine::kSum, AxesFrom(weights, 1), false) -
      static_cast<double>(*w.known_zero * Product(SizesFrom(weights, 1)));
  return sums - OnlyElement(x.zero) * totals;
}

Results DefineConvInteger(const Call& call) {
  const CenteredOperand x(call.input(0), call.optional(2)), w(call.input(1), call.optional(3));
  return Convolve(ConvLayer::Plain(call, x.values, w.values), x.values, w.values,
                  [&](Value input, Value weights, const Window& window, int64_t groups, int64_t) {
                    return IntegerConv(x, w, input, weights, window, groups);
                  });
}

Value IntegerMatMul(const CenteredOperand& a, const CenteredOperand& b) {
  if (b.values.rank() == 2 && b.values.constant() && a.zero.elements() == 1) {
    Shape shape = a.values.shape();
    const Value rows = Reshape(a.values, {1, 1, -1, a.values.dim(-1)});
    shape.back() = b.values.dim(1);
    const Value filters =
        Reshape(Transpose(b.values, {1, 0}), {shape.back(), 1, 1, b.values.dim(0)});
    return Reshape(IntegerConv(a, b, rows, filters, Window::Of({1, 1}), 1), shape);
  }
  const Value row_zeros = a.zero.rank() == 1 ? AlignedAt(a.zero, a.values, -2) : a.zero;
  const Value left = Cast(a.values, DType::kI32) - row_zeros;
  return MatMul(left, Cast(b.values, DType::kI32) - b.zero);
}

Results DefineMatMulInteger(const Call& call) {
  const CenteredOperand a(call.input(0), call.optional(2));
  return IntegerMatMul(a, {call.input(1), call.optional(3)});
}

// (A, B, A's scale, B's scale, A's zero point, B's zero point, bias).
Results DefineMatMulIntegerToFloat(const Call& call) {
  const CenteredOperand a(call.input(0), call.optional(4));
  const Value scale = call.input(2) * call.input(3);
  const Value y = Cast(IntegerMatMul(a, {call.input(1), call.optional(5)}), scale.dtype()) * scale;
  return call.has(6) ? y + call.input(6) : y;
}

Results DefineDynamicQuantizeMatMul(const Call& call) {
  const Results a = DefineDynamicQuantizeLinear(call);
  return DefineMatMulIntegerToFloat(
      call.With({a[0], call.item(1), a[1], call.item(2), a[2], call.item(3), call.item(4)}));
}

// ---- The QLinear family.

// The input at `index`, whose scale and zero point follow it.
Item DequantizedInput(const Call& call, int index, int64_t axis = 1) {
  return Dequantize(call.input(index), call.input(index + 1), call.optional(index + 2), {axis});
}

// Quantises by the scale at `index` and the zero point after it, to the type of input `like`.
Item QuantizedOutput(const Call& call, const Item& y, int index, int like = 0) {
  const Value zero = call.optional(index + 1);
  return Quantize(y, call.input(index), zero, ElementOf((zero ? zero : call.input(like)).dtype()));
}

Item FloatResult(const Call& call, std::string_view op, std::vector<Item> inputs) {
  return Invoke(op, call.With(std::move(inputs))).at(0);
}

// An int32 bias, whose scale is the product of the two operands' scales and `factor`.
Item DequantizedBias(const Call& call, int index, double factor = 1) {
  if (!call.has(index)) return {};
  return Dequantize(call.input(index),
                    Reshape(OnlyElement(call.input(1)) * call.input(4) * factor, {-1}), {}, {-1});
}

// Runs `define` in ONNX's layout, on an input 0 and a result that have their channels last.
Item WithChannelsFirst(const Call& call, const std::function<Item(const Call&)>& define) {
  std::vector<Item> inputs = call.items();
  inputs[0] = ChannelsFirst(call.input(0));
  return ChannelsLast(define(call.With(inputs)).value);
}

auto InEitherLayout(std::function<Item(const Call&)> define) {
  return [define = std::move(define)](const Call& call) {
    return call.Flag("channels_last") ? WithChannelsFirst(call, define) : define(call);
  };
}

Results DefineNhwcMaxPool(const Call& call) {
  return WithChannelsFirst(call, [](const Call& c) { return Invoke("MaxPool", c).at(0); });
}

auto QLinearUnary(std::string_view op) {
  return [op](const Call& call) {
    return QuantizedOutput(call, FloatResult(call, op, {DequantizedInput(call, 0)}), 3);
  };
}

auto QLinearBinary(std::string_view op) {
  return [=](const Call& call) {
    return QuantizedOutput(
        call, FloatResult(call, op, {DequantizedInput(call, 0, -2), DequantizedInput(call, 3, -1)}),
        6);
  };
}

Item DefineQLinearConv(const Call& call) {
  return QuantizedOutput(call,
                         FloatResult(call, "Conv",
                                     {DequantizedInput(call, 0), DequantizedInput(call, 3, 0),
                                      DequantizedBias(call, 8)}),
                         6);
}

Results DefineQGemm(const Call& call) {
  const Item y = FloatResult(
      call, "Gemm",
      {DequantizedInput(call, 0), DequantizedInput(call, 3, call.Flag("transB") ? 0 : 1),
       DequantizedBias(call, 6, call.Float("alpha", 1))});
  return call.has(7) ? QuantizedOutput(call, y, 7) : y;
}

Results DefineQLinearConcat(const Call& call) {
  std::vector<Item> parts;
  for (int index = 2; index < call.input_count(); index += 3)
    parts.push_back(DequantizedInput(call, index));
  return QuantizedOutput(call, FloatResult(call, "Concat", parts), 0, 2);
}

Results DefineQLinearWhere(const Call& call) {
  return QuantizedOutput(
      call,
      FloatResult(call, "Where",
                  {call.item(0), DequantizedInput(call, 1), DequantizedInput(call, 4)}),
      7, 1);
}

Results DefineQLinearSoftmax(const Call& call) {
  const Value x = DequantizedInput(call, 0).value;
  const int64_t axis = call.Int("axis", -1);
  const Value y = call.Int("opset", 13) < 13 ? Reshape(Softmax(AsMatrix(x, axis), 1), x.shape())
                                             : Softmax(x, axis);
  return QuantizedOutput(call, y, 3);
}

// ---- Operators whose weights alone are quantised here.

Results DefineDynamicQuantizeLstm(const Call& call) {
  // Weights are [directions, inputs, gates], with a scale per direction or per direction and gate.
  const auto weights = [&](int index, int scale) {
    const auto spread = [&](int at) {
      return Reshape(call.input(at), {call.input(index, 3).dim(0), 1, -1});
    };
    const Value zero = spread(scale + 1);
    return MoveAxis(Scaled(call.input(index), spread(scale), zero), 2, 1);
  };
  std::vector<Item> inputs = call.items();
  inputs.resize(8);
  inputs[1] = weights(1, 8);
  inputs[2] = weights(2, 10);
  return Invoke("LSTM", call.With(inputs));
}

int64_t PackedBits(const Call& call) {
  const int64_t bits = call.Int("bits", 4);
  Require(bits == 2 || bits == 4 || bits == 8, "'bits' must be 2, 4 or 8");
  return bits;
}

// The fields of `bits` bits in the bytes along the last axis, lowest first.
Value UnpackFields(Value bytes, int64_t bits) {
  Shape shifts, shape = bytes.shape();
  for (int64_t shift = 0; shift < 8; shift += bits) shifts.push_back(shift);
  shape[bytes.Axis(-1)] *= 8 / bits;
  Require(bytes.dtype() == DType::kU8, "packed values must be uint8");
  if (const std::optional<Constant> packed = bytes.constant()) {
    const TensorType type{DType::kU8, shape};
    const auto width = static_cast<int>(bits);
    const auto load = [=] { return UnpackIntegers(type, packed->Load().bytes().view(), width); };
    return bytes.builder().Const(Constant::Deferred(type, load, type.bytes())
                                     .WithNarrow({NarrowForm::Kind::kIntegers, width}));
  }
  const Value column = Unsqueeze(bytes, -1),
              shifted = Apply(Fn::kShiftRight, column, bytes.builder().Ints(DType::kU8, shifts));
  return Reshape(And(shifted, static_cast<double>((1 << bits) - 1)), shape);
}

Results DefineMatMulNBits(const Call& call) {
  const int64_t depth = call.Int("K"), columns = call.Int("N"), bits = PackedBits(call),
                block = call.Int("block_size");
  Require(block > 0, "'block_size' must be positive");
  if (call.has(4))
    Unsupported("MatMulNBits with 'g_idx' is not supported",
                "quantise the model without reordering its groups");
  const int64_t blocks = CeilDiv(depth, block);
  const Value scale = Reshape(call.input(2), {columns, blocks});
  Value zero = call.b().Literal(scale.dtype(), 1 << (bits - 1));
  if (call.has(3)) {
    zero = Reshape(call.input(3), {columns, -1});
    if (!IsFloat(zero.dtype())) zero = Slice(UnpackFields(zero, bits), 1, 0, blocks);
  }
  const Value levels = UnpackFields(Reshape(call.input(1), {columns, -1}), bits);
  Require(levels.dim(1) == blocks * block, "the weights do not fill their blocks");
  const Value weights = Scaled(levels, scale, zero, {1, block}, call.Int("accuracy_level", 0) == 4);
  const Value y = MatMul(call.input(0), Transpose(Slice(weights, 1, 0, depth), {1, 0}));
  return call.has(5) ? y + call.input(5) : y;
}

Results DefineGatherBlockQuantized(const Call& call) {
  Value table = call.input(0), zero = call.optional(3);
  const Value scale = call.input(2, table.rank());
  if (call.item(0).element() == Element::kUint8) {  // Bytes that hold several values.
    const int64_t bits = PackedBits(call);
    table = UnpackFields(table, bits);
    zero = zero ? Slice(UnpackFields(zero, bits), -1, 0, scale.dim(-1))
                : call.b().Literal(DType::kU8, 1 << (bits - 1));
  }
  const Blocks blocks{call.Int("quantize_axis", 1), call.Int("block_size", 128)};
  const int64_t axis = call.Int("gather_axis", 0);
  const Value rows = SignedIndicesInto(table, axis, call.input(1));
  return Gather(Dequantize(table, scale, zero, blocks).value, rows, axis);
}

}  // namespace

Operators QuantizedOperators() {
  constexpr std::string_view kIntegers = "Integer types only";
  constexpr std::string_view kAsFloats = "Activations are not rounded";
  return {
      {"ConvInteger", 10, DefineConvInteger},
      {"DequantizeLinear", 10, DefineDequantizeLinear, kIntegers},
      {"DynamicQuantizeLinear", 11, DefineDynamicQuantizeLinear},
      {"MatMulInteger", 10, DefineMatMulInteger},
      {"QLinearConv", 10, DefineQLinearConv},
      {"QLinearMatMul", 10, QLinearBinary("MatMul"), kIntegers},
      {"QuantizeLinear", 10, DefineQuantizeLinear, kIntegers},
      {"com.microsoft.DequantizeLinear", 1, DefineDequantizeLinear},
      {"com.microsoft.DynamicQuantizeLSTM", 1, DefineDynamicQuantizeLstm, kAsFloats},
      {"com.microsoft.DynamicQuantizeMatMul", 1, DefineDynamicQuantizeMatMul},
      {"com.microsoft.GatherBlockQuantized", 1, DefineGatherBlockQuantized},
      {"com.microsoft.MatMulIntegerToFloat", 1, DefineMatMulIntegerToFloat},
      {"com.microsoft.MatMulNBits", 1, DefineMatMulNBits},
      {"com.microsoft.NhwcMaxPool", 1, DefineNhwcMaxPool},
      {"com.microsoft.QGemm", 1, DefineQGemm},
      {"com.microsoft.QLinearAdd", 1, QLinearBinary("Add")},
      {"com.microsoft.QLinearAveragePool", 1, InEitherLayout(QLinearUnary("AveragePool"))},
      {"com.microsoft.QLinearConcat", 1, DefineQLinearConcat},
      {"com.microsoft.QLinearConv", 1, InEitherLayout(DefineQLinearConv)},
      {"com.microsoft.QLinearGlobalAveragePool", 1,
       InEitherLayout(QLinearUnary("GlobalAveragePool"))},
      {"com.microsoft.QLinearLeakyRelu", 1, QLinearUnary("LeakyRelu")},
      {"com.microsoft.QLinearMul", 1, QLinearBinary("Mul")},
      {"com.microsoft.QLinearReduceMean", 1, QLinearUnary("ReduceMean")},
      {"com.microsoft.QLinearSigmoid", 1, QLinearUnary("Sigmoid")},
      {"com.microsoft.QLinearSoftmax", 1, DefineQLinearSoftmax},
      {"com.microsoft.QLinearWhere", 1, DefineQLinearWhere},
      {"com.microsoft.QuantizeLinear", 1, DefineQuantizeLinear},
  };
}

}  // namespace ingot::onnx_import
