// Slices and splits. Their positions may be computed at run time, as long as their sizes are not.
#include "passes/import/tflite/slices.h"

#include <algorithm>

#include "passes/import/tflite/operator.h"

namespace ingot::tflite {
namespace {

constexpr std::string_view kSliceSize = "the size of a slice";

std::optional<int64_t> KnownInt(Value x) {
  if (!x.constant() || x.elements() != 1) return std::nullopt;
  return std::clamp<int64_t>(x.constant()->Load().ToInts()[0], INT32_MIN, INT32_MAX);
}

// Element `index` of a vector, traced back through joins, so that the constant elements of a
// partly computed vector stay constants.
Value ElementOf(Value vector, int64_t index) {
  while (!vector.constant() && vector.elements() > 1) {
    if (vector.As<op::Reshape>()) {
      vector = vector.operand(0);
      continue;
    }
    if (vector.rank() != 1 || !vector.As<op::Concat>() || index >= vector.dim(0)) break;
    int part = 0;
    for (; index >= vector.operand(part).dim(0); ++part) index -= vector.operand(part).dim(0);
    vector = vector.operand(part);
  }
  return Reshape(Slice(Reshape(vector, {-1}), 0, index, 1), {});
}

// The size that the file states for one axis of the result, or else an error about `cause`.
int64_t StatedSize(const Operator& op, size_t axis, Value cause) {
  const Shape& stated = op.OutInfo().signature;
  if (axis < stated.size() && stated[axis] >= 0) return stated[axis];
  return op.scope().context().RequireConstant(cause, kSliceSize).ToInts().at(0);
}

Value SliceFrom(Value x, int axis, Value start, int64_t size) {
  const std::optional<int64_t> known = KnownInt(start);
  if (!known) CheckIndices(start, 0, x.dim(axis) - size);
  return known ? Slice(x, axis, *known, size) : DynamicSlice(x, axis, start, size);
}

Value SliceOperator(Operator& op) {
  Value x = op.In(0);
  op.Require(op.In(1).elements() == x.rank() && op.In(2).elements() == x.rank(),
             "there must be one start and one size per axis");
  std::optional<Slot::OpenSlice> open;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Value start = ElementOf(op.In(1), axis), size = ElementOf(op.In(2), axis);
    const bool prefix = KnownInt(start) == 0 && !size.constant();
    const bool suffix = !start.constant() && KnownInt(size) == -1;
    const Shape& stated = op.OutInfo().signature;
    if (!open && (prefix || suffix) && (axis >= stated.size() || stated[axis] < 0)) {
      open = {.edge = prefix ? size : start, .axis = axis, .is_prefix = prefix};
    } else if (KnownInt(size) == -1 && start.constant()) {
      x = Slice(x, axis, *KnownInt(start), x.dim(axis) - *KnownInt(start));
    } else if (KnownInt(size).value_or(-1) != -1) {
      x = SliceFrom(x, axis, start, *KnownInt(size));
    } else {
      x = SliceFrom(x, axis, start, StatedSize(op, axis, size.constant() ? start : size));
    }
  }
  if (!open) return x;
  open->source = x;
  op.SetOut(0, Slot{.open_slice = open});
  return {};
}

// One entry of a STRIDED_SLICE: x[begin:end:step], as Python writes it.
struct Stride {
  Value begin, end;  // Absent if left out.
  int64_t step;
  bool end_is_offset;
};

Value KnownStride(Value x, int axis, const Stride& stride) {
  const int64_t size = x.dim(axis), step = stride.step;
  const int64_t low = step > 0 ? 0 : -1, high = low + size;
  const auto position = [&](int64_t at) { return std::clamp(at < 0 ? at + size : at, low, high); };
  const int64_t begin = stride.begin ? position(*KnownInt(stride.begin)) : step > 0 ? low : high;
  int64_t end = step > 0 ? high : low;
  if (stride.end) end = position(*KnownInt(stride.end) + (stride.end_is_offset ? begin : 0));
  const int64_t span = std::max<int64_t>(step > 0 ? end - begin : begin - end, 0);
  return Slice(x, axis, begin, CeilDiv(span, std::abs(step)), step);
}

Value FromTheFront(Value position, int64_t size) {
  const Value wrapped = position + static_cast<double>(size);
  return Select(Less(position, 0), wrapped, position);
}

Value Strided(const Operator& op, Value x, int axis, const Stride& stride) {
  op.Require(stride.step != 0, "a stride cannot be zero");
  const bool begin_known = !stride.begin || stride.begin.constant();
  if (begin_known && (!stride.end || stride.end.constant())) return KnownStride(x, axis, stride);
  std::optional<int64_t> span;
  if (stride.begin && stride.end) {
    span = stride.end_is_offset ? KnownInt(stride.end) : OffsetBetween(stride.begin, stride.end);
  }
  const int64_t size = span && stride.step > 0
                           ? CeilDiv(std::max<int64_t>(*span, 0), stride.step)
                           : StatedSize(op, axis, begin_known ? stride.end : stride.begin);
  Value begin = op.builder().IntLiteral(DType::kI32, stride.step > 0 ? 0 : -1);
  if (stride.begin) begin = Cast(stride.begin, DType::kI32);
  const Value first = FromTheFront(begin, x.dim(axis));
  if (stride.step == 1) return SliceFrom(x, axis, first, size);
  return CheckedGather(x, first + Iota(op.builder(), size) * static_cast<double>(stride.step),
                       axis);
}

Value StridedSlice(Operator& op) {
  Value x = op.In(0);
  const Shape steps = op.Ints(3, kSliceSize);
  const int entries = static_cast<int>(steps.size());
  op.Require(entries < 32, "there are too many slices");
  const auto marked = [&](std::string_view mask, int entry) {
    return (op.Option<uint32_t>(mask) >> entry & 1) != 0;
  };
  int axis = 0;  // Of the result, since earlier entries have been applied.
  for (int i = 0; i < entries; ++i) {
    if (marked("ellipsis_mask", i)) {
      int later = 0;
      for (int j = i + 1; j < entries; ++j) later += marked("new_axis_mask", j) ? 0 : 1;
      axis = std::max(axis, x.rank() - later);
    } else if (marked("new_axis_mask", i)) {
      x = Unsqueeze(x, axis++);
    } else if (marked("shrink_mask", i)) {
      const Value at = marked("begin_mask", i) ? op.builder().IntLiteral(DType::kI32, 0)
                                               : ElementOf(op.In(1), i);
      x = Gather(x, SignedIndicesInto(x, axis, at), axis);
    } else {
      const Stride stride{marked("begin_mask", i) ? Value() : ElementOf(op.In(1), i),
                          marked("end_mask", i) ? Value() : ElementOf(op.In(2), i), steps[i],
                          op.Flag("offset")};
      x = Strided(op, x, axis, stride);
      ++axis;
    }
  }
  return x;
}

Value SplitInto(Operator& op, Value x, int64_t axis, const Shape& sizes) {
  int64_t start = 0;
  for (int i = 0; i < op.outputs(); ++i) {
    op.SetOut(i, Slice(x, axis, start, sizes[i]));
    start += sizes[i];
  }
  op.Require(start == x.dim(axis), "the parts do not add up to the axis");
  return {};
}

Value Split(Operator& op) {
  const Value x = op.In(1);
  const int64_t axis = op.Int(0, "the axis");
  return SplitInto(op, x, axis, Shape(op.outputs(), x.dim(axis) / std::max(op.outputs(), 1)));
}

Value SplitV(Operator& op) {
  const Value x = op.In(0);
  Shape sizes = op.Ints(1, "the sizes of the parts");
  const int64_t axis = op.Int(2, "the axis");
  op.Require(sizes.size() == op.outputs(), "there must be one size per output");
  int64_t rest = x.dim(axis);
  for (const int64_t size : sizes) rest -= std::max<int64_t>(size, 0);
  std::replace(sizes.begin(), sizes.end(), int64_t{-1}, rest);
  return SplitInto(op, x, axis, sizes);
}

Value Unpack(Operator& op) {
  const Value x = op.In(0);
  const auto axis = op.Option<int32_t>("axis");
  op.Require(x.dim(axis) == op.outputs(), "there must be one output per element of the axis");
  for (int i = 0; i < op.outputs(); ++i) op.SetOut(i, Squeeze(Slice(x, axis, i, 1), axis));
  return {};
}

// Starts are moved so that the update fits.
Value DynamicUpdateSlice(Operator& op) {
  const Value whole = op.In(0);
  Value update = op.In(1, whole.rank());
  const auto start = [&](int axis) {
    const int64_t room = whole.dim(axis) - op.In(1).dim(axis);
    op.Require(room >= 0, "the update is larger than the tensor");
    return Clamp(ElementOf(op.In(2), axis), 0, static_cast<double>(room));
  };
  std::vector<Value> windows = {whole};
  for (int axis = 0; axis < whole.rank(); ++axis) {
    const bool full = update.dim(axis) == whole.dim(axis);
    const Value outer = windows.back();
    windows.push_back(full ? outer : SliceFrom(outer, axis, start(axis), update.dim(axis)));
  }
  for (int axis = whole.rank(); axis-- > 0;) {
    if (update.dim(axis) == whole.dim(axis)) continue;
    update = DynamicUpdate(windows[axis], axis, start(axis), update);
  }
  return update;
}

}  // namespace

std::optional<int64_t> OffsetBetween(Value from, Value to) {
  if (!to.Is(Fn::kAdd)) return std::nullopt;
  if (to.operand(0) == from) return KnownInt(to.operand(1));
  return to.operand(1) == from ? KnownInt(to.operand(0)) : std::nullopt;
}

std::span<const Row> SliceRows() {
  constexpr std::string_view kMoving = "A computed size may need `--max-shape`";
  static constexpr Row kRows[] = {
      {"DYNAMIC_UPDATE_SLICE", kMoved, DynamicUpdateSlice},
      {"SLICE", kMoved, SliceOperator, "", kMoving},
      {"SPLIT", kMoved, Split, "count?", "", 1},
      {"SPLIT_V", kMoved, SplitV, "count?"},
      {"STRIDED_SLICE", kMoved, StridedSlice,
       "begin_mask? end_mask? ellipsis_mask? new_axis_mask? shrink_mask? offset?", kMoving},
      {"UNPACK", kMoved, Unpack, "count? axis"},
  };
  return kRows;
}

}  // namespace ingot::tflite
