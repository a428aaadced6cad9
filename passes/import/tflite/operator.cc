#include "passes/import/tflite/operator.h"

#include <algorithm>
#include <cmath>

#include "passes/import/tflite/varying.h"
#include "passes/ir/narrow.h"

namespace ingot::tflite {
namespace {

enum class Activation : int8_t { kNone, kRelu, kReluN1To1, kRelu6, kTanh, kSignBit };

int32_t HeldZeroPoint(const TensorInfo& tensor, int64_t stated) {
  const DType type = tensor.dtype();
  if (!IsInteger(type) || SizeOf(type) > 4 || stated < LowestOf(type) || stated > HighestOf(type)) {
    Fail(code::kInvalidModel, "tensor '{}' is {}, so its zero point cannot be {}", tensor.name,
         DTypeName(type), stated);
  }
  return static_cast<int32_t>(IsShifted(tensor) ? stated - 128 : stated);
}

Shape ChannelShape(const TensorInfo& tensor, int rank) {
  const auto count = static_cast<int64_t>(tensor.scales.size());
  if (count == 1) return {};
  // Old converters gave a bias the axis of its weights.
  const int axis = rank == 1 ? 0 : tensor.quantized_axis;
  if (count == 0 || axis < 0 || axis >= rank) {
    Fail(code::kInvalidModel, "tensor '{}' needs one scale, or one per channel", tensor.name);
  }
  Shape shape(rank - axis, 1);
  shape[0] = count;
  return shape;
}

}  // namespace

bool IsFatal(const Error& error) {
  return error.diagnostic().code == code::kCancelled || error.diagnostic().code == code::kOverLimit;
}

Affine AffineOf(const TensorInfo& tensor) {
  if (tensor.scales.size() != 1 || !std::isfinite(tensor.scales[0]) || tensor.scales[0] <= 0) {
    Fail(code::kInvalidModel, "tensor '{}' needs one positive quantisation scale", tensor.name);
  }
  return {HeldType(tensor), tensor.scales[0], HeldZeroPoint(tensor, tensor.zero_points[0])};
}

Value ScalesOf(Builder& b, const TensorInfo& tensor, int rank) {
  return b.Const(Tensor::FromDoubles({DType::kF32, ChannelShape(tensor, rank)},
                                     {tensor.scales.begin(), tensor.scales.end()}));
}

Value ZeroPointsOf(Builder& b, const TensorInfo& tensor, int rank) {
  std::vector<int64_t> zeros;
  for (const int64_t stated : tensor.zero_points) zeros.push_back(HeldZeroPoint(tensor, stated));
  return b.Const(Tensor::FromInts({DType::kI32, ChannelShape(tensor, rank)}, zeros));
}

void Operator::Import() {
  CheckSubject();
  const bool by_parts = HasComplexInput() && row_.types == kMoved;
  copied_ = CopiedFormat();
  const Value result = ImportAtAnySize(row_, *this);
  if (result) SetOut(0, result);
  RescaleCopies();
  // The user's own function stands for the operator with all its options.
  if (const auto unread = options_.Unread(); !unread.empty() && !row_.name.empty())
    Unsupported(fmt::format("{}", fmt::join(unread, " or ")));
  if (!by_parts) return;
  imaginary_pass_ = true;
  if (const Value imaginary = ImportAtAnySize(row_, *this)) SetOut(0, imaginary);
}

bool Operator::HasComplexInput() const {
  for (int i = 0; i < inputs(); ++i) {
    if (Has(i) && InInfo(i).Is(Encoding::kComplex64)) return true;
  }
  return false;
}

void Operator::CheckSubject() const {
  if (!Has(row_.subject) || InInfo(row_.subject).Is(Encoding::kResource)) return;
  const TensorInfo& subject = InInfo(row_.subject);
  const bool complex =
      subject.Is(Encoding::kComplex64) || (HasComplexInput() && (row_.types & kComplex) == 0);
  const Types type = complex ? kComplex : Only(subject.dtype());
  if ((row_.types & (type == Only(DType::kF16) ? type | kFloat : type)) != 0) return;
  throw Error({.code = code::kUnsupportedOperator,
               .message = fmt::format("{} is not supported on {}", info_.name, TypeNames(type)),
               .hint = "it takes " + TypeNames(row_.types)});
}

const TensorInfo& Operator::InInfo(int input) const {
  if (!Has(input)) Fail(code::kInvalidModel, "input {} is missing", input);
  return scope_.graph().tensors[info_.inputs[input]];
}

const TensorInfo& Operator::OutInfo(int output) const {
  if (output >= outputs()) Fail(code::kInvalidModel, "output {} is missing", output);
  return scope_.graph().tensors[info_.outputs[output]];
}

Slot Operator::InSlot(int input) const {
  InInfo(input);
  return scope_.Get(info_.inputs[input]);
}

Value Operator::In(int input) const {
  const Slot slot = InSlot(input);
  if (slot.open_slice) {
    scope_.context().RequireConstant(slot.open_slice->edge, "the size of a slice");
  }
  if (!slot.value) Fail(code::kInvalidModel, "input {} must be a tensor of numbers", input);
  return imaginary_pass_ && slot.imaginary ? slot.imaginary : AsCopied(slot.value, input);
}

Value Operator::In(int input, int rank) const {
  const Value value = In(input);
  if (value.rank() != rank) {
    Fail(code::kInvalidModel, "input {} ('{}') must have {} axes, but is {}", input,
         InInfo(input).name, rank, value.type().ToString());
  }
  return value;
}

Value Operator::Floats(int input) const {
  if (!Has(input)) return {};
  const TensorInfo& tensor = InInfo(input);
  const Value x = In(input);
  if (IsFloat(x.dtype()) || tensor.scales.empty()) return Cast(x, DType::kF32);
  if (!x.constant() && tensor.scales.size() == 1 && IsUsableScale(tensor.scales[0]))
    return Dequantized(x, InAffine(input));
  const Value scales = ScalesOf(builder(), tensor, x.rank());
  return Scaled(x, scales, ZeroPointsOf(builder(), tensor, x.rank()));
}

Shape Operator::Ints(int input, std::string_view purpose) const {
  const Value value = In(input);
  Require(IsInteger(value.dtype()) && value.elements() <= 65536,
          fmt::format("input {} must be a short list of integers", input));
  Shape values = scope_.context().RequireConstant(value, purpose).ToInts();
  // Nothing larger is a valid size or position, and this keeps sums and products in range.
  for (int64_t& element : values) element = std::clamp<int64_t>(element, INT32_MIN, INT32_MAX);
  return values;
}

int64_t Operator::Int(int input, std::string_view purpose) const {
  const Shape values = Ints(input, purpose);
  Require(values.size() == 1, fmt::format("input {} must be one integer", input));
  return values[0];
}

std::optional<Shape> Operator::StatedShape() const {
  const Shape& shape = OutInfo().signature;
  // A tensor of unknown rank is written like a scalar.
  const bool open = shape.empty() || *std::min_element(shape.begin(), shape.end()) < 0;
  return open ? std::nullopt : std::optional(shape);
}

Shape Operator::ResultShape(int input) const {
  if (!In(input).constant() && StatedShape()) return *StatedShape();
  return Ints(input, "the result's shape");
}

bool Operator::IsQuantized(int input) const {
  const TensorInfo& tensor = InInfo(input);
  return !tensor.scales.empty() && (Only(tensor.dtype()) & kQuantized) != 0;
}

Affine Operator::InAffine(int input) const { return AffineOf(InInfo(input)); }
Affine Operator::OutAffine() const { return copied_ ? *copied_ : AffineOf(OutInfo()); }

Value Operator::Zero() const {
  const TensorInfo& result = OutInfo();
  if (result.scales.empty() || IsFloat(result.dtype()))
    return builder().Literal(HeldType(result), 0);
  return builder().Scalar(OutAffine().dtype, OutAffine().zero_point);
}

int64_t Operator::Count(const char* key, double fallback) const {
  return std::clamp<int64_t>(TruncateToInt(Number(key, fallback)), 0, INT32_MAX);
}

Value Operator::Activated(Value x) const {
  switch (Option<Activation>("activation")) {
    case Activation::kNone:
      return x;
    case Activation::kRelu:
      return Relu(x);
    case Activation::kReluN1To1:
      return Clamp(x, -1.0, 1.0);
    case Activation::kRelu6:
      return Clamp(x, 0.0, 6.0);
    case Activation::kTanh:
      return Tanh(x);
    case Activation::kSignBit:
      return Cast(Less(x, 0.0), x.dtype());
  }
  Unsupported("this fused activation");
}

Requantize Operator::Output(std::vector<Rescale> rescales) const {
  const auto activation = Option<Activation>("activation");
  const Affine out = OutAffine();
  Require(SizeOf(out.dtype) <= 2 || activation == Activation::kNone,
          "a quantised result must have 8 or 16 bits");
  if (activation == Activation::kRelu) return out.Limited(std::move(rescales), 0, HUGE_VALF);
  if (activation == Activation::kReluN1To1) return out.Limited(std::move(rescales), -1, 1);
  if (activation == Activation::kRelu6) return out.Limited(std::move(rescales), 0, 6);
  if (activation != Activation::kNone) Unsupported("this fused activation on integers");
  return out.Limited(std::move(rescales));
}

void Operator::SetOut(int output, Slot slot) {
  if (OutInfo(output).Is(Encoding::kComplex64) && row_.types == kMoved) {
    // The real part stands in for the imaginary one until the second pass.
    slot = {.value = imaginary_pass_ ? scope_.Get(info_.outputs[output]).value : slot.value,
            .imaginary = slot.value};
  }
  scope_.Set(info_.outputs[output], std::move(slot));
}

void Operator::SetState(int input, Value value) {
  if (!InInfo(input).is_variable) return;
  Require(value.elements() == In(input).elements(), "a state tensor does not fit the batch size");
  scope_.Set(info_.inputs[input], {.value = Reshape(value, In(input).shape())});
}

void Operator::Require(bool holds, std::string_view rule) const {
  if (!holds) Fail(code::kInvalidModel, "{}", rule);
}

void Operator::Unsupported(std::string_view what) const {
  throw Error(
      {.code = code::kUnsupportedOperator,
       .message = fmt::format("{} is not supported with {}", info_.name, what),
       .hint = "export the model without it, or end the model before it with --cut-at TENSOR"});
}

}  // namespace ingot::tflite
