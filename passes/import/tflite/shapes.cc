// Operators that rearrange a tensor, or make one from shapes.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "passes/import/tflite/operator.h"
#include "passes/import/tflite/slices.h"
#include "passes/ir/infer.h"

namespace ingot::tflite {
namespace {

// The block sizes of a batched tensor after a reshape that only adds or drops spatial axes of
// size 1, as those around a one-dimensional convolution do.
std::optional<Slot::Batched> ReshapedBatch(const Slot::Batched& batched, const Shape& from,
                                           const Shape& to) {
  if (to.size() < 3 || from.front() != to.front() || from.back() != to.back()) return std::nullopt;
  Shape block(to.size(), 1), dense = to;
  dense[0] = batched.dense.dim(0);
  size_t next = 1;
  for (size_t axis = 1; axis + 1 < from.size(); ++axis) {
    if (from[axis] == 1 && batched.block[axis] == 1) continue;
    while (next + 1 < to.size() && to[next] == 1) ++next;
    if (next + 1 == to.size() || to[next] != from[axis]) return std::nullopt;
    block[next] = batched.block[axis];
    dense[next] *= block[next];
    ++next;
  }
  return Slot::Batched{Reshape(batched.dense, dense), block};
}

Value SetReshaped(Operator& op, Value y) {
  Slot result{.value = y};
  if (const auto batched = op.InSlot(0).batched) {
    result.batched = ReshapedBatch(*batched, op.In(0).shape(), y.shape());
  }
  op.SetOut(0, result);
  return {};
}

Value ReshapeOperator(Operator& op) {
  Shape shape = op.OutInfo().shape;
  if (op.Has(1) && op.In(1).rank() == 1) {
    shape = op.ResultShape(1);
  } else if (const auto sizes = op.OptionList<int32_t>("new_shape"); !sizes.empty()) {
    shape.assign(sizes.begin(), sizes.end());
  }
  // Old converters write a scalar's shape as [0].
  if (shape == Shape{0} && op.In(0).elements() == 1) shape.clear();
  return SetReshaped(op, Reshape(op.In(0), shape));
}

Value ExpandDims(Operator& op) {
  if (!op.In(1).constant() && op.StatedShape()) return Reshape(op.In(0), *op.StatedShape());
  return SetReshaped(op, Unsqueeze(op.In(0), op.Int(1, "the axis")));
}

Value SqueezeOperator(Operator& op) {
  const Value x = op.In(0);
  const std::vector<int32_t> axes = op.OptionList<int32_t>("axes");
  std::vector<bool> dropped(x.rank());
  for (const int32_t axis : axes) dropped[x.Axis(axis)] = true;
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axes.empty() ? x.dim(axis) != 1 : !dropped[axis]) shape.push_back(x.dim(axis));
  }
  return SetReshaped(op, Reshape(x, shape));
}

Value TransposeOperator(Operator& op) {
  std::vector<int> order;
  for (const int64_t axis : op.Ints(1, "the order of axes")) order.push_back(op.In(0).Axis(axis));
  return Transpose(op.In(0), order);
}

Value ReverseOperator(Operator& op) {
  Value x = op.In(0);
  for (const int64_t axis : op.Ints(1, "the axes")) x = Reverse(x, axis);
  return x;
}

// list[:i], item, list[i + n:] is an update in place. Gives an absent value for anything else.
Value ListUpdate(const Operator& op, int64_t axis) {
  if (op.inputs() != 3) return {};
  const auto before = op.InSlot(0).open_slice, after = op.InSlot(2).open_slice;
  if (!before || !after || !before->is_prefix || after->is_prefix) return {};
  const Value list = before->source, item = op.In(1);
  const bool matches = after->source == list && before->axis == list.Axis(axis) &&
                       after->axis == before->axis &&
                       OffsetBetween(before->edge, after->edge) == item.dim(axis);
  if (!matches) return {};
  CheckIndices(before->edge, 0, list.dim(axis) - item.dim(axis));
  return DynamicUpdate(list, axis, before->edge, item);
}

Value Concatenation(Operator& op) {
  const auto axis = op.Option<int32_t>("axis");
  if (const Value updated = ListUpdate(op, axis)) return updated;
  std::vector<Value> parts;
  for (int i = 0; i < op.inputs(); ++i) parts.push_back(op.In(i));
  return Concat(parts, axis);
}

Value Pack(Operator& op) {
  const auto axis = op.Option<int32_t>("axis");
  std::vector<Value> parts;
  for (int i = 0; i < op.inputs(); ++i) parts.push_back(Unsqueeze(op.In(i), axis));
  return Concat(parts, axis);
}

// The columns of an input that has a pair of amounts for each axis.
std::pair<Shape, Shape> Amounts(const Operator& op, int input) {
  const Shape pairs = op.Ints(input, "the padding");
  std::pair<Shape, Shape> amounts;
  for (size_t i = 0; i < pairs.size(); ++i) {
    op.Require(pairs[i] >= 0, "padding cannot be negative");
    (i % 2 == 0 ? amounts.first : amounts.second).push_back(pairs[i]);
  }
  return amounts;
}

Value PadOperator(Operator& op) {
  const auto [before, after] = Amounts(op, 1);
  const Value x = op.In(0);
  return Pad(x, before, after, op.Has(2) ? op.In(2) : op.Zero());
}

Value MirrorPad(Operator& op) {
  const auto [before, after] = Amounts(op, 1);
  return PadWithCopies(op.In(0), before, after,
                       op.Flag("symmetric") ? PadMode::kSymmetric : PadMode::kReflect);
}

// The block size and the two amounts on every axis of the input, not only the spatial ones.
struct Blocks {
  Shape size, before, after;
  int spatial;

  explicit Blocks(const Operator& op) : size(op.Ints(1, "the block's shape")) {
    std::tie(before, after) = Amounts(op, 2);
    spatial = static_cast<int>(size.size());
    const int rank = op.In(0).rank();
    op.Require(spatial < rank && before.size() == spatial && after.size() == spatial &&
                   std::count(size.begin(), size.end(), 0) == 0,
               "the block and its padding do not fit the input");
    CheckType({DType::kI8, size});
    for (Shape* list : {&size, &before, &after}) {
      const int64_t neutral = list == &size ? 1 : 0;
      list->insert(list->begin(), neutral);
      list->resize(rank, neutral);
    }
  }
};

Value SpaceToBatch(Operator& op) {
  const Blocks blocks(op);
  const Value x = op.In(0), dense = Pad(x, blocks.before, blocks.after, op.Zero());
  Shape split = {dense.dim(0)}, shape = dense.shape();
  std::vector<int> offsets, places = {0};
  for (int axis = 1; axis < dense.rank(); ++axis) {
    shape[axis] /= blocks.size[axis];
    shape[0] *= blocks.size[axis];
    split.insert(split.end(), {shape[axis], blocks.size[axis]});
    places.push_back(2 * axis - 1);
    offsets.push_back(2 * axis);
  }
  offsets.insert(offsets.end(), places.begin(), places.end());
  Slot result{.value = Reshape(Transpose(Reshape(dense, split), offsets), shape)};
  if (blocks.size.back() == 1) result.batched = {dense, blocks.size};
  op.SetOut(0, result);
  return {};
}

Value BatchToSpace(Operator& op) {
  Blocks blocks(op);
  Value x = op.In(0);
  if (const auto batched = op.InSlot(0).batched; batched && batched->block == blocks.size) {
    x = batched->dense;
  } else {
    Shape split(blocks.size.begin() + 1, blocks.size.end()), shape = x.shape();
    shape[0] /= Product(blocks.size);
    split.insert(split.end(), shape.begin(), shape.end());
    std::vector<int> order = {x.rank() - 1};
    for (int axis = 1; axis < x.rank(); ++axis) {
      order.insert(order.end(), {x.rank() - 1 + axis, axis - 1});
      shape[axis] *= blocks.size[axis];
    }
    x = Reshape(Transpose(Reshape(x, split), order), shape);
  }
  for (int axis = 1; axis <= blocks.spatial; ++axis) {
    x = Slice(x, axis, blocks.before[axis], x.dim(axis) - blocks.before[axis] - blocks.after[axis]);
  }
  return x;
}

int64_t BlockSize(const Operator& op) {
  const int64_t size = op.Option<int32_t>("block_size");
  op.Require(size > 0 && size <= UINT16_MAX, "the block size is out of range");
  return size;
}

Value SpaceToDepth(Operator& op) {
  const Shape in = op.In(0, 4).shape();
  const int64_t n = BlockSize(op), height = in[1] / n, width = in[2] / n;
  const Value split = Reshape(op.In(0), {in[0], height, n, width, n, in[3]});
  return Reshape(Transpose(split, {0, 1, 3, 2, 4, 5}), {in[0], height, width, n * n * in[3]});
}

Value DepthToSpace(Operator& op) {
  const Shape in = op.In(0, 4).shape();
  const int64_t n = BlockSize(op), channels = in[3] / (n * n);
  const Value split = Reshape(op.In(0), {in[0], in[1], in[2], n, n, channels});
  return Reshape(Transpose(split, {0, 1, 3, 2, 4, 5}), {in[0], in[1] * n, in[2] * n, channels});
}

Value Range(Operator& op) {
  const auto number = [&](int input) {
    op.Require(op.In(input).elements() == 1, "start, limit and delta must be scalars");
    return op.scope().context().RequireConstant(op.In(input), "the result's size").ToDoubles()[0];
  };
  const bool known = op.In(0).constant() && op.In(1).constant() && op.In(2).constant();
  int64_t size = 0;
  if (!known && op.StatedShape()) {
    size = op.StatedShape()->front();
  } else {
    const double start = number(0), limit = number(1), delta = number(2);
    op.Require(delta != 0, "delta cannot be zero");
    const auto in_float = static_cast<float>(limit - start) / static_cast<float>(delta);
    size = TruncateToInt(std::ceil(IsFloat(op.In(0).dtype()) ? in_float : (limit - start) / delta));
  }
  const Value steps = Cast(Iota(op.builder(), std::max<int64_t>(size, 0)), op.In(0).dtype());
  const Value offsets = steps * Reshape(op.In(2), {});
  return offsets + Reshape(op.In(0), {});
}

Value ShapeOperator(Operator& op) {
  return op.builder().Ints(op.OutInfo().dtype(), op.In(0).shape());
}

Value BroadcastArgs(Operator& op) {
  const Value a = op.In(0, 1), b = op.In(1, 1);
  const int64_t rank = std::max(a.dim(0), b.dim(0));
  const Value first = Pad(a, {rank - a.dim(0)}, {0}, 1), second = Pad(b, {rank - b.dim(0)}, {0}, 1);
  return Select(Equal(first, 1), second, first);
}

Value BroadcastTo(Operator& op) {
  const Value x = op.In(0);
  return Broadcast(x, op.ResultShape(1));
}

Value Fill(Operator& op) {
  const Value element = Reshape(op.In(1), {});
  return Broadcast(element, op.ResultShape(0));
}

Value TileOperator(Operator& op) {
  const Value x = op.In(0);
  const std::optional<Shape> stated = op.StatedShape();
  if (op.In(1).constant() || !stated || stated->size() != x.rank() || x.elements() == 0) {
    return Tile(x, op.Ints(1, "the result's shape"));
  }
  Shape repeats;
  for (int axis = 0; axis < x.rank(); ++axis) repeats.push_back((*stated)[axis] / x.dim(axis));
  return Tile(x, repeats);
}

}  // namespace

std::span<const Row> ShapeRows() {
  static constexpr Row kRows[] = {
      {"BATCH_TO_SPACE_ND", kAny, BatchToSpace},
      {"BROADCAST_ARGS", kInts, BroadcastArgs},
      {"BROADCAST_TO", kMoved, BroadcastTo},
      {"CONCATENATION", kMoved, Concatenation, "axis"},
      {"DEPTH_TO_SPACE", kMoved, DepthToSpace, "block_size"},
      {"EXPAND_DIMS", kMoved, ExpandDims},
      {"FILL", kMoved, Fill, "", "", 1},
      {"MIRROR_PAD", kMoved, MirrorPad, "symmetric"},
      {"PACK", kMoved, Pack, "count? axis"},
      {"PAD", kMoved, PadOperator},
      {"PADV2", kMoved, PadOperator},
      {"RANGE", kFloat | kInts, Range},
      {"RANK", kMoved,
       [](Operator& op) { return op.builder().IntLiteral(DType::kI32, op.In(0).rank()); }},
      {"RESHAPE", kMoved, ReshapeOperator, "new_shape?"},
      {"REVERSE_V2", kMoved, ReverseOperator},
      {"SHAPE", kMoved, ShapeOperator, "type?"},
      {"SPACE_TO_BATCH_ND", kAny, SpaceToBatch},
      {"SPACE_TO_DEPTH", kMoved, SpaceToDepth, "block_size"},
      {"SQUEEZE", kMoved, SqueezeOperator, "axes"},
      {"TILE", kMoved, TileOperator},
      {"TRANSPOSE", kMoved, TransposeOperator},
      {"ZEROS_LIKE", kAny, [](Operator& op) { return Broadcast(op.Zero(), op.In(0).shape()); }},
  };
  return kRows;
}

}  // namespace ingot::tflite
