#include "passes/quantize/onnx_nodes.h"

#include <algorithm>
#include <numeric>

#include "passes/import/idioms.h"
#include "passes/ir/interpret/evaluate.h"
#include "passes/ir/print.h"
#include "support/diagnostic.h"

namespace ingot::quantize {
namespace {

std::vector<int> InOrder(size_t rank) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

std::vector<int> ChannelsFirst(size_t rank) {
  std::vector<int> order = InOrder(rank);
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

int64_t PlaceOf(const std::vector<int>& order, int axis) {
  return std::find(order.begin(), order.end(), axis) - order.begin();
}

Shape Reordered(const Shape& values, const std::vector<int>& order) {
  Shape result;
  for (const int axis : order) result.push_back(values[axis]);
  return result;
}

// That of the first operand that is computed and has the result's rank.
std::vector<int> CommonOrder(const std::vector<OnnxTensor>& in, const TensorType& type) {
  for (const OnnxTensor& x : in) {
    if (!x.constant && x.type.rank() == type.rank()) return x.order;
  }
  return InOrder(type.rank());
}

[[noreturn]] void CannotExport(std::string_view what) {
  throw Error({.code = code::kUnsupportedOperator,
               .message = fmt::format("the QDQ export cannot write the operation '{}'", what),
               .hint = "end the model before this node with --cut-at, or leave out --emit qdq"});
}

}  // namespace

OnnxTensor OnnxTensor::Plain(std::string name, const TensorType& type) {
  return {std::move(name), type, InOrder(type.rank())};
}

std::string OnnxNodes::Number(DType type, double value) {
  return file_.Const(Tensor::FromDoubles({type, {}}, {value}));
}

std::string OnnxNodes::As(const OnnxTensor& x, const std::vector<int>& order) {
  Shape shape = x.type.shape;
  shape.insert(shape.begin(), order.size() - shape.size(), 1);
  if (x.constant) {
    return file_.Const(Evaluate(op::Transpose{order}, {x.constant->Load().Reshaped(shape)})[0]);
  }
  if (order.size() > x.order.size()) {
    const std::string raised = file_.Add("Reshape", {AsPlain(x), file_.Ints(shape)});
    return As(OnnxTensor::Plain(raised, {x.type.dtype, shape}), order);
  }
  Shape permutation;
  for (const int axis : order) permutation.push_back(PlaceOf(x.order, axis));
  return order == x.order ? x.name : file_.Add("Transpose", {x.name}, {{"perm", permutation}});
}

std::string OnnxNodes::AsPlain(const OnnxTensor& x) { return As(x, InOrder(x.type.rank())); }

std::string OnnxNodes::AsChannelsFirst(const OnnxTensor& x) {
  return As(x, ChannelsFirst(x.type.rank()));
}

std::string OnnxNodes::Function(Fn fn, const std::vector<std::string>& in, DType type) {
  using enum Fn;
  // clang-format off
  static const std::map<Fn, std::string> kSameMeaning = {
      {kExp, "Exp"}, {kLog, "Log"}, {kSqrt, "Sqrt"}, {kSin, "Sin"}, {kCos, "Cos"}, {kTan, "Tan"},
      {kAsin, "Asin"}, {kAcos, "Acos"}, {kAtan, "Atan"}, {kSinh, "Sinh"}, {kCosh, "Cosh"},
      {kTanh, "Tanh"}, {kAsinh, "Asinh"}, {kAcosh, "Acosh"}, {kAtanh, "Atanh"}, {kErf, "Erf"},
      {kSigmoid, "Sigmoid"}, {kFloor, "Floor"}, {kCeil, "Ceil"}, {kRoundEven, "Round"},
      {kPow, "Pow"}, {kNeg, "Neg"}, {kAbs, "Abs"}, {kAdd, "Add"}, {kSub, "Sub"}, {kMul, "Mul"},
      {kDiv, "Div"}, {kMin, "Min"}, {kMax, "Max"}, {kEqual, "Equal"}, {kLess, "Less"},
      {kLessEqual, "LessOrEqual"}, {kSelect, "Where"}};
  static const std::map<Fn, std::string> kLogic = {
      {kNot, "Not"}, {kAnd, "And"}, {kOr, "Or"}, {kXor, "Xor"}, {kMin, "And"}, {kMax, "Or"}};
  // clang-format on
  if (type == DType::kBool && kLogic.contains(fn)) return file_.Add(kLogic.at(fn), in);
  if (kSameMeaning.contains(fn)) return file_.Add(kSameMeaning.at(fn), in);
  if (kLogic.contains(fn)) return file_.Add("Bitwise" + kLogic.at(fn), in);
  if (fn == kNotEqual) return file_.Add("Not", {file_.Add("Equal", in)});
  if (fn == kRem) return file_.Add("Mod", in, {{"fmod", 1}});
  if (fn == kExpm1) return file_.Add("Sub", {file_.Add("Exp", in), Number(type, 1)});
  if (fn == kLog1p) return file_.Add("Log", {file_.Add("Add", {in[0], Number(type, 1)})});
  CannotExport(InfoOf(fn).name);
}

OnnxTensor OnnxNodes::Elementwise(Fn fn, const std::vector<OnnxTensor>& in,
                                  const TensorType& type) {
  const std::vector<int> order = CommonOrder(in, type);
  const bool plain = order == InOrder(order.size());
  std::vector<std::string> names;
  for (const OnnxTensor& x : in) {
    names.push_back(plain || x.type.rank() == 0 ? AsPlain(x) : As(x, order));
  }
  return {Function(fn, names, in.back().type.dtype), type, order};
}

OnnxTensor OnnxNodes::Windowed(const std::string& kind, const std::vector<std::string>& inputs,
                               const Window& window, OnnxFile::Attributes attributes,
                               const TensorType& type) {
  attributes.insert({{"kernel_shape", window.size},
                     {"strides", window.stride},
                     {"dilations", window.dilation},
                     {"pads", JoinShapes(window.pad_before, window.pad_after)}});
  return {file_.Add(kind, inputs, attributes), type, ChannelsFirst(type.rank())};
}

OnnxTensor OnnxNodes::Pooled(const op::Pool& pool, const OnnxTensor& x, const TensorType& type) {
  const std::string input = AsChannelsFirst(x);
  if (pool.combine == Combine::kMax) return Windowed("MaxPool", {input}, pool.window, {}, type);
  if (pool.combine != Combine::kSum) CannotExport(Describe(pool));
  OnnxTensor y = Windowed("AveragePool", {input}, pool.window, {{"count_include_pad", 1}}, type);
  y.name = file_.Add("Mul", {y.name, Number(type.dtype, Product(pool.window.size))});
  return y;
}

OnnxTensor OnnxNodes::Reduced(const std::string& kind, const OnnxTensor& x,
                              const std::vector<int>& axes, const TensorType& type) {
  Shape places;
  for (const int axis : axes) places.push_back(PlaceOf(x.order, axis));
  return {file_.Add(kind, {As(x, x.order), file_.Ints(places)}), type, x.order};
}

OnnxTensor OnnxNodes::Sliced(const op::Slice& slice, const OnnxTensor& x, const TensorType& type) {
  Shape ends, axes;
  for (int axis = 0; axis < type.rank(); ++axis) {
    const int64_t end = slice.start[axis] + slice.shape[axis] * slice.step[axis];
    ends.push_back(end < 0 ? INT32_MIN : end);
    axes.push_back(PlaceOf(x.order, axis));
  }
  return {file_.Add("Slice", {As(x, x.order), file_.Ints(slice.start), file_.Ints(ends),
                              file_.Ints(axes), file_.Ints(slice.step)}),
          type, x.order};
}

OnnxTensor OnnxNodes::Normalized(const op::Normalize& normalize,
                                 const std::vector<OnnxTensor>& in) {
  OnnxTensor x = in[0];
  const auto mean = [&](const std::string& name) {
    return Reduced("ReduceMean", {name, x.type, x.order}, normalize.axes, x.type).name;
  };
  if (normalize.center) x.name = file_.Add("Sub", {x.name, mean(x.name)});
  const std::string variance = mean(file_.Add("Mul", {x.name, x.name}));
  x.name =
      file_.Add("Div", {x.name, file_.Add("Sqrt", {file_.Add("Add", {variance, AsPlain(in[1])})})});
  return x;
}

std::string OnnxNodes::Gathered(int axis, const std::vector<OnnxTensor>& in) {
  const std::string wide =
      file_.Add("Cast", {AsPlain(in[1])}, {{"to", OnnxFile::CodeOf(DType::kI64)}});
  const std::string indices = file_.Add(
      "Clip", {wide, Number(DType::kI64, 0), Number(DType::kI64, in[0].type.shape[axis] - 1)});
  return file_.Add("Gather", {AsPlain(in[0]), indices}, {{"axis", axis}});
}

OnnxTensor OnnxNodes::Write(const Op& op, const std::vector<OnnxTensor>& in,
                            const TensorType& type) {
  if (in.empty()) CannotExport(Describe(op));
  const OnnxTensor& x = in[0];
  const auto plain = [&](std::string name) { return OnnxTensor::Plain(std::move(name), type); };
  const auto like_x = [&](std::string name) { return OnnxTensor{std::move(name), type, x.order}; };
  const auto cast = [&](const std::string& name) {
    return file_.Add("Cast", {name}, {{"to", OnnxFile::CodeOf(type.dtype)}});
  };
  const Overloaded writers{
      [&](const op::Map& o) { return Elementwise(o.fn, in, type); },
      [&](const op::Cast&) { return like_x(cast(x.name)); },
      [&](const op::Reshape&) {
        return plain(file_.Add("Reshape", {AsPlain(x), file_.Ints(type.shape)}));
      },
      [&](const op::Transpose& o) {
        OnnxTensor y = like_x(x.name);
        for (int& axis : y.order) axis = static_cast<int>(PlaceOf(o.order, axis));
        return y;
      },
      [&](const op::Slice& o) { return Sliced(o, x, type); },
      [&](const op::Broadcast&) {
        return plain(file_.Add("Expand", {AsPlain(x), file_.Ints(type.shape)}));
      },
      [&](const op::Concat& o) {
        const std::vector<int> order = CommonOrder(in, type);
        std::vector<std::string> names;
        for (const OnnxTensor& part : in) names.push_back(As(part, order));
        return OnnxTensor{file_.Add("Concat", names, {{"axis", PlaceOf(order, o.axis)}}), type,
                          order};
      },
      [&](const op::Pad& o) {
        const Shape amounts = JoinShapes(Reordered(o.before, x.order), Reordered(o.after, x.order));
        return like_x(file_.Add("Pad", {As(x, x.order), file_.Ints(amounts), AsPlain(in[1])}));
      },
      [&](const op::Gather& o) { return plain(Gathered(o.axis, in)); },
      [&](const op::Reduce& o) {
        static constexpr const char* kKinds[] = {"ReduceSum", "ReduceProd", "ReduceMin",
                                                 "ReduceMax"};
        return Reduced(kKinds[static_cast<int>(o.combine)], x, o.axes, type);
      },
      [&](const op::Scan& o) {
        if (o.combine != Combine::kSum) CannotExport(Describe(op));
        return like_x(file_.Add("CumSum", {x.name, Number(DType::kI64, PlaceOf(x.order, o.axis))}));
      },
      [&](const op::TopK& o) {
        const OnnxFile::Attributes options = {{"axis", PlaceOf(x.order, o.axis)},
                                              {"largest", o.largest}};
        return like_x(cast(file_.Add("TopK", {x.name, file_.Ints({o.k})}, options, /*outputs=*/2)));
      },
      [&](const op::Pool& o) { return Pooled(o, x, type); },
      [&](const op::Conv& o) {
        return Windowed("Conv", {AsChannelsFirst(x), AsChannelsFirst(in[1])}, o.window,
                        {{"group", o.groups}}, type);
      },
      [&](const op::MatMul&) { return plain(file_.Add("MatMul", {AsPlain(x), AsPlain(in[1])})); },
      [&](const op::Softmax& o) {
        return like_x(file_.Add("Softmax", {x.name}, {{"axis", PlaceOf(x.order, o.axis)}}));
      },
      [&](const op::Normalize& o) { return Normalized(o, in); },
      [&](const auto&) -> OnnxTensor { CannotExport(Describe(op)); },
  };
  return std::visit(writers, op);
}

}  // namespace ingot::quantize
