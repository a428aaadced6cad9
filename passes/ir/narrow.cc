#include "passes/ir/narrow.h"

#include <algorithm>
#include <numeric>

#include "passes/ir/build.h"
#include "passes/ir/interpret/primitives.h"

namespace ingot {
namespace {

using MaybeScaled = std::optional<ScaledIntegers>;

Constant FoldedOp(Op op, const std::vector<Constant>& operands) {
  Builder b;
  std::vector<Value> values;
  for (const Constant& operand : operands) values.push_back(b.Const(operand));
  return b.Add(std::move(op), values).constant().value();
}

Shape BlockCounts(Shape shape, const Shape& block) {
  for (size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = CeilDiv(shape[axis], block[axis]);
  return shape;
}

Constant OneZeroIfUniform(const Constant& zeros) {
  const Tensor tensor = zeros.Load();
  const std::span<const float> all = tensor.as<float>();
  if (std::adjacent_find(all.begin(), all.end(), std::not_equal_to()) != all.end()) return zeros;
  return Constant(Tensor::FromDoubles({DType::kF32, {}}, {all[0]}));
}

Tensor ValuesOf(const ScaledIntegers& form) {
  const Tensor integers = form.integers.Load(), scales = form.scales.Load(),
               zeros = form.zeros.Load();
  const Shape& shape = integers.shape();
  const int64_t length = shape.empty() ? 1 : shape.back(),
                run = shape.empty() ? 1 : form.block.back();
  const Shape lines(shape.begin(), shape.end() - (shape.empty() ? 0 : 1));
  const Shape strides = StridesOf(scales.shape());
  const int flip = integers.dtype() == DType::kI8 ? 128 : 0;
  const int64_t zero_step = zeros.shape().empty() ? 0 : 1;
  const uint8_t* in = integers.as<uint8_t>().data();
  const float *scale = scales.as<float>().data(), *zero = zeros.as<float>().data();
  return Tensor::Build<float>({DType::kF32, shape}, [&](float* out) {
    Shape line(lines.size());
    do {
      int64_t first = 0;
      for (size_t axis = 0; axis < line.size(); ++axis)
        first += line[axis] / form.block[axis] * strides[axis];
      for (int64_t i = 0; i < length; ++i) {
        const int64_t at = first + i / run;
        *out++ = (static_cast<float>((*in++ ^ flip) - flip) - zero[at * zero_step]) * scale[at];
      }
    } while (interpret::Advance(line, lines));
  });
}

// Applies a view, with its other operands, to the scales and the zero points alike.
void ViewBlocks(ScaledIntegers& form, const Op& op, const std::vector<Constant>& others = {}) {
  for (Constant* parameter : {&form.scales, &form.zeros}) {
    if (parameter == &form.zeros && parameter->type().rank() == 0) continue;
    std::vector<Constant> operands = {*parameter};
    operands.insert(operands.end(), others.begin(), others.end());
    *parameter = FoldedOp(op, operands);
  }
}

Constant IndexList(const Shape& indices) {
  return Constant(Tensor::FromInts({DType::kI32, {std::ssize(indices)}}, indices));
}

// Makes the blocks of one axis those of `size` positions from `start`, `step` apart, in runs of
// `block`. No run may cross the edge of a present block.
void Reblock(ScaledIntegers& form, int axis, int64_t start, int64_t step, int64_t size,
             int64_t block) {
  Shape sources;
  for (int64_t i = 0; i < size; i += block)
    sources.push_back((start + i * step) / form.block[axis]);
  if (start != 0 || step != 1 || std::ssize(sources) != form.scales.type().shape[axis])
    ViewBlocks(form, op::Gather{axis}, {IndexList(sources)});
  form.block[axis] = block;
}

ScaledIntegers SlicedForm(ScaledIntegers form, const op::Slice& slice) {
  for (int axis = 0; axis < std::ssize(form.block); ++axis) {
    const bool aligned = slice.step[axis] == 1 && slice.start[axis] % form.block[axis] == 0;
    const int64_t block = form.scales.type().shape[axis] == 1 ? slice.shape[axis]
                          : aligned ? std::min(form.block[axis], slice.shape[axis])
                                    : 1;
    Reblock(form, axis, slice.start[axis], slice.step[axis], slice.shape[axis], block);
  }
  return form;
}

// The largest blocks of a tensor of `to` that lie within those of the same elements as `from`.
Shape ReshapedBlock(const Shape& from, const Shape& block, const Shape& to) {
  const Shape from_strides = StridesOf(from), to_strides = StridesOf(to);
  // The scale is the same across strides from `first` up to `second`.
  std::vector<std::pair<int64_t, int64_t>> even;
  for (size_t axis = from.size(); axis-- > 0;) {
    const int64_t low = from_strides[axis], high = low * std::gcd(block[axis], from[axis]);
    if (even.empty() || even.back().second != low) even.emplace_back(low, low);
    even.back().second = high;
  }
  Shape result(to.size(), 1);
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const int64_t stride = to_strides[axis];
    for (const auto& [low, high] : even) {
      if (stride % low == 0 && high % stride == 0)
        result[axis] = std::max(result[axis], std::gcd(to[axis], high / stride));
    }
    // An axis that stays as it is keeps a short last block too.
    for (size_t old = 0; old < from.size(); ++old) {
      if (from[old] == to[axis] && from_strides[old] == stride) result[axis] = block[old];
    }
  }
  return result;
}

ScaledIntegers ReshapedForm(ScaledIntegers form, const Shape& from, const Shape& to) {
  const Shape block = ReshapedBlock(from, form.block, to), counts = BlockCounts(to, block);
  if (const int64_t count = form.scales.type().elements(); Product(counts) != count) {
    const Shape from_strides = StridesOf(from), to_strides = StridesOf(to);
    const Shape scale_strides = StridesOf(form.scales.type().shape);
    Shape sources, at(to.size());
    do {
      int64_t element = 0, source = 0;
      for (size_t i = 0; i < to.size(); ++i) element += at[i] * block[i] * to_strides[i];
      for (size_t i = 0; i < from.size(); ++i)
        source += element / from_strides[i] % from[i] / form.block[i] * scale_strides[i];
      sources.push_back(source);
    } while (interpret::Advance(at, counts));
    ViewBlocks(form, op::Reshape{{count}});
    ViewBlocks(form, op::Gather{0}, {IndexList(sources)});
  }
  ViewBlocks(form, op::Reshape{counts});
  form.block = block;
  return form;
}

MaybeScaled PaddedForm(ScaledIntegers form, const op::Pad& pad) {
  if (form.zeros.type().rank() > 0) return {};
  const Tensor zero = FoldedOp(op::Cast{form.integers.type().dtype}, {form.zeros}).Load();
  if (zero.ToDoubles() != form.zeros.Load().ToDoubles()) return {};
  form.integers = FoldedOp(pad, {form.integers, Constant(zero)});
  for (size_t axis = 0; axis < form.block.size(); ++axis) {
    if (pad.before[axis] + pad.after[axis] == 0) continue;
    if (form.scales.type().shape[axis] > 1) return {};
    form.block[axis] = form.integers.type().shape[axis];
  }
  return form;
}

MaybeScaled JoinedForm(const op::Concat& concat, const std::vector<Value>& operands) {
  ScaledIntegers joined = *ScaledFormOf(operands[0]);
  for (const Value& operand : operands) {
    const ScaledIntegers& part = *ScaledFormOf(operand);
    if (part.integers.type().dtype != joined.integers.type().dtype) return {};
    for (size_t axis = 0; axis < part.block.size(); ++axis)
      joined.block[axis] = std::gcd(joined.block[axis], part.block[axis]);
    joined.block[concat.axis] = std::gcd(joined.block[concat.axis], operand.dim(concat.axis));
  }
  std::vector<Constant> integers, scales, zeros;
  for (const Value& operand : operands) {
    ScaledIntegers part = *ScaledFormOf(operand);
    for (int axis = 0; axis < operand.rank(); ++axis)
      Reblock(part, axis, 0, 1, operand.dim(axis), joined.block[axis]);
    integers.push_back(part.integers);
    scales.push_back(part.scales);
    zeros.push_back(FoldedOp(op::Broadcast{part.scales.type().shape}, {part.zeros}));
  }
  joined.integers = FoldedOp(concat, integers);
  joined.scales = FoldedOp(concat, scales);
  joined.zeros = OneZeroIfUniform(FoldedOp(concat, zeros));
  return joined;
}

MaybeScaled InheritedScales(const Op& op, const std::vector<Value>& operands) {
  ScaledIntegers form = *ScaledFormOf(operands[0]);
  if (const auto* concat = std::get_if<op::Concat>(&op)) return JoinedForm(*concat, operands);
  if (const auto* pad = std::get_if<op::Pad>(&op)) return PaddedForm(std::move(form), *pad);
  form.integers = FoldedOp(op, {form.integers});
  if (const auto* slice = std::get_if<op::Slice>(&op)) return SlicedForm(std::move(form), *slice);
  if (const auto* reshape = std::get_if<op::Reshape>(&op))
    return ReshapedForm(std::move(form), operands[0].shape(), reshape->shape);
  const Shape block = form.block;
  for (size_t i = 0; i < block.size(); ++i)
    form.block[i] = block[std::get<op::Transpose>(op).order[i]];
  ViewBlocks(form, op);
  return form;
}

const NarrowForm* NarrowFormOf(Value x) { return x.constant() ? x.constant()->narrow() : nullptr; }

}  // namespace

const ScaledIntegers* ScaledFormOf(Value x) {
  const NarrowForm* form = NarrowFormOf(x);
  return form != nullptr && form->scaled ? &*form->scaled : nullptr;
}

Constant Widened(const Constant& constant) {
  if (constant.narrow() == nullptr) return constant;
  const auto load = [constant] { return constant.Load(); };
  return Constant::Deferred(constant.type(), load, constant.source_bytes(), constant.depth());
}

Value Blocks::Spread(Value parameter, Value x) const {
  if (size <= 0 || parameter.elements() == 1) return parameter;
  const int at = x.Axis(axis);
  Shape repeats(parameter.rank() + 1, 1), shape = parameter.shape();
  const Value column = Unsqueeze(parameter, at + 1);
  repeats[at + 1] = std::min(size, x.dim(at));
  shape[at] *= repeats[at + 1];
  return Slice(Reshape(Tile(column, repeats), shape), at, 0, x.dim(at));
}

Value Scaled(Value integers, Value scales, Value zeros, Blocks blocks, bool rounds_inputs) {
  Builder& b = integers.builder();
  if (zeros) zeros = Cast(zeros, scales.dtype());
  const Shape shape = integers.shape();
  Shape counts = scales.shape(), block = shape;
  counts.insert(counts.begin(), std::max(integers.rank() - scales.rank(), 0), 1);
  const bool is_narrow =
      integers.constant() && SizeOf(integers.dtype()) == 1 && integers.elements() > 0 &&
      counts.size() == shape.size() && scales.constant() && scales.dtype() == DType::kF32 &&
      (!zeros || (zeros.constant() && (zeros.elements() == 1 || zeros.shape() == scales.shape())));
  for (int axis = 0; is_narrow && axis < integers.rank(); ++axis) {
    const bool in_blocks = blocks.size > 0 && axis == integers.Axis(blocks.axis);
    if (counts[axis] > 1) block[axis] = in_blocks ? blocks.size : 1;
  }
  if (!is_narrow || BlockCounts(shape, block) != counts) {
    Value x = Cast(integers, scales.dtype());
    if (zeros) x = x - blocks.Spread(zeros, x);
    return x * blocks.Spread(scales, x);
  }
  if (!zeros) zeros = b.Scalar(DType::kF32, 0);
  const ScaledIntegers form{
      *integers.constant(), *Reshape(scales, counts).constant(),
      OneZeroIfUniform(*Reshape(zeros, zeros.elements() == 1 ? Shape() : counts).constant()), block,
      rounds_inputs};
  const NarrowForm* packed = NarrowFormOf(integers);
  const int bits = packed && packed->kind == NarrowForm::Kind::kIntegers ? packed->bits : 8;
  const TensorType type{DType::kF32, shape};
  const auto load = [form] { return ValuesOf(form); };
  return b.Const(Constant::Deferred(type, load, type.bytes(), form.integers.depth() + 1)
                     .WithNarrow({NarrowForm::Kind::kScaled, bits, form}));
}

Constant WithInheritedForm(const Op& op, const std::vector<Value>& operands, Constant result) {
  if (operands.empty() || result.is_literal()) return result;
  if (op == Op(op::Cast{DType::kF32}) && operands[0].dtype() == DType::kF16)
    return result.WithNarrow({NarrowForm::Kind::kFloat16});
  const NarrowForm* first = NarrowFormOf(operands[0]);
  if (!first || !IsAnyOf<op::Reshape, op::Transpose, op::Slice, op::Concat, op::Pad>(op))
    return result;
  const auto agrees = [&](const Value& x) {
    if (IsAnyOf<op::Pad>(op)) return x.constant()->Load() == Tensor::Zeros(x.type());
    const NarrowForm* other = NarrowFormOf(x);
    return other && other->kind == first->kind && other->bits == first->bits;
  };
  if (!std::all_of(operands.begin() + 1, operands.end(), agrees)) return result;
  NarrowForm form = *first;
  if (form.scaled) form.scaled = InheritedScales(op, operands);
  return first->scaled && !form.scaled ? result : result.WithNarrow(std::move(form));
}

}  // namespace ingot
