#include "passes/ir/varying.h"

#include <algorithm>

#include "passes/ir/checks.h"
#include "passes/ir/infer.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

Value Varied(Value x, int axis, const Size& size) {
  return x.builder().Add(op::Vary{axis}, {x, size.value(x.builder())});
}

Value WholeAxis(Value x, int axis) { return x.varies(axis) ? Varied(x, axis, x.dim(axis)) : x; }

Value PadOneAxis(Value x, int axis, int64_t before, int64_t after, Operand fill) {
  Shape befores(x.rank(), 0), afters(x.rank(), 0);
  befores[axis] = before;
  afters[axis] = after;
  return Pad(x, befores, afters, fill);
}

// `vector` as axis `axis` of a tensor of `rank` axes.
Value AlongAxis(Value vector, int axis, int rank) {
  Shape shape(rank - axis, 1);
  shape[0] = vector.dim(0);
  return Reshape(vector, shape);
}

// The room that an axis of `size` gets.
int64_t RoomFor(const Size& size, int64_t limit = INT64_MAX) {
  if (size.known()) return *size.known();
  if (!size.is_bounded() && limit == INT64_MAX)
    Fail(code::kDynamicShape, "nothing bounds a size that is computed at run time");
  return std::max<int64_t>(std::min(size.most(), limit), 2);
}

bool HasCapacity(Value x, int axis) {
  for (; x.As<op::Vary>(); x = x.operand(0)) {
    if (x.As<op::Vary>()->axis == axis) return x.As<op::Vary>()->is_capacity;
  }
  return false;
}

// The reshape that leaves every element where it is, if there is one.
Value ReshapedInPlace(Value x, const Sizes& sizes) {
  Shape shape;
  int from = 0, open = -1;
  for (const Size& size : sizes) {
    while (!size.known() && from < x.rank() && !x.varies(from)) ++from;
    if (size.known()) {
      shape.push_back(*size.known());
      continue;
    }
    if (from == x.rank()) return {};
    // Axes that vary keep their order, and each is a fixed multiple or part of what it was.
    const Size old = SizeAlong(x, from);
    const int64_t times = size.Over(old).value_or(0).known().value_or(0);
    const int64_t parts = old.Over(size).value_or(0).known().value_or(0);
    if (times <= 0 && parts <= 0) open = static_cast<int>(shape.size());
    shape.push_back(times > 0 ? x.dim(from) * times : x.dim(from) / std::max<int64_t>(parts, 1));
    ++from;
  }
  CheckType({x.dtype(), shape});
  if (open >= 0 || Product(shape) != x.elements()) return {};
  const auto first_new = static_cast<ValueId>(x.builder().graph().values.size());
  try {
    const Value reshaped = Reshape(x, shape);
    if (SizesOfAxes(reshaped) == sizes) return reshaped;
  } catch (const Error& error) {
    if (error.diagnostic().code != code::kDynamicShape) throw;
  }
  x.builder().TakeChecks(first_new);
  return {};
}

// Makes the axes [first, last) of `x` into axes of `sizes`, by looking up where each element lies.
Value Regathered(Value x, int first, int last, const Sizes& sizes) {
  Builder& b = x.builder();
  const Sizes old = SizesOfAxes(x);
  Shape shape = x.shape();
  const Shape bounds(shape.begin() + first, shape.begin() + last), strides = StridesOf(bounds);
  const int rank = static_cast<int>(sizes.size());
  int64_t fixed = 1;
  for (const Size& size : sizes) fixed *= std::max<int64_t>(size.known().value_or(1), 1);

  Value dense = b.IntLiteral(DType::kI32, 0);
  for (int axis = 0; axis < rank; ++axis) {
    const Value at = IotaOf(b, sizes[axis], RoomFor(sizes[axis], Product(bounds) / fixed));
    dense = axis == 0 ? AlongAxis(at, 0, rank)
                      : dense * sizes[axis].As(DType::kI32, b) + AlongAxis(at, axis, rank);
  }
  Value place = dense;
  for (int axis = first + 1; axis < last; ++axis) {
    if (!x.varies(axis)) continue;
    // Each run of this axis that lies before the element has a gap at its end.
    const Size run = Volume(std::span(old).subspan(axis, last - axis));
    const Size gap = (x.dim(axis) - old[axis]) * strides[axis - first];
    const Value runs = dense / Max(run.As(DType::kI32, b), 1.0);
    place = place + runs * gap.As(DType::kI32, b);
  }
  for (int axis = first; axis < last; ++axis) x = WholeAxis(x, axis);
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + last), Product(bounds));
  return Gather(Reshape(x, shape), place, first);
}

}  // namespace

std::string DescribeSizes(Value x) {
  std::vector<std::string> sizes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t least = std::max<int64_t>(SizeAlong(x, axis).least(), 0);
    sizes.push_back(x.varies(axis) ? fmt::format("{}..{}", least, x.dim(axis))
                                   : std::to_string(x.dim(axis)));
  }
  return fmt::format("{}[{}]", DTypeName(x.dtype()), fmt::join(sizes, ","));
}

Value Limited(Value x, int64_t axis, const Size& size, std::optional<int64_t> bound) {
  const int at = x.Axis(axis);
  const int64_t room = size.known().value_or(std::max<int64_t>(bound.value_or(x.dim(at)), 2));
  // The size comes first, so that the kernel which makes room can follow it.
  size.value(x.builder());
  if (room != x.dim(at)) {
    x = WholeAxis(x, at);
    x = room < x.dim(at) ? Slice(x, at, 0, room) : PadOneAxis(x, at, 0, room - x.dim(at), 0.0);
  }
  return Varied(x, at, size);
}

Value Limited(Value x, const Sizes& sizes) {
  for (int axis = 0; axis < sizes.size(); ++axis) {
    if (SizeAlong(x, axis) != sizes[axis]) x = Limited(x, axis, sizes[axis]);
  }
  return x;
}

Value Whole(Value x, std::optional<int> axes) {
  for (int axis = axes.value_or(x.rank()); axis-- > 0;) x = WholeAxis(x, axis);
  return x;
}

Value Filled(Value x, Operand fill) {
  Builder& b = x.builder();
  Value exists;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!x.varies(axis)) continue;
    const Value inside = Less(Positions(b, x.shape(), axis), Cast(x.extent(axis), DType::kI32));
    exists = exists ? And(exists, inside) : inside;
  }
  return exists ? Select(exists, Whole(x), fill) : x;
}

void Agree(const std::vector<TiedAxis>& axes, Fixed fixed) {
  const auto varies = [](const TiedAxis& a) { return a.tensor->varies(a.axis); };
  const auto bound = [](const TiedAxis& a) { return a.tensor->dim(a.axis); };
  if (std::ranges::none_of(axes, varies)) return;
  const auto stands_in = [&](const TiedAxis& a) {
    return fixed != Fixed::kIsTheSize && !varies(a) &&
           std::ranges::any_of(
               axes, [&](const TiedAxis& b) { return varies(b) && bound(b) == bound(a); });
  };
  // A fixed size decides, or else that of the largest tensor, which then stays as it is.
  const TiedAxis lead = *std::ranges::max_element(axes, {}, [&](const TiedAxis& a) {
    return varies(a) ? a.tensor->elements() : stands_in(a) ? -1 : INT64_MAX;
  });
  const Size size = SizeAlong(*lead.tensor, lead.axis);
  const int64_t room = bound(std::ranges::min(axes, {}, bound));
  std::vector<bool> standing;
  for (const TiedAxis& a : axes) standing.push_back(stands_in(a));
  for (size_t i = 0; i < axes.size(); ++i) {
    Value& x = *axes[i].tensor;
    const Size own = SizeAlong(x, axes[i].axis);
    if (!standing[i]) CheckEqual(own, size, x.builder());
    const bool fits = standing[i] ? fixed == Fixed::kMayStandIn && !size.known() : own == size;
    if (!fits || bound(axes[i]) != size.known().value_or(room))
      x = Limited(x, axes[i].axis, size, room);
  }
}

void AgreeBroadcast(std::vector<Value>& tensors, Fixed fixed, int skipped) {
  int rank = 0;
  for (const Value x : tensors) rank = std::max(rank, x.rank());
  for (int back = -rank; back < -skipped; ++back) {
    std::vector<TiedAxis> tied;
    for (Value& x : tensors) {
      if (x.rank() >= -back && x.dim(back) != 1) tied.push_back({&x, back});
    }
    if (tied.size() > 1) Agree(tied, fixed);
  }
}

Value ReshapeTo(Value x, Sizes sizes) {
  Builder& b = x.builder();
  const Size elements = Volume(SizesOfAxes(x));
  if (const auto open = std::find(sizes.begin(), sizes.end(), Size(-1)); open != sizes.end()) {
    *open = 1;
    *open = elements.FloorOver(Volume(sizes));
  }
  for (const Size& size : sizes) CheckAtMost(0, size, Fault::kShape, b);
  CheckEqual(Volume(sizes), elements, b);
  if (const Value reshaped = ReshapedInPlace(x, sizes)) return reshaped;

  // Axes that both shapes begin or end with stay out of it, and so do the new axes of one.
  Sizes moved = sizes;
  std::erase(moved, Size(1));
  x = Reshape(x, WithoutUnitAxes(x.shape()));
  const Sizes old = SizesOfAxes(x);
  int first = 0, last = x.rank();
  for (; first < last && !moved.empty() && moved.front() == old[first]; ++first)
    moved.erase(moved.begin());
  for (; first < last && !moved.empty() && moved.back() == old[last - 1]; --last) moved.pop_back();
  x = Regathered(x, first, last, moved);
  Shape shape = x.shape();
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1) shape.insert(shape.begin() + axis, 1);
  }
  return Reshape(x, shape);
}

Value ExpandTo(Value x, const Sizes& sizes) {
  while (x.rank() < sizes.size()) x = Unsqueeze(x, 0);
  Builder& b = x.builder();
  const int first = x.rank() - static_cast<int>(sizes.size());
  for (int axis = first; axis < x.rank(); ++axis) {
    const Size& size = sizes[axis - first];
    if (size == 1 || x.dim(axis) == 1) continue;
    CheckEqual(SizeAlong(x, axis), size, b);
    if (size.known()) x = Limited(x, axis, size);
  }
  Shape shape = x.shape();
  Sizes result = SizesOfAxes(x);
  for (int axis = first; axis < x.rank(); ++axis) {
    if (x.dim(axis) != 1) continue;
    result[axis] = sizes[axis - first];
    CheckAtMost(0, result[axis], Fault::kShape, b);
    result[axis].value(b);
    shape[axis] = RoomFor(result[axis]);
  }
  return Limited(Broadcast(x, shape), result);
}

Value TileBy(Value x, const Sizes& repeats) {
  if (repeats.size() != x.rank()) Fail(code::kInvalidModel, "there must be one count per axis");
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    Sizes spread(x.rank() + 1, 1), tiled = SizesOfAxes(x);
    spread[axis] = repeats[axis];
    tiled[axis] = tiled[axis] * repeats[axis];
    x = ReshapeTo(ExpandTo(Unsqueeze(x, axis), spread), tiled);
  }
  return x;
}

Value IotaOf(Builder& b, const Size& size, std::optional<int64_t> bound) {
  return Limited(Iota(b, RoomFor(size, bound.value_or(INT64_MAX))), 0, size);
}

Value SliceOf(Value x, int64_t axis, const Size& start, const Size& size, int64_t step) {
  Builder& b = x.builder();
  const int at = x.Axis(axis);
  if (start == 0 && step == 1 && size == SizeAlong(x, at)) return x;
  const int64_t skipped = step > 0 ? std::clamp<int64_t>(start.least(), 0, x.dim(at)) : 0;
  const int64_t available = CeilDiv(x.dim(at) - skipped, std::abs(step));
  const int64_t room = RoomFor(size, available);
  size.value(b);
  if (start.known() && step > 0 && room <= available)
    return Limited(Slice(WholeAxis(x, at), at, *start.known(), room, step), at, size);
  const Value steps = IotaOf(b, size, room) * static_cast<double>(step);
  return Gather(x, steps + start.As(DType::kI32, b), at);
}

Value SliceBetween(Value x, int64_t axis, const Size& start, const Size& end, int64_t step) {
  if (step == 0) Fail(code::kInvalidModel, "the step of a slice cannot be zero");
  Builder& b = x.builder();
  const Size size = SizeAlong(x, axis), last = step > 0 ? size : size - 1;
  const auto position = [&](Size at) {
    if (at.most() < 0) {
      at = at + size;
    } else if (at.least() < 0) {
      const Value given = at.value(b), negative = Less(given, 0.0);
      at = Size::Of(Select(negative, given + size.value(b), given));
    }
    return at.AtLeast(step > 0 ? 0 : -1).AtMost(last);
  };
  const Size first = position(start), stop = position(end);
  const Size span = (step > 0 ? stop - first : first - stop).AtLeast(0);
  return SliceOf(x, axis, first, span.CeilOver(std::abs(step)), step);
}

Value Grown(Value x, int axis, const Size& size) {
  if (HasCapacity(x, axis)) {
    CheckAtMost(size, x.dim(axis), Fault::kBound, x.builder());
    return Limited(x, axis, size);
  }
  const int64_t room = std::max<int64_t>(RoomFor(size), x.dim(axis));
  size.value(x.builder());
  const Value padded = PadOneAxis(x, axis, 0, x.varies(axis) ? room : room - x.dim(axis), 0.0);
  return Limited(padded, axis, size, room);
}

Value Appended(Value x, Value more, int axis) {
  if (!x.varies(axis)) return Concat({x, more}, axis);
  if (more.elements() == 0) return x;
  const Size held = SizeAlong(x, axis), total = held + SizeAlong(more, axis);
  x = HasCapacity(x, axis) ? Grown(x, axis, total)
                           : Limited(PadOneAxis(x, axis, 0, more.dim(axis), 0.0), axis, total);
  return DynamicUpdate(x, axis, held.value(x.builder()), more);
}

Value PadBy(Value x, int64_t axis, const Size& before, const Size& after, Operand fill,
            std::optional<PadMode> mode) {
  Builder& b = x.builder();
  const int at = x.Axis(axis);
  const Size size = SizeAlong(x, at), padded = before + size + after;
  CheckAtMost(0, padded, Fault::kShape, b);
  if (before.most() <= 0 && after.most() <= 0) return SliceOf(x, at, 0 - before, padded);
  if (!mode && before.known() >= 0 && after.known() >= 0)
    return PadOneAxis(x, at, *before.known(), *after.known(), fill);

  const Value count = size.As(DType::kI32, b);
  Value place = IotaOf(b, padded) - before.As(DType::kI32, b);
  if (!mode) {
    const Value begun = GreaterEqual(place, 0.0), inside = And(begun, Less(place, count));
    return Select(AlongAxis(inside, at, x.rank()), Gather(x, place, at), fill);
  }
  CheckAtMost(1, size, Fault::kShape, b);
  if (mode == PadMode::kEdge) return Gather(x, Min(place, count - 1.0), at);
  const bool reflects = mode == PadMode::kReflect;
  const Value period = mode == PadMode::kWrap ? count : count * 2.0 - (reflects ? 2.0 : 0.0);
  place = Apply(Fn::kRem, Apply(Fn::kRem, place, period) + period, period);
  if (mode != PadMode::kWrap) place = Min(place, period - (reflects ? 0.0 : 1.0) - place);
  return Gather(x, place, at);
}

Value PlacesOfTrue(Value mask) {
  Builder& b = mask.builder();
  const Value ones = Select(mask, b.IntLiteral(DType::kI32, 1), 0.0);
  const Size count = Size::Of(Reduce(ones, Combine::kSum, {0}));
  const Value ranks = b.Add(op::Scan{0, Combine::kSum}, {ones}) - 1.0;
  const Value blank = Limited(Full(b, ones.type(), 0), 0, count);
  return b.Add(op::Scatter{0}, {blank, Select(mask, ranks, -1.0), Iota(b, mask.dim(0))});
}

Value CoordinatesOfTrue(Value mask) {
  if (mask.rank() == 0) mask = Reshape(mask, {1});
  if (WithoutUnitAxes(mask.shape()).size() > 1) mask = Filled(mask, 0.0);
  const Value places = Unsqueeze(PlacesOfTrue(Reshape(mask, {-1})), 1);
  const Value strides = mask.builder().Ints(DType::kI32, StridesOf(mask.shape()));
  const Value sizes = mask.builder().Ints(DType::kI32, mask.shape());
  return Cast(Apply(Fn::kRem, places / strides, sizes), DType::kI64);
}

}  // namespace ingot
