// The StableHLO operators that TFLite runs, which models from PyTorch and JAX have where no other
// builtin fits. The elementwise ones are in arithmetic.cc.
#include <algorithm>
#include <map>

#include "passes/import/tflite/operator.h"
#include "passes/ir/infer.h"
#include "passes/ir/windows.h"

namespace ingot::tflite {
namespace {

// An option that lists axes, sizes or amounts. If there must be `count`, none means all `fallback`.
Shape Longs(const Operator& op, std::string_view name, std::optional<size_t> count = {},
            int64_t fallback = 0) {
  Shape values = op.OptionList<int64_t>(name);
  if (count && values.empty()) values.assign(*count, fallback);
  const auto fits = [](int64_t value) { return value > INT32_MIN && value < INT32_MAX; };
  op.Require(values.size() == count.value_or(values.size()) &&
                 std::all_of(values.begin(), values.end(), fits),
             fmt::format("the option '{}' does not fit the input", name));
  return values;
}

// What the subgraph in the option "body" does with an old and a new element.
Combine CombineOf(const Operator& op) {
  using enum Combine;
  static const std::map<std::string_view, Combine> combines = {{"ADD", kSum},
                                                               {"MUL", kProduct},
                                                               {"MULTIPLY", kProduct},
                                                               {"MAXIMUM", kMax},
                                                               {"MINIMUM", kMin}};
  static const std::map<std::string_view, Combine> of_bools = {
      {"AND", kMin}, {"LOGICAL_AND", kMin}, {"OR", kMax}, {"LOGICAL_OR", kMax}};
  const Subgraph& body = op.scope().subgraph(op.Option<int32_t>("body"));
  if (body.inputs.size() != 2 || op.outputs() != 1) op.Unsupported("several operands");
  if (body.operators.empty() && body.outputs == std::vector{body.inputs[1]}) return kReplace;
  if (body.operators.size() == 1) {
    const OperatorInfo& only = body.operators[0];
    std::string_view name = only.name;
    if (name.starts_with("STABLEHLO_")) name.remove_prefix(name.find('_') + 1);
    const auto& known = op.In(0).dtype() == DType::kBool ? of_bools : combines;
    if (known.contains(name) && only.outputs == body.outputs &&
        std::is_permutation(only.inputs.begin(), only.inputs.end(), body.inputs.begin(),
                            body.inputs.end())) {
      return known.at(name);
    }
  }
  op.Unsupported("a body other than a sum, product, minimum or maximum");
}

// `x` with dilations[axis] - 1 copies of `fill` between its elements.
Value Dilated(const Operator& op, Value x, const Shape& dilations, Value fill) {
  op.Require(dilations.size() == x.rank(), "there must be one dilation per axis");
  for (int axis = 0; axis < x.rank(); ++axis) {
    op.Require(dilations[axis] > 0, "a dilation must be positive");
    if (dilations[axis] == 1 || x.dim(axis) == 0) continue;
    Shape shape = x.shape(), after(x.rank() + 1, 0);
    after[axis + 1] = dilations[axis] - 1;
    shape[axis] *= dilations[axis];
    x = Unsqueeze(x, axis + 1);
    x = Reshape(Pad(x, Shape(x.rank(), 0), after, fill), shape);
    x = Slice(x, axis, 0, shape[axis] - dilations[axis] + 1);
  }
  return x;
}

Value Dilate(Operator& op) {
  const Value x = op.In(0), fill = op.In(2);
  return Dilated(op, x, op.Ints(1, "the dilations"), fill);
}

Value HloPad(Operator& op) {
  const Value x = op.In(0), fill = op.In(1);
  Shape dilations = Longs(op, "interior", x.rank());
  for (int64_t& dilation : dilations) ++dilation;
  return Pad(Dilated(op, x, dilations, fill), Longs(op, "before", x.rank()),
             Longs(op, "after", x.rank()), fill);
}

Value HloReduceWindow(Operator& op) {
  Value x = op.In(0);
  const Value start = Reshape(op.In(1), {});
  const int rank = x.rank();
  const Combine combine = CombineOf(op);
  if (combine == Combine::kReplace) op.Unsupported("a body that combines nothing");
  const Shape sizes = Longs(op, "sizes", rank, 1), strides = Longs(op, "strides", rank, 1),
              dilations = Longs(op, "dilations", rank, 1), padding = Longs(op, "padding", 2 * rank);
  x = Dilated(op, x, Longs(op, "base_dilations", rank, 1), start);
  // One axis at a time, which every body that is taken allows. Padding comes first, because it
  // holds `start`, which need not be neutral.
  Shape before, after;
  for (int axis = 0; axis < rank; ++axis) {
    before.push_back(padding[2 * axis]);
    after.push_back(padding[2 * axis + 1]);
  }
  x = Pad(x, before, after, start);
  for (int axis = 0; axis < rank; ++axis) {
    if (sizes[axis] == 1 && strides[axis] == 1) continue;
    Window window = Window::Of({sizes[axis]});
    window.stride = {strides[axis]};
    window.dilation = {dilations[axis]};
    Shape shape = x.shape();
    x = Pool(Reshape(x, {Product(std::span(shape).first(axis)), shape[axis], -1}), window, combine);
    shape[axis] = x.dim(1);
    x = Reshape(x, shape);
  }
  const Fn fn = combine == Combine::kSum       ? Fn::kAdd
                : combine == Combine::kProduct ? Fn::kMul
                : combine == Combine::kMin     ? Fn::kMin
                                               : Fn::kMax;
  return Apply(fn, start, x);
}

// The windows of input 0 that a gather reads or a scatter writes, each starting at a vector of
// input 1. Together they form one tensor, in which some axes run within a window, and the others
// over the vectors.
class IndexedWindows {
 public:
  explicit IndexedWindows(const Operator& op)
      : op_(op),
        data_(op.In(0)),
        window_axes_(Longs(op, "window_axes")),
        indexed_(Longs(op, "indexed_axes")) {
    const Shape dropped = Longs(op, "dropped_axes");
    for (int axis = 0; axis < data_.rank(); ++axis) {
      if (std::count(dropped.begin(), dropped.end(), axis) == 0) kept_.push_back(axis);
    }
    vectors_ = Cast(op.In(1), DType::kI32);
    const auto vector_axis = op.Option<int64_t>("vector_axis");
    vectors_ = vector_axis == vectors_.rank() ? Unsqueeze(vectors_, -1)
                                              : MoveAxis(vectors_, vector_axis, -1);
    op.Require(kept_.size() == window_axes_.size() && vectors_.dim(-1) == indexed_.size(),
               "the options do not fit the data and the indices");
    Shape spread = vectors_.shape();
    for (size_t i = 0; i < window_axes_.size(); ++i) {
      op.Require(window_axes_[i] > (i == 0 ? -1 : window_axes_[i - 1]) &&
                     window_axes_[i] < std::ssize(spread),
                 "the window's axes must be in range and in order");
      spread.insert(spread.begin() + window_axes_[i], 1);
    }
    vectors_ = Reshape(vectors_, spread);
  }

  // A window's size on each axis of the data, from the tensor of all windows.
  Shape SizesIn(Value windows) const {
    Shape sizes(data_.rank(), 1);
    for (size_t i = 0; i < kept_.size(); ++i) sizes[kept_[i]] = windows.dim(window_axes_[i]);
    return sizes;
  }

  // The flat position in the data of each element of the windows. A window that sticks out is moved
  // inside if `move_inside`; otherwise what sticks out has the position -1.
  Value FlatPositions(const Shape& sizes, bool move_inside) const {
    Builder& b = op_.builder();
    Shape shape = vectors_.shape();
    shape.pop_back();
    for (size_t i = 0; i < kept_.size(); ++i) shape[window_axes_[i]] = sizes[kept_[i]];
    CheckType({DType::kI32, shape});
    const Shape strides = StridesOf(data_.shape());
    Value flat = b.IntLiteral(DType::kI32, 0), inside = b.IntLiteral(DType::kBool, 1);
    for (int axis = 0; axis < data_.rank(); ++axis) {
      const int64_t room = data_.dim(axis) - sizes[axis];
      op_.Require(room >= 0, "a window is larger than the data");
      const size_t kept = std::find(kept_.begin(), kept_.end(), axis) - kept_.begin();
      const size_t entry = std::find(indexed_.begin(), indexed_.end(), axis) - indexed_.begin();
      Value at = kept < kept_.size() ? Positions(b, shape, window_axes_[kept])
                                     : b.IntLiteral(DType::kI32, 0);
      if (entry < indexed_.size()) {
        const Value start = Squeeze(Slice(vectors_, -1, entry, 1), -1);
        at = at + (move_inside ? Clamp(start, 0, room) : start);
        inside = And(inside, Equal(at, Clamp(at, 0, data_.dim(axis) - 1)));
      }
      flat = flat + at * strides[axis];
    }
    return Broadcast(move_inside ? flat : Select(inside, flat, -1), shape);
  }

 private:
  const Operator& op_;
  Value data_;
  Shape window_axes_;
  Shape kept_;     // The axis of the data for each of `window_axes_`.
  Shape indexed_;  // The axis of the data for each element of a vector.
  Value vectors_;  // With size 1 on `window_axes_`, and the elements of a vector last.
};

Value HloGather(Operator& op) {
  const Value x = op.In(0);
  const Value positions =
      IndexedWindows(op).FlatPositions(Longs(op, "sizes", x.rank()), /*move_inside=*/true);
  return Gather(Reshape(x, {-1}), positions, 0);
}

Value HloScatter(Operator& op) {
  const Combine combine = CombineOf(op);
  const Value x = op.In(0), updates = op.In(2);
  const IndexedWindows windows(op);
  const Value positions = windows.FlatPositions(windows.SizesIn(updates), /*move_inside=*/false);
  op.Require(positions.shape() == updates.shape(), "the updates do not fit the indices");
  return Reshape(
      op.builder().Add(op::Scatter{0, combine},
                       {Reshape(x, {-1}), Reshape(positions, {-1}), Reshape(updates, {-1})}),
      x.shape());
}

}  // namespace

std::span<const Row> StableHloRows() {
  static constexpr Row kRows[] = {
      {"DILATE", kAny, Dilate},
      {"STABLEHLO_GATHER", kMoved, HloGather,
       "window_axes dropped_axes indexed_axes vector_axis sizes sorted?"},
      {"STABLEHLO_PAD", kMoved, HloPad, "before after interior"},
      {"STABLEHLO_REDUCE_WINDOW", kNumbers | kBool, HloReduceWindow,
       "sizes strides base_dilations dilations padding body",
       "One operand; a sum, product, minimum or maximum"},
      {"STABLEHLO_SCATTER", kNumbers | kBool, HloScatter,
       "sorted? window_axes dropped_axes indexed_axes vector_axis unique? body",
       "One operand; an update, sum, product, minimum or maximum"},
  };
  return kRows;
}

}  // namespace ingot::tflite
