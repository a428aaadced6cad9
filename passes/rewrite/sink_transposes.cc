#include <algorithm>
#include <numeric>

#include "passes/rewrite/passes.h"
#include "passes/rewrite/rewriter.h"

// Chooses layouts for the whole graph. ONNX models are channels-first, so their importer wraps each
// convolution in two transposes. This pass moves every transpose towards the outputs, through all
// that can work in any layout, until it meets its inverse.
namespace ingot {
namespace {

using Order = std::vector<int>;

Order Inverse(const Order& order) {
  Order inverse(order.size());
  for (int i = 0; i < order.size(); ++i) inverse[order[i]] = i;
  return inverse;
}

// Per-axis values of a transposed tensor, for the axes of the tensor before it.
Shape Unpermuted(const Shape& values, const Order& order) {
  Shape result(values.size());
  for (size_t i = 0; i < order.size(); ++i) result[order[i]] = values[i];
  return result;
}

Order MappedAxes(Order axes, const Order& order) {
  for (int& axis : axes) axis = order[axis];
  std::sort(axes.begin(), axes.end());
  return axes;
}

// Whether transposing leaves the elements in their order in memory.
bool MovesNothing(const Shape& shape, const Order& order) {
  Order moved = order;
  std::erase_if(moved, [&](int axis) { return shape[axis] == 1; });
  return std::is_sorted(moved.begin(), moved.end());
}

// The value which, transposed by `order`, broadcasts as `x` does.
Value Untransposed(Value x, const Order& order) {
  if (x.elements() == 1) return Reshape(x, {});
  Shape shape = x.shape();
  shape.insert(shape.begin(), order.size() - shape.size(), 1);
  x = Reshape(x, shape);
  const Order inverse = Inverse(order);
  if (!x.As<op::Transpose>() && MovesNothing(shape, inverse))
    return Reshape(x, Unpermuted(shape, order));
  return Transpose(x, inverse);
}

// For operations whose operands all share one layout: sinks the transpose of the largest, unless
// more data would then have to be transposed than before.
Value SinkThroughAll(const Site& site) {
  const int rank = site.graph.type(site.node.results[0]).rank();
  Value lead;
  for (const Value& x : site.operands) {
    if (x.As<op::Transpose>() && x.rank() == rank && (!lead || x.elements() > lead.elements()))
      lead = x;
  }
  if (!lead) return {};
  const Order order = lead.As<op::Transpose>()->order;
  int64_t gain = 0;
  for (const Value& x : site.operands) {
    if (x.constant() || x.elements() == 1) continue;
    gain += x.As<op::Transpose>() == op::Transpose{order} ? x.elements() : -x.elements();
  }
  if (gain < 0) return {};

  std::vector<Value> operands;
  for (const Value& x : site.operands) operands.push_back(Untransposed(x, order));
  Op op = site.node.op;
  if (auto* concat = std::get_if<op::Concat>(&op)) concat->axis = order[concat->axis];
  const Shape shape = Unpermuted(site.graph.shape(site.node.results[0]), order);
  if (IsAnyOf<op::Concat>(op)) {
    for (size_t i = 0; i < operands.size(); ++i)
      operands[i] = Reshape(operands[i], Unpermuted(site.operands[i].shape(), order));
  }
  return Transpose(Reshape(site.b.Add(std::move(op), operands), shape), order);
}

// Reshapes before the transpose instead. That works if the new axes are runs of the old ones that
// are adjacent in memory, or cut such runs evenly.
Value SinkThroughReshape(Value x, const Order& order, const Shape& wanted) {
  // The runs, as (size, stride in x), in the transposed order.
  std::vector<std::pair<int64_t, int64_t>> runs;
  const Shape strides = StridesOf(x.shape());
  for (const int axis : order) {
    const int64_t size = x.dim(axis);
    if (size == 1) continue;
    if (runs.empty() || runs.back().second != strides[axis] * size) runs.emplace_back(1, 0);
    runs.back() = {runs.back().first * size, strides[axis]};
  }
  Shape wanted_strides;
  auto run = runs.begin();
  for (const int64_t size : wanted) {
    if (size == 1) {
      wanted_strides.push_back(wanted_strides.empty() ? x.elements() : wanted_strides.back());
      continue;
    }
    if (run->first % size != 0) return {};
    run->first /= size;
    wanted_strides.push_back(run->first * run->second);
    if (run->first == 1) ++run;
  }
  Order in_memory(wanted.size());
  std::iota(in_memory.begin(), in_memory.end(), 0);
  std::stable_sort(in_memory.begin(), in_memory.end(),
                   [&](int a, int b) { return wanted_strides[a] > wanted_strides[b]; });
  const Order sunk = Inverse(in_memory);
  return Transpose(Reshape(x, Unpermuted(wanted, sunk)), sunk);
}

Value SinkThroughGather(const Site& site, int axis, const Order& order) {
  const Value indices = site.operands[1];
  if (indices.rank() != 1) return {};
  return Transpose(site.b.Add(op::Gather{order[axis]}, {site.operands[0].operand(0), indices}),
                   order);
}

// A reduction along the last axis is what kernels do best, so a transpose stays above one.
bool LosesLastAxis(const Order& axes, const Order& order) {
  const int last = static_cast<int>(order.size()) - 1;
  return axes == Order{last} && order[last] != last;
}

Value SinkThroughFirst(const Site& site, const Order& order) {
  std::vector<Value> operands = site.operands;
  operands[0] = operands[0].operand(0);
  const auto sink = [&](Op op) { return Transpose(site.b.Add(std::move(op), operands), order); };
  const auto back = [&](const Shape& values) { return Unpermuted(values, order); };
  const Overloaded rules{
      [&](const op::Reshape& o) { return SinkThroughReshape(operands[0], order, o.shape); },
      [&](const op::Slice& o) {
        return sink(op::Slice{back(o.start), back(o.step), back(o.shape)});
      },
      [&](const op::Broadcast& o) {
        return o.shape.size() == order.size() ? sink(op::Broadcast{back(o.shape)}) : Value();
      },
      [&](const op::Vary& o) { return sink(op::Vary{order[o.axis], o.is_capacity}); },
      [&](const op::Pad& o) { return sink(op::Pad{back(o.before), back(o.after)}); },
      [&](const op::Gather& o) { return SinkThroughGather(site, o.axis, order); },
      [&](const op::Reduce& o) { return sink(op::Reduce{MappedAxes(o.axes, order), o.combine}); },
      [&](const op::Scan& o) { return sink(op::Scan{order[o.axis], o.combine}); },
      [&](const op::TopK& o) { return sink(op::TopK{order[o.axis], o.k, o.largest}); },
      [&](const op::Softmax& o) {
        return LosesLastAxis({o.axis}, order) ? Value() : sink(op::Softmax{order[o.axis]});
      },
      [&](const op::Normalize& o) {
        return sink(op::Normalize{MappedAxes(o.axes, order), o.center});
      },
      [](const auto&) { return Value(); },
  };
  return std::visit(rules, site.node.op);
}

Value SinkTranspose(const Site& site) {
  if (site.operands.empty()) return {};
  if (IsElementwise(site.node.op) || IsAnyOf<op::QAdd, op::QMul, op::Concat>(site.node.op))
    return SinkThroughAll(site);
  const auto transpose = site.operands[0].As<op::Transpose>();
  return transpose ? SinkThroughFirst(site, transpose->order) : Value();
}

Value DropIdleTranspose(const Site& site) {
  const auto* transpose = site.node.as<op::Transpose>();
  if (transpose == nullptr || !MovesNothing(site.operands[0].shape(), transpose->order)) return {};
  return Reshape(site.operands[0], site.graph.shape(site.node.results[0]));
}

}  // namespace

Graph SinkTransposes(const Graph& graph, const PassContext&) {
  return Rewrite(Rewrite(graph, SinkTranspose), DropIdleTranspose);
}

}  // namespace ingot
