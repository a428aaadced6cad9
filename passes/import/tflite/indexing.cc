// Gathers, scatters, and what is built from positions.
#include <algorithm>

#include "passes/import/sized_idioms.h"
#include "passes/import/tflite/operator.h"

namespace ingot::tflite {
namespace {

// The sizes of axes [first, last) of `x`.
Shape SizesOf(Value x, int first, int last) {
  const Shape shape = x.shape();
  return {shape.begin() + first, shape.begin() + last};
}

Value GatherOperator(Operator& op) {
  const Value x = op.In(0);
  const int axis = x.Axis(op.Option<int32_t>("axis"));
  const Value indices = IndicesInto(x, axis, op.In(1));
  int64_t batch_axes = op.Option<int32_t>("batch_dims");
  if (batch_axes == 0) return Gather(x, indices, axis);
  if (batch_axes < 0) batch_axes += indices.rank();
  op.Require(batch_axes >= 0 && batch_axes <= std::min(axis, indices.rank()),
             "batch_dims is out of range");
  // The batch joins the indexed axis.
  const int lead = static_cast<int>(batch_axes);
  const int64_t batch = Product(SizesOf(x, 0, lead)), size = x.dim(axis);
  const int64_t outer = Product(SizesOf(x, lead, axis));
  const Value table = Transpose(Reshape(x, {batch, outer, size, -1}), {1, 0, 2, 3});
  const Value rows = Reshape(indices, {batch, -1});
  const Value flat = rows + Positions(op.builder(), rows.shape(), 0) * size;
  const Value taken = Gather(Reshape(table, {outer, batch * size, -1}), flat, 1);
  return Reshape(Transpose(taken, {1, 0, 2, 3}),
                 JoinShapes(JoinShapes(SizesOf(x, 0, axis), SizesOf(indices, lead, indices.rank())),
                            SizesOf(x, axis + 1, x.rank())));
}

// The row-major position among the leading axes of `x` of each tuple on the last axis of `tuples`.
Value FlatPositions(const Operator& op, Value tuples, Value x) {
  op.Require(tuples.dim(-1) <= x.rank(), "the indices name more axes than there are");
  Value flat = Full(op.builder(), {DType::kI32, SizesOf(tuples, 0, tuples.rank() - 1)}, 0);
  for (int axis = 0; axis < tuples.dim(-1); ++axis) {
    const Value at = IndicesInto(x, axis, Squeeze(Slice(tuples, -1, axis, 1), -1));
    flat = axis == 0 ? at : flat * static_cast<double>(x.dim(axis)) + at;
  }
  return flat;
}

// `x` with its first `count` axes as one.
Value MergedLead(Value x, int64_t count) {
  const int lead = static_cast<int>(count);
  return Reshape(x, JoinShapes({Product(SizesOf(x, 0, lead))}, SizesOf(x, lead, x.rank())));
}

Value GatherNd(Operator& op) {
  const Value x = op.In(0), flat = FlatPositions(op, op.In(1), x);
  return Gather(MergedLead(Whole(x, op.In(1).dim(-1)), op.In(1).dim(-1)), flat, 0);
}

// `updates` combined into `base` at the `places` among its first `axes`. Negative ones are left
// out.
Value Scattered(const Operator& op, Value base, int64_t axes, Value places, Value updates,
                Combine combine) {
  const Value flat = Reshape(places, {-1}), rows = MergedLead(base, axes);
  Shape shape = rows.shape();
  shape[0] = flat.dim(0);
  updates =
      updates.elements() == 1 ? Broadcast(Reshape(updates, {}), shape) : Reshape(updates, shape);
  return Reshape(op.builder().Add(op::Scatter{0, combine}, {rows, flat, updates}), base.shape());
}

Value ScatterNd(Operator& op) {
  const Value updates = IsShifted(op.InInfo(1)) ? Stated(op.In(1), op.InInfo(1)) : op.In(1);
  const Value zeros = Full(op.builder(), {updates.dtype(), op.ResultShape(2)}, 0);
  const Combine sum = updates.dtype() == DType::kBool ? Combine::kMax : Combine::kSum;
  return Scattered(op, zeros, op.In(0).dim(-1), FlatPositions(op, op.In(0), zeros), updates, sum);
}

Value SparseToDense(Operator& op) {
  const Value fill = Reshape(op.In(3), {}), base = Broadcast(fill, op.ResultShape(1));
  const Value tuples = op.In(0).rank() < 2 ? Reshape(op.In(0), {-1, 1}) : op.In(0);
  return Scattered(op, base, tuples.dim(-1), FlatPositions(op, tuples, base), op.In(2),
                   Combine::kReplace);
}

// Data whose id is from `lowest` to -1 belongs to no segment.
Value Segmented(const Operator& op, int64_t count, Combine combine, int64_t lowest = 0) {
  const Value x = op.In(0), ids = op.In(1);
  CheckIndices(ids, lowest, count - 1);
  op.Require(ids.rank() <= x.rank(), "the segment ids have more axes than the data");
  Tensor start = IdentityOf(combine, x.dtype());
  if (x.dtype() == DType::kF32 && (combine == Combine::kMin || combine == Combine::kMax)) {
    // An empty segment holds the largest finite value, not infinity.
    const double largest = std::numeric_limits<float>::max();
    start = Tensor::FromDoubles(start.type(), {combine == Combine::kMin ? largest : -largest});
  }
  const Value base = Broadcast(op.builder().Const(Constant::Literal(start)),
                               JoinShapes({count}, SizesOf(x, ids.rank(), x.rank())));
  return Scattered(op, base, 1, ids, x, combine);
}

Value SegmentSum(Operator& op) {
  if (!op.In(1).constant() && op.StatedShape()) {
    return Segmented(op, op.StatedShape()->front(), Combine::kSum);
  }
  const Shape ids = op.Ints(1, "the number of segments");
  return Segmented(op, ids.empty() ? 0 : ids.back() + 1, Combine::kSum);
}

template <Combine kCombine>
Value UnsortedSegment(Operator& op) {
  const bool stated = !op.In(2).constant() && op.StatedShape();
  return Segmented(op, stated ? op.StatedShape()->front() : op.Int(2, "the number of segments"),
                   kCombine, INT32_MIN);
}

Value EmbeddingLookup(Operator& op) {
  const bool widens = IsFloat(op.OutInfo().dtype()) && op.IsQuantized(1);
  return CheckedGather(widens ? op.Floats(1) : op.In(1), op.In(0), 0);
}

Value HashtableLookup(Operator& op) {
  const Value wanted = Unsqueeze(op.In(0, 1), 1);
  const Value matches = Cast(Equal(wanted, op.In(1, 1)), DType::kU8);
  const Value hits = Reduce(matches, Combine::kMax, {1}, /*keep_dims=*/false);
  const Value positions = Squeeze(op.builder().Add(op::TopK{1, 1}, {matches}), 1);
  const Value rows = Gather(Stated(op.In(2), op.InInfo(2)), positions, 0);
  Shape spread(rows.rank(), 1);
  spread[0] = hits.dim(0);
  op.SetOut(1, hits);
  return Select(Reshape(NotEqual(hits, 0), spread), rows, 0);
}

Value OneHot(Operator& op) {
  const Value indices = Unsqueeze(op.In(0), op.Option<int32_t>("axis"));
  const int axis = indices.Axis(op.Option<int32_t>("axis"));
  Shape shape = indices.shape();
  const bool stated = !op.In(1).constant() && op.StatedShape();
  shape[axis] = stated && axis < op.StatedShape()->size() ? (*op.StatedShape())[axis]
                                                          : op.Int(1, "the depth");
  const Value hot = Equal(indices, Cast(Positions(op.builder(), shape, axis), indices.dtype()));
  const Value on = Reshape(op.In(2), {});
  return Select(hot, on, Reshape(op.In(3), {}));
}

Value ReverseSequence(Operator& op) {
  const Value x = op.In(0);
  const int axis = x.Axis(op.Option<int32_t>("seq_dim"));
  Shape spread(x.rank(), 1);
  spread[x.Axis(op.Option<int32_t>("batch_dim"))] = op.In(1).elements();
  CheckIndices(op.In(1), 0, x.dim(axis));
  return ReversePrefixes(x, axis, Reshape(Cast(op.In(1), DType::kI32), spread));
}

// `matrices` with `diagonals` on their main diagonals.
Value WithDiagonal(Value matrices, Value diagonals) {
  Builder& b = matrices.builder();
  const Shape shape = {matrices.dim(-2), matrices.dim(-1)};
  const Value columns = Iota(b, shape[1]), on_diagonal = Equal(Positions(b, shape, 0), columns);
  return Select(on_diagonal, Unsqueeze(Gather(diagonals, columns, -1), -2), matrices);
}

Value MatrixDiag(Operator& op) {
  const Value x = Stated(op.In(0), op.InInfo(0));
  return WithDiagonal(Full(op.builder(), {x.dtype(), JoinShapes(x.shape(), {x.dim(-1)})}, 0), x);
}

Value MatrixSetDiag(Operator& op) {
  const Value matrices = op.In(0);
  return WithDiagonal(matrices, op.In(1));
}

Value Bucketize(Operator& op) {
  const std::vector<float> edges = op.OptionList<float>("boundaries");
  const Value x = Unsqueeze(Cast(op.In(0), DType::kF32), -1);
  const Value bounds = op.builder().Const(
      Tensor::FromDoubles({DType::kF32, {std::ssize(edges)}}, {edges.begin(), edges.end()}));
  return Reduce(Cast(GreaterEqual(x, bounds), DType::kI32), Combine::kSum, {-1},
                /*keep_dims=*/false);
}

Value Where(Operator& op) { return CoordinatesOfTrue(Cast(op.In(0), DType::kBool)); }

Value UniqueOperator(Operator& op) {
  const Distinct found = FindDistinct(op.In(0, 1), /*sorted=*/false);
  op.SetOut(1, Cast(found.which, op.OutInfo(1).dtype()));
  return Gather(op.In(0), found.firsts, 0);
}

}  // namespace

std::span<const Row> IndexingRows() {
  constexpr Types kSegments = kFloat | Only(DType::kI32);
  static constexpr Row kRows[] = {
      {"BUCKETIZE", kFloat | kInts | Only(DType::kF64), Bucketize, "boundaries"},
      {"EMBEDDING_LOOKUP", kAny, EmbeddingLookup, "", "", 1},
      {"GATHER", kMoved, GatherOperator, "axis batch_dims"},
      {"GATHER_ND", kMoved, GatherNd},
      {"HASHTABLE_LOOKUP", kNumbers, HashtableLookup, "", "", 2},
      {"MATRIX_DIAG", kAny, MatrixDiag},
      {"MATRIX_SET_DIAG", kAny, MatrixSetDiag},
      {"ONE_HOT", kAny, OneHot, "axis", "", 2},
      {"REVERSE_SEQUENCE", kAny, ReverseSequence, "seq_dim batch_dim"},
      {"SCATTER_ND", kNumbers | kBool, ScatterNd, "", "", 1},
      {"SEGMENT_SUM", kSegments, SegmentSum},
      {"SPARSE_TO_DENSE", kAny, SparseToDense, "validate?", "", 2},
      {"UNIQUE", kNumbers, UniqueOperator, "type?", "Its time grows with the square of the size"},
      {"UNSORTED_SEGMENT_MAX", kSegments, UnsortedSegment<Combine::kMax>},
      {"UNSORTED_SEGMENT_MIN", kSegments, UnsortedSegment<Combine::kMin>},
      {"UNSORTED_SEGMENT_PROD", kSegments, UnsortedSegment<Combine::kProduct>},
      {"UNSORTED_SEGMENT_SUM", kSegments, UnsortedSegment<Combine::kSum>},
      {"WHERE", kAny, Where},
  };
  return kRows;
}

}  // namespace ingot::tflite
