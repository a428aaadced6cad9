#include "passes/ir/infer.h"

#include <algorithm>

#include "passes/ir/graph.h"
#include "passes/ir/limits.h"
#include "passes/ir/print.h"
#include "passes/ir/routines.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

using Types = std::vector<TensorType>;

bool IsExtent(int64_t size) { return size >= 0 && size <= limits::kTensorElements; }

bool InDomain(DType type, FnDomain domain) {
  switch (domain) {
    case FnDomain::kFloat:
      return IsFloat(type);
    case FnDomain::kNumber:
      return type != DType::kBool;
    case FnDomain::kBits:
      return !IsFloat(type);
    case FnDomain::kInteger:
      return IsInteger(type);
    case FnDomain::kFixedPoint:
      return type == DType::kI16 || type == DType::kI32;
    case FnDomain::kAny:
      break;
  }
  return true;
}

Types TypesOf(const Graph& graph, const std::vector<ValueId>& ids) {
  Types types;
  for (const ValueId id : ids) types.push_back(graph.type(id));
  return types;
}

// One call operator per operation: checks it, and gives the type or types of its results.
class TypeRules {
 public:
  TypeRules(const Op& op, const Types& in) : op_(op), in_(in) {}

  TensorType operator()(const op::Map& map) const {
    const FnInfo& info = InfoOf(map.fn);
    Arity(info.arity);
    const DType type = in_.back().dtype;
    Shape shape;
    for (size_t i = 0; i < in_.size(); ++i) {
      const bool condition = map.fn == Fn::kSelect && i == 0;
      Require(in_[i].dtype == (condition ? DType::kBool : type), "the element types disagree");
      shape = BroadcastShapes(shape, in_[i].shape);
    }
    Require(InDomain(type, info.domain), "it is not defined for this element type");
    if (map.fn != Fn::kSelect) Computable();
    return {info.gives_bool ? DType::kBool : type, shape};
  }

  TensorType operator()(const op::Cast& cast) const {
    Arity(1);
    return {cast.to, in_[0].shape};
  }

  TensorType operator()(const op::Reshape& reshape) const {
    Arity(1);
    TensorType result{in_[0].dtype, reshape.shape};
    CheckType(result);
    Require(result.elements() == in_[0].elements(), "the number of elements would change");
    return result;
  }

  TensorType operator()(const op::Transpose& transpose) const {
    Arity(1);
    std::vector<int> sorted = transpose.order;
    std::sort(sorted.begin(), sorted.end());
    Require(sorted.size() == in_[0].rank(), "the order must name every axis");
    Axes(sorted);
    TensorType result{in_[0].dtype};
    for (const int axis : transpose.order) result.shape.push_back(in_[0].shape[axis]);
    return result;
  }

  TensorType operator()(const op::Slice& slice) const {
    Arity(1);
    PerAxis({&slice.start, &slice.step, &slice.shape});
    TensorType result{in_[0].dtype, slice.shape};
    CheckType(result);
    for (int i = 0; i < result.rank() && result.elements() > 0; ++i) {
      const auto inside = [&](int64_t at) { return at >= 0 && at < in_[0].shape[i]; };
      Require(inside(slice.start[i]) && slice.step[i] >= -limits::kTensorElements &&
                  slice.step[i] <= limits::kTensorElements &&
                  inside(slice.start[i] + (slice.shape[i] - 1) * slice.step[i]),
              "the slice leaves the tensor");
    }
    return result;
  }

  TensorType operator()(const op::Broadcast& broadcast) const {
    Arity(1);
    Require(BroadcastShapes(in_[0].shape, broadcast.shape) == broadcast.shape,
            "the tensor is larger than the shape");
    return {in_[0].dtype, broadcast.shape};
  }

  TensorType operator()(const op::Iota& iota) const {
    Arity(0);
    return {DType::kI32, {iota.size}};
  }

  TensorType operator()(const op::Vary& vary) const {
    Arity(2);
    Axes({vary.axis});
    Require(in_[1] == TensorType{DType::kI64, {}}, "the size must be one int64");
    return in_[0];
  }

  TensorType operator()(const op::Fringe&) const {
    Arity(2);
    SameDTypes();
    return in_[0];
  }

  TensorType operator()(const op::Concat& concat) const {
    Require(!in_.empty(), "there is nothing to join");
    Axes({concat.axis});
    TensorType result = in_[0];
    result.shape[concat.axis] = 0;
    for (TensorType part : in_) {
      Require(part.rank() == result.rank(), "the ranks disagree");
      result.shape[concat.axis] += part.shape[concat.axis];
      part.shape[concat.axis] = result.shape[concat.axis];
      Require(part == result, "the types or the other axes disagree");
    }
    return result;
  }

  TensorType operator()(const op::Pad& pad) const {
    Arity(2);
    SameDTypes();
    PerAxis({&pad.before, &pad.after});
    Require(in_[1].elements() == 1, "the fill must be one value");
    TensorType result = in_[0];
    for (int i = 0; i < result.rank(); ++i) {
      Require(IsExtent(pad.before[i]) && IsExtent(pad.after[i]), "an amount is out of range");
      result.shape[i] += pad.before[i] + pad.after[i];
    }
    return result;
  }

  TensorType operator()(const op::Gather& gather) const {
    Arity(2);
    Axes({gather.axis});
    Require(IsInteger(in_[1].dtype), "indices must be integers");
    TensorType result = in_[0];
    const auto at = result.shape.erase(result.shape.begin() + gather.axis);
    result.shape.insert(at, in_[1].shape.begin(), in_[1].shape.end());
    Require(in_[0].shape[gather.axis] > 0 || result.elements() == 0, "the axis is empty");
    return result;
  }

  TensorType operator()(const op::Scatter& scatter) const {
    Arity(3);
    Axes({scatter.axis});
    Require(IsInteger(in_[1].dtype) && in_[1].rank() == 1, "indices must be a vector of integers");
    if (scatter.combine != Combine::kReplace) Combinable(scatter.combine);
    TensorType updates = in_[0];
    updates.shape[scatter.axis] = in_[1].shape[0];
    Require(in_[2] == updates, "the updates do not fit the data");
    return in_[0];
  }

  TensorType operator()(const op::Reduce& reduce) const {
    Arity(1);
    Axes(reduce.axes);
    Combinable(reduce.combine);
    TensorType result = in_[0];
    for (const int axis : reduce.axes) result.shape[axis] = 1;
    return result;
  }

  TensorType operator()(const op::Scan& scan) const {
    Arity(1);
    Axes({scan.axis});
    Combinable(scan.combine);
    return in_[0];
  }

  TensorType operator()(const op::TopK& top) const {
    Arity(1);
    Axes({top.axis});
    Computable();
    Require(top.k >= 0 && top.k <= in_[0].shape[top.axis], "k exceeds the axis");
    TensorType result{DType::kI32, in_[0].shape};
    result.shape[top.axis] = top.k;
    return result;
  }

  TensorType operator()(const op::Pool& pool) const {
    Arity(1);
    Combinable(pool.combine);
    return {in_[0].dtype, WindowedShape(in_[0].shape, pool.window)};
  }

  TensorType operator()(const op::Conv& conv) const {
    Shape shape = ConvShape(conv.window, conv.groups);
    SameDTypes();
    Combinable(Combine::kSum);
    return {in_[0].dtype, shape};
  }

  TensorType operator()(const op::MatMul&) const {
    Arity(2);
    SameDTypes();
    Combinable(Combine::kSum);
    const Shape &a = in_[0].shape, &b = in_[1].shape;
    Require(a.size() >= 2 && b.size() >= 2 && a.back() == b.end()[-2], "the inner sizes disagree");
    Shape shape = BroadcastShapes({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
    shape.insert(shape.end(), {a.end()[-2], b.back()});
    return {in_[0].dtype, shape};
  }

  Types operator()(const op::If& branch) const {
    const Graph &yes = *branch.then_branch, &no = *branch.else_branch;
    ConditionAndArgumentsOf(yes);
    ConditionAndArgumentsOf(no);
    Require(TypesOf(yes, yes.outputs) == TypesOf(no, no.outputs),
            "the branches give different types or shapes");
    return TypesOf(yes, yes.outputs);
  }

  Types operator()(const op::Loop& loop) const {
    ConditionAndArgumentsOf(*loop.body);
    const Types next = TypesOf(*loop.body, loop.body->outputs);
    Require(!next.empty() && next.size() <= in_.size() && IsCondition(next[0]) &&
                std::equal(next.begin() + 1, next.end(), in_.begin() + 1),
            "a carried value changes its type or shape");
    return {next.begin() + 1, next.end()};
  }

  TensorType operator()(const op::Check&) const {
    Require(in_.size() == 1 && IsCondition(in_[0]), "the condition must be one bool");
    return in_[0];
  }

  Types operator()(const op::Call& call) const { return call.results; }

  TensorType operator()(const op::Softmax& softmax) const {
    Arity(1);
    Axes({softmax.axis});
    return FloatOperand();
  }

  TensorType operator()(const op::Routine& routine) const { return RoutineType(routine, in_); }

  TensorType operator()(const op::Normalize& normalize) const {
    Arity(2);
    SameDTypes();
    Axes(normalize.axes);
    Require(in_[1].elements() == 1, "epsilon must be one value");
    return FloatOperand();
  }

  TensorType operator()(const op::Quantize& quantize) const {
    Arity(1);
    Require(in_[0].dtype == DType::kF32, "it needs float32");
    return {quantize.format.dtype, in_[0].shape};
  }

  TensorType operator()(const op::Dequantize& dequantize) const {
    Arity(1);
    Require(in_[0].dtype == dequantize.format.dtype, "the element types disagree");
    return {DType::kF32, in_[0].shape};
  }

  TensorType operator()(const op::QConv& conv) const {
    Shape shape = ConvShape(conv.window, conv.groups);
    Quantized();
    Require(SizeOf(in_[1].dtype) == 1, "weights must have 8 bits");
    Require(conv.values.bias.size() == shape.back(), "there must be one bias per channel");
    if (!conv.raw) Rescales(conv.values.output, shape.back());
    return {conv.raw ? conv.accumulator : conv.result, shape};
  }

  TensorType operator()(const op::QAdd& add) const {
    Arity(2);
    SameDTypes();
    Quantized();
    Rescales(add.values.output, 1);
    return {in_[0].dtype, BroadcastShapes(in_[0].shape, in_[1].shape)};
  }

  TensorType operator()(const op::QMul& mul) const {
    Arity(2);
    Quantized();
    Rescales(mul.values.output, 1);
    return {mul.result, BroadcastShapes(in_[0].shape, in_[1].shape)};
  }

  TensorType operator()(const op::QAveragePool& pool) const {
    Arity(1);
    Quantized();
    return {in_[0].dtype, WindowedShape(in_[0].shape, pool.window)};
  }

 private:
  void Require(bool holds, std::string_view reason) const {
    if (holds) return;
    std::vector<std::string> operands;
    for (const TensorType& type : in_) operands.push_back(type.ToString());
    Fail(code::kInvalidModel, "cannot apply {} to {}: {}", Describe(op_), fmt::join(operands, ", "),
         reason);
  }
  void Arity(size_t count) const { Require(in_.size() == count, "wrong number of operands"); }
  void SameDTypes() const { Require(in_[0].dtype == in_[1].dtype, "the element types disagree"); }
  void Computable() const {
    Require(in_[0].dtype != DType::kF16, "float16 must be widened before arithmetic");
  }
  void Combinable(Combine combine) const {
    Computable();
    const bool extreme = combine == Combine::kMin || combine == Combine::kMax;
    Require(extreme || (combine != Combine::kReplace && in_[0].dtype != DType::kBool),
            "it is not defined for this element type");
  }
  void Quantized() const {
    for (const TensorType& type : in_) {
      Require(IsInteger(type.dtype) && SizeOf(type.dtype) <= 2, "operands must have 8 or 16 bits");
    }
  }
  void Rescales(const Requantize& output, int64_t channels) const {
    Require(output.rescales.size() == 1 || output.rescales.size() == channels,
            "there must be one scale, or one per channel");
  }
  void Axes(const std::vector<int>& axes) const {
    int least = 0;
    for (const int axis : axes) {
      Require(axis >= least && axis < in_[0].rank(), "an axis is repeated or out of range");
      least = axis + 1;
    }
  }
  void PerAxis(std::initializer_list<const Shape*> lists) const {
    for (const Shape* list : lists) Require(list->size() == in_[0].rank(), "the ranks disagree");
  }
  TensorType FloatOperand() const {
    Computable();
    Require(IsFloat(in_[0].dtype), "it needs floats");
    return in_[0];
  }
  static bool IsCondition(const TensorType& type) {
    return type.dtype == DType::kBool && type.elements() == 1;
  }
  void ConditionAndArgumentsOf(const Graph& graph) const {
    Require(!in_.empty() && IsCondition(in_[0]), "the condition must be one bool");
    Require(TypesOf(graph, graph.inputs) == Types(in_.begin() + 1, in_.end()),
            "the arguments do not fit the subgraph");
  }
  Shape ConvShape(const Window& window, int64_t groups) const {
    Arity(2);
    const Shape& weights = in_[1].shape;
    Shape shape = WindowedShape(in_[0].shape, window);
    Require(weights.size() == shape.size() &&
                Shape(weights.begin() + 1, weights.end() - 1) == window.size,
            "the weights do not have the window's size");
    Require(groups > 0 && IsExtent(groups) && weights.back() * groups == shape.back() &&
                weights[0] % groups == 0,
            "the channels of the input and the weights disagree");
    shape.back() = weights[0];
    return shape;
  }

  const Op& op_;
  const Types& in_;
};

}  // namespace

void CheckType(const TensorType& type) {
  if (type.rank() > limits::kRank) {
    Fail(code::kOverLimit, "a tensor has {} axes; the limit is {}", type.rank(), limits::kRank);
  }
  int64_t elements = 1;
  for (const int64_t size : type.shape) {
    if (size < 0) Fail(code::kInvalidModel, "{} has a negative size", type.ToString());
    // An empty axis does not excuse the others, so that no product of sizes can overflow.
    elements *= std::clamp<int64_t>(size, 1, limits::kTensorElements + 1);
    if (!IsExtent(elements)) {
      Fail(code::kOverLimit, "{} has more than {} elements, the limit for one tensor",
           type.ToString(), limits::kTensorElements);
    }
  }
}

Shape BroadcastShapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape shape = a.size() < b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = shape[shape.size() - shorter.size() + i];
    if (size == 1) size = shorter[i];
    if (size != shorter[i] && shorter[i] != 1) {
      Fail(code::kInvalidModel, "the shapes [{}] and [{}] do not broadcast", fmt::join(a, ","),
           fmt::join(b, ","));
    }
  }
  return shape;
}

Shape WindowedShape(const Shape& input, const Window& window) {
  for (const Shape* list :
       {&window.size, &window.stride, &window.dilation, &window.pad_before, &window.pad_after}) {
    const int64_t least = list == &window.pad_before || list == &window.pad_after ? 0 : 1;
    const auto valid = [&](int64_t value) { return value >= least && IsExtent(value); };
    if (list->size() + 2 != input.size() || !std::all_of(list->begin(), list->end(), valid)) {
      Fail(code::kInvalidModel, "the window {} is not valid for an input of [{}]", Describe(window),
           fmt::join(input, ","));
    }
  }
  Shape shape = input;
  for (int i = 0; i < window.rank(); ++i) {
    const int64_t padded = input[i + 1] + window.pad_before[i] + window.pad_after[i];
    if (padded < window.Span(i) || !IsExtent(padded)) {
      Fail(code::kInvalidModel, "the window {} does not fit an input of [{}]", Describe(window),
           fmt::join(input, ","));
    }
    shape[i + 1] = (padded - window.Span(i)) / window.stride[i] + 1;
  }
  return shape;
}

std::vector<TensorType> InferTypes(const Op& op, const std::vector<TensorType>& operands) {
  const TypeRules rules(op, operands);
  Types results = std::visit([&](const auto& kind) { return Types{rules(kind)}; }, op);
  for (const TensorType& type : results) CheckType(type);
  return results;
}

}  // namespace ingot
