#include "passes/rewrite/passes.h"
#include "passes/rewrite/patterns.h"
#include "passes/rewrite/rewriter.h"

// Local identities. They look at the values of literals and of single floats, such as exponents,
// and never at integer data: a zero point that happens to be 0 must not change a kernel's key.
namespace ingot {
namespace {

bool IsNumber(Value x, double number) {
  const bool stable =
      x.constant() && x.elements() == 1 && (x.constant()->is_literal() || IsFloat(x.dtype()));
  return stable && UniformValue(x) == number;
}

Value SimplifyPow(Value x, Value exponent) {
  // clang-format off
  if (IsNumber(exponent, 1))    return x;
  if (IsNumber(exponent, 2))    return x * x;
  if (IsNumber(exponent, 3))    return x * x * x;
  if (IsNumber(exponent, 0.5))  return Sqrt(x);
  if (IsNumber(exponent, -0.5)) return 1.0 / Sqrt(x);
  if (IsNumber(exponent, -1))   return 1.0 / x;
  // clang-format on
  return {};
}

Value SimplifyBinary(Fn fn, Value a, Value b) {
  // clang-format off
  if (fn == Fn::kAdd && IsNumber(b, 0)) return a;
  if (fn == Fn::kAdd && IsNumber(a, 0)) return b;
  if (fn == Fn::kSub && IsNumber(b, 0)) return a;
  if (fn == Fn::kMul && IsNumber(b, 1)) return a;
  if (fn == Fn::kMul && IsNumber(a, 1)) return b;
  if (fn == Fn::kDiv && IsNumber(b, 1)) return a;
  if (fn == Fn::kPow)                   return SimplifyPow(a, b);
  // clang-format on
  return {};
}

Value SimplifySelect(Value condition, Value if_true, Value if_false) {
  if (const auto known = UniformValue(condition)) return *known != 0 ? if_true : if_false;
  if (condition.Is(Fn::kNot)) return Select(condition.operand(0), if_false, if_true);
  return if_true == if_false ? if_true : Value();
}

Value SimplifyMap(const Site& site, Fn fn) {
  // Elementwise operations broadcast by themselves, and then compute each value once.
  std::vector<Value> in = site.operands;
  for (Value& operand : in) {
    if (operand.As<op::Broadcast>()) operand = operand.operand(0);
  }
  Value result = in.size() == 2   ? SimplifyBinary(fn, in[0], in[1])
                 : in.size() == 3 ? SimplifySelect(in[0], in[1], in[2])
                                  : Value();
  if (!result) result = site.b.Add(op::Map{fn}, in);
  return Broadcast(result, site.graph.shape(site.node.results[0]));
}

// A slice that lies within one part of a concatenation reads that part.
Value SliceOfConcat(op::Slice slice, Value joined, int axis) {
  const int64_t last = slice.start[axis] + (slice.shape[axis] - 1) * slice.step[axis];
  int64_t offset = 0;
  for (int i = 0; i < joined.producer()->operands.size(); ++i) {
    const Value part = joined.operand(i);
    const auto inside = [&](int64_t at) { return at >= offset && at < offset + part.dim(axis); };
    if (inside(slice.start[axis]) && inside(last)) {
      slice.start[axis] -= offset;
      return part.builder().Add(std::move(slice), {part});
    }
    offset += part.dim(axis);
  }
  return {};
}

// A product with one matrix treats all leading axes as rows.
Value MergeRows(Value a, Value b, const Shape& shape) {
  if (b.rank() == 2 || b.elements() != b.dim(-2) * b.dim(-1)) return {};
  return Reshape(MatMul(a, Reshape(b, {b.dim(-2), b.dim(-1)})), shape);
}

// What integers were before they changed signedness to be sliced and joined, as TFLite's must.
Value BeforeChangeOfSign(Value x, DType type, int depth = 2) {
  if (x.constant()) return Cast(x, type);
  if (x.As<op::Cast>()) return x.operand(0).dtype() == type ? x.operand(0) : Value();
  if (depth == 0 || (!x.As<op::Slice>() && !x.As<op::Concat>())) return {};
  const Node node = *x.producer();
  std::vector<Value> parts;
  for (int i = 0; i < node.operands.size(); ++i) {
    if (!parts.emplace_back(BeforeChangeOfSign(x.operand(i), type, depth - 1))) return {};
  }
  return x.builder().Add(node.op, parts);
}

Value SimplifyNode(const Site& site) {
  if (site.operands.empty()) return {};
  const Value x = site.operands[0];
  if (const auto* map = site.node.as<op::Map>()) return SimplifyMap(site, map->fn);
  if (const auto* slice = site.node.as<op::Slice>(); slice && x.As<op::Concat>()) {
    return SliceOfConcat(*slice, x, x.As<op::Concat>()->axis);
  }
  if (const auto* cast = site.node.as<op::Cast>();
      cast && cast->to == DType::kU32 && x.dtype() == DType::kI32 && !x.varies())
    return BeforeChangeOfSign(x, cast->to);
  if (site.node.as<op::MatMul>())
    return MergeRows(x, site.operands[1], site.graph.shape(site.node.results[0]));
  return {};
}

}  // namespace

Graph Simplify(const Graph& graph, const PassContext&) { return Rewrite(graph, SimplifyNode); }

}  // namespace ingot
