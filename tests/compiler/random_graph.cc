#include "tests/compiler/random_graph.h"

#include <algorithm>
#include <numeric>

#include "passes/ir/fixed_point.h"
#include "passes/ir/integer_ops.h"
#include "passes/ir/narrow.h"
#include "passes/ir/windows.h"
#include "tests/testing/quantized_layers.h"

namespace ingot::test {
namespace {

constexpr int64_t kLargestRandomTensor = 1500;

// Grows a graph of one element type, one random step at a time.
class GraphGrower {
 public:
  GraphGrower(Random& random, Builder& b, DType dtype, int depth)
      : random_(random), b_(b), dtype_(dtype), depth_(depth) {}

  Shape AnyShape() {
    Shape shape(random_.Int(1, 4));
    for (int64_t& size : shape) size = random_.Pick({1, 2, 3, 4, 4, 6});
    return shape;
  }

  void Use(Value x) { pool_.push_back(x); }

  void Grow(int steps) {
    using Move = Value (GraphGrower::*)(Value);
    for (; steps > 0; --steps) {
      const Move move = random_.Pick<Move>(
          {&GraphGrower::Unary,      &GraphGrower::Binary,     &GraphGrower::Binary,
           &GraphGrower::Binary,     &GraphGrower::Reshaped,   &GraphGrower::Transposed,
           &GraphGrower::Transposed, &GraphGrower::Sliced,     &GraphGrower::Joined,
           &GraphGrower::Padded,     &GraphGrower::Gathered,   &GraphGrower::Scattered,
           &GraphGrower::Reduced,    &GraphGrower::Ranked,     &GraphGrower::Convolved,
           &GraphGrower::Convolved,  &GraphGrower::Pooled,     &GraphGrower::Multiplied,
           &GraphGrower::Normalized, &GraphGrower::Controlled, &GraphGrower::Quantized,
           &GraphGrower::Quantized,  &GraphGrower::Masked});
      const Value y = (this->*move)(Any());
      if (y.elements() <= kLargestRandomTensor && y.rank() >= 1) Use(y);
    }
  }

  // Mostly a recent value, so that chains form.
  Value Any() {
    const auto last = static_cast<int64_t>(pool_.size()) - 1;
    return pool_[random_.Int(0, 3) > 0 ? last : random_.Int(0, last)];
  }

  // A value of `shape` that depends on the graph so far.
  Value Shaped(const Shape& shape) {
    for (auto it = pool_.rbegin(); it != pool_.rend(); ++it) {
      if (it->shape() == shape && random_.Int(0, 1) == 0) return *it;
    }
    const Value flat = Reshape(Any(), {-1});
    const Value enough = Tile(flat, {CeilDiv(Product(shape), flat.elements())});
    return Reshape(
        Slice(enough, 0, random_.Int(0, enough.elements() - Product(shape)), Product(shape)),
        shape);
  }

 private:
  Value Data(const Shape& shape) { return b_.Const(random_.Values({dtype_, shape})); }
  // Floats are often stored narrow, with a scale for each two positions of the last axis.
  Value Weights(const Shape& shape) {
    if (!IsFloat(dtype_) || random_.Int(0, 1) == 0) return Data(shape);
    Shape blocks = shape;
    blocks.back() = CeilDiv(shape.back(), 2);
    const Value integers = b_.Const(random_.Values({DType::kI8, shape}, -7, 7));
    return Scaled(integers, b_.Const(random_.Values({dtype_, blocks}, 0.05, 0.15)), {},
                  {.axis = static_cast<int64_t>(shape.size()) - 1, .size = 2});
  }
  int AxisOf(Value x) { return static_cast<int>(random_.Int(0, x.rank() - 1)); }
  Value Tamed(Value x) { return IsFloat(dtype_) ? Clamp(x, -2.0, 2.0) : x; }
  Combine AnyCombine() { return random_.Pick({Combine::kSum, Combine::kMin, Combine::kMax}); }

  Value Unary(Value x) {
    if (IsFloat(dtype_))
      return Apply(random_.Pick({Fn::kTanh, Fn::kSigmoid, Fn::kErf, Fn::kNeg, Fn::kAbs, Fn::kSin}),
                   x);
    if (random_.Int(0, 2) == 0)
      return Cast(Cast(x, random_.Pick({DType::kU8, DType::kI16, DType::kI64})), dtype_);
    return Apply(random_.Pick({Fn::kNeg, Fn::kAbs, Fn::kNot, Fn::kLeadingZeros}), x);
  }

  Value Binary(Value x) {
    Shape shape = x.shape();
    if (random_.Int(0, 1) == 0) {
      for (int64_t& size : shape) size = random_.Int(0, 1) == 0 ? 1 : size;
      shape.erase(shape.begin(), shape.begin() + random_.Int(0, x.rank()));
    }
    const Value y = random_.Int(0, 2) == 0 ? Data(shape) : Shaped(shape);
    if (IsFloat(dtype_))
      return Tamed(Apply(random_.Pick({Fn::kAdd, Fn::kSub, Fn::kMul, Fn::kMin, Fn::kMax}), x, y));
    if (random_.Int(0, 5) == 0) return Select(Less(x, y), y, x + 1.0);
    return Apply(random_.Pick({Fn::kAdd, Fn::kSub, Fn::kMul, Fn::kDiv, Fn::kRem, Fn::kMax, Fn::kXor,
                               Fn::kShiftLeft, Fn::kShiftRight}),
                 x, y);
  }

  Value Reshaped(Value x) {
    Shape shape = {x.elements()};
    for (int64_t splits = random_.Int(0, 3); splits > 0; --splits) {
      const int64_t factor = random_.Pick({1, 2, 3, 4, 6});
      if (shape[0] % factor != 0) continue;
      shape[0] /= factor;
      shape.insert(shape.begin() + random_.Int(1, static_cast<int64_t>(shape.size())), factor);
    }
    return Reshape(x, shape);
  }

  Value Transposed(Value x) {
    const int from = AxisOf(x);
    return MoveAxis(x, from, AxisOf(x));
  }

  Value Sliced(Value x) {
    const int axis = AxisOf(x);
    const int64_t start = random_.Int(0, x.dim(axis) - 1), step = random_.Pick({1, 1, 2, -1});
    return Slice(x, axis, start,
                 random_.Int(1, step < 0 ? start + 1 : CeilDiv(x.dim(axis) - start, step)), step);
  }

  Value Joined(Value x) {
    const int axis = random_.Int(0, 1) == 0 ? 0 : AxisOf(x);
    Shape shape = x.shape();
    shape[axis] = random_.Pick<int64_t>({1, 2, shape[axis]});
    const Value y = random_.Int(0, 4) == 0 ? Data(shape) : Shaped(shape);
    return random_.Int(0, 1) == 0 ? Concat({x, y}, axis) : Concat({y, x, y}, axis);
  }

  Value Padded(Value x) {
    Shape before(x.rank()), after(x.rank());
    before[AxisOf(x)] = random_.Int(0, 2);
    after[AxisOf(x)] = random_.Int(0, 2);
    if (random_.Int(0, 1) == 0) return Pad(x, before, after, random_.Pick({0.0, 1.0}));
    return PadWithCopies(
        x, before, after,
        random_.Pick({PadMode::kEdge, PadMode::kReflect, PadMode::kSymmetric, PadMode::kWrap}));
  }

  // Some are out of range. Floats give no run-time ones: rounding could flip them.
  Value Indices(int64_t count, int64_t size) {
    if (IsFloat(dtype_))
      return b_.Const(random_.Values({DType::kI64, {count}}, -1, static_cast<double>(size)));
    return Apply(Fn::kRem, Shaped({count}), static_cast<double>(std::min<int64_t>(size + 1, 100)));
  }

  Value Gathered(Value x) {
    const int axis = AxisOf(x);
    return Gather(x, Indices(random_.Int(1, 4), x.dim(axis)), axis);
  }

  Value Scattered(Value x) {
    const int axis = AxisOf(x);
    Shape shape = x.shape();
    shape[axis] = random_.Int(1, 3);
    const op::Scatter scatter{axis,
                              random_.Pick({Combine::kReplace, Combine::kSum, Combine::kMax})};
    return b_.Add(scatter, {x, Indices(shape[axis], x.dim(axis)), Shaped(shape)});
  }

  Value Reduced(Value x) {
    if (random_.Int(0, 3) == 0) return Tamed(b_.Add(op::Scan{AxisOf(x), AnyCombine()}, {x}));
    const Combine combine = AnyCombine();
    return Tamed(Reduce(x, combine, {AxisOf(x), AxisOf(x)}));
  }

  Value Ranked(Value x) {
    const int axis = AxisOf(x);
    const Value places =
        b_.Add(op::TopK{axis, random_.Int(1, x.dim(axis)), random_.Int(0, 1) == 0}, {x});
    return IsFloat(dtype_) ? GatherElements(x, places, axis) : Cast(places, dtype_);
  }

  Window AnyWindow(const Shape& input) {
    Window window = Window::Of(Shape(input.size() - 2));
    for (int i = 0; i < window.rank(); ++i) {
      window.size[i] = random_.Int(1, 3);
      window.stride[i] = random_.Int(1, 2);
    }
    PadToSame(window, input);
    return window;
  }

  // As the ONNX importer builds it: channels first, between transposes.
  Value Convolved(Value x) {
    if (x.rank() < 3) return Reshaped(x);
    x = MoveAxis(x, 1, -1);
    const Window window =
        random_.Int(0, 2) == 0 ? Window::Of(Shape(x.rank() - 2, 1)) : AnyWindow(x.shape());
    const int64_t groups = random_.Int(0, 2) == 0 ? x.dim(-1) : 1;
    Shape shape = window.size;
    shape.insert(shape.begin(), groups * random_.Int(1, groups == 1 ? 5 : 2));
    shape.push_back(x.dim(-1) / groups);
    Value y = Conv(x, Weights(shape), window, groups) + Data({shape[0]});
    if (random_.Int(0, 1) == 0) y = y * Data({shape[0]}) - Data({});
    return Tamed(MoveAxis(y, -1, 1));
  }

  Value Pooled(Value x) {
    if (x.rank() < 3) return Reshaped(x);
    const Window window = AnyWindow(x.shape());
    return Tamed(Pool(x, window, AnyCombine()));
  }

  Value Multiplied(Value x) {
    Shape shape = {x.dim(-1), random_.Int(1, 5)};
    if (x.rank() > 2 && random_.Int(0, 1) == 0) shape.insert(shape.begin(), x.dim(-3));
    return Tamed(MatMul(x, random_.Int(0, 1) == 0 ? Weights(shape) : Shaped(shape)));
  }

  Value Normalized(Value x) {
    if (!IsFloat(dtype_)) return Unary(x);
    if (random_.Int(0, 1) == 0) return Softmax(x, AxisOf(x));
    const std::vector<int64_t> axes = {AxisOf(x), AxisOf(x)};
    if (random_.Int(0, 1) == 0) x = x - Mean(x, axes);
    return Tamed(x / Sqrt(Mean(x * x, axes) + b_.Scalar(dtype_, 0.25)));
  }

  // By a constant that is too large for the builder to fold.
  Value Masked(Value x) {
    if (!IsFloat(dtype_)) return Unary(x);
    const Value mask = Data({36, 1}) * Data({1, 36});
    return Tamed(Reduce(mask * Shaped({36}), Combine::kMax, {0}));
  }

  // Two layers, often with padding before them and with dead channels between them.
  Value QuantizedLayers() {
    Value x = Shaped({1, 4, 3, random_.Int(1, 5)});
    if (random_.Int(0, 1) == 0)
      x = Pad(x, {0, 1, 0, 0}, {0, 1, 1, 0}, random_.Pick({3.0, 3.0, 0.0}));
    x = RandomLayer(
        random_, x,
        {.outputs = 12, .size = random_.Pick({1, 3}), .zero_filters = random_.Pick({0, 4, 9})});
    if (random_.Int(0, 1) == 0) x = RandomLayer(random_, x, {.size = random_.Pick({1, 3})});
    return RandomLayer(random_, x,
                       {.outputs = random_.Int(1, 5),
                        .size = random_.Pick({1, 3}),
                        .stride = random_.Int(1, 2),
                        .relu = false});
  }

  // An unrolled recurrent layer: one matrix at several scales.
  Value QuantizedRecurrence() {
    constexpr int64_t kUnits = 12;
    const Value weights = Data({kUnits, kUnits});
    Value x = Shaped({1, kUnits});
    for (int32_t step = 0; step < 3; ++step) {
      const Requantize output =
          Affine{DType::kI8, 1, step}.Limited({RescaleOf(random_.Real(2e-3, 5e-3))});
      x = QuantizedDense(x, weights, {.values = {step - 1, 0, Shape(kUnits, 50), output}});
    }
    return x;
  }

  Value Quantized(Value x) {
    if (dtype_ != DType::kI8) return Convolved(x);
    const int64_t kind = random_.Int(0, 3);
    if (kind == 0) return QuantizedRecurrence();
    if (kind > 1) return QuantizedLayers();
    const Value gate = Lookup(x, random_.Values({DType::kI8, {256}}));
    return RandomSum(random_, x, random_.Int(0, 2) > 0 ? gate : Shaped(x.shape()));
  }

  // A subgraph from (x, y, counter) to (go, x, y, counter), or to the last three.
  GraphPtr Subgraph(Value x, Value y, bool with_condition) {
    Builder inner;
    GraphGrower grower(random_, inner, dtype_, depth_ + 1);
    const Value a = inner.Input(x.type()), b = inner.Input(y.type());
    const Value counter = inner.Input({DType::kI32, {}}) - 1.0;
    grower.Use(b);
    grower.Use(a);
    grower.Grow(static_cast<int>(random_.Int(0, 4)));
    std::vector<Value> results = {grower.Shaped(x.shape()), grower.Shaped(y.shape()), counter};
    if (random_.Int(0, 2) == 0) results[1] = b;
    if (with_condition) results.insert(results.begin(), Greater(counter, 0.0));
    return std::make_shared<const Graph>(inner.Finish(results));
  }

  Value Controlled(Value x) {
    if (depth_ >= 2) return Binary(x);
    const Value y = random_.Int(0, 1) == 0 ? Shaped(x.shape()) : Data(x.shape());
    const Value go = IsFloat(dtype_)
                         ? b_.Scalar(DType::kBool, static_cast<double>(random_.Int(0, 2)))
                         : NotEqual(Apply(Fn::kRem, Shaped({}), 3.0), 0.0);
    const Op op = random_.Int(0, 1) == 0 ? Op(op::Loop{Subgraph(x, y, true)})
                                         : Op(op::If{Subgraph(x, y, false), Subgraph(x, y, false)});
    const std::vector<Value> results = b_.AddMany(op, {go, x, y, b_.Scalar(DType::kI32, 3)});
    Use(results[1]);
    return results[0];
  }

  Random& random_;
  Builder& b_;
  DType dtype_;
  int depth_;
  std::vector<Value> pool_;
};

}  // namespace

Model RandomModel(uint32_t seed, int size) {
  Random random(seed);
  Builder b;
  const DType dtype = random.Pick({DType::kF32, DType::kF32, DType::kI32, DType::kI8});
  GraphGrower grower(random, b, dtype, /*depth=*/0);
  for (int64_t inputs = random.Int(1, 2); inputs > 0; --inputs)
    grower.Use(b.Input({dtype, grower.AnyShape()}));
  std::vector<Constant> states;
  for (int64_t count = random.Pick({0, 0, 1, 2}); count > 0; --count) {
    grower.Use(b.Input(states.emplace_back(random.Values({dtype, {2, 3}})).type()));
  }
  std::vector<Value> outputs;
  for (int part = 0; part < 3; ++part) {
    grower.Grow(size / 3);
    outputs.push_back(grower.Any());
  }
  for (const Constant& state : states) outputs.push_back(grower.Shaped(state.type().shape));
  return ModelOf(b, outputs, states);
}

}  // namespace ingot::test
