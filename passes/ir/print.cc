#include "passes/ir/print.h"

#include <fmt/format.h>

#include "passes/ir/routines.h"

namespace ingot {
namespace {

template <typename T>
std::string List(const std::vector<T>& values) {
  return fmt::format("[{}]", fmt::join(values, ","));
}

std::string_view CombineName(Combine combine) {
  constexpr std::string_view kNames[] = {"sum", "product", "min", "max", "replace"};
  return kNames[static_cast<int>(combine)];
}

class GraphPrinter {
 public:
  GraphPrinter(const Graph& graph, std::string indent)
      : graph_(graph), indent_(std::move(indent)), numbers_(graph.values.size(), -1) {}

  std::string Text() {
    std::string text = indent_ + "inputs " + Values(graph_.inputs) + "\n";
    for (const Node& node : graph_.nodes) {
      const std::string operands = Values(node.operands);
      text +=
          fmt::format("{}{} = {} ({})", indent_, Values(node.results), Describe(node.op), operands);
      text += node.origin.empty() ? "\n" : "  # " + node.origin + "\n";
      if (!IsControl(node.op)) continue;
      Op op = node.op;
      for (const GraphPtr* subgraph : SubgraphsOf(op)) {
        text += GraphPrinter(**subgraph, indent_ + "    ").Text();
      }
    }
    return text + indent_ + "outputs " + Values(graph_.outputs) + "\n";
  }

 private:
  std::string Values(const std::vector<ValueId>& ids) {
    std::vector<std::string> texts;
    for (const ValueId id : ids) texts.push_back(Mention(id));
    return fmt::format("{}", fmt::join(texts, ", "));
  }

  std::string Mention(ValueId id) {
    const ValueInfo& value = graph_.values[id];
    if (value.is_stored() && value.constant->is_literal()) {
      const Tensor scalar = value.constant->Load();
      return IsFloat(scalar.dtype())
                 ? fmt::format("{}({})", value.type.ToString(), scalar.ToDoubles()[0])
                 : fmt::format("{}({})", value.type.ToString(), scalar.ToInts()[0]);
    }
    if (numbers_[id] >= 0) return fmt::format("%{}", numbers_[id]);
    numbers_[id] = next_++;
    std::string text = fmt::format("%{}:{}{}", numbers_[id], value.is_stored() ? "const " : "",
                                   value.type.ToString());
    for (int axis = 0; axis < value.extents.size(); ++axis) {
      if (value.extents[axis] >= 0)
        text += fmt::format("{{{}<{}}}", axis, Mention(value.extents[axis]));
    }
    return text;
  }

  const Graph& graph_;
  std::string indent_;
  std::vector<int> numbers_;
  int next_ = 0;
};

}  // namespace

std::string_view FaultName(Fault fault) {
  constexpr std::string_view kNames[] = {"BRANCH", "INDEX", "SHAPE", "BOUND", "DOMAIN"};
  return kNames[static_cast<int>(fault)];
}

std::string Describe(const Window& w) {
  return fmt::format("size={} stride={} dilation={} pad={}{}", List(w.size), List(w.stride),
                     List(w.dilation), List(w.pad_before), List(w.pad_after));
}

std::string Describe(const Op& op) {
  using fmt::format;
  using Text = std::string;
  const Overloaded describe{
      [](const op::Map& o) { return Text(InfoOf(o.fn).name); },
      [](const op::Cast& o) { return format("cast {}", DTypeName(o.to)); },
      [](const op::Reshape& o) { return "reshape " + List(o.shape); },
      [](const op::Transpose& o) { return "transpose " + List(o.order); },
      [](const op::Slice& o) {
        return format("slice start={} step={} size={}", List(o.start), List(o.step), List(o.shape));
      },
      [](const op::Broadcast& o) { return "broadcast " + List(o.shape); },
      [](const op::Iota& o) { return format("iota {}", o.size); },
      [](const op::Vary& o) { return format("vary axis={}", o.axis); },
      [](const op::Fringe& o) { return format("fringe width={}", o.width); },
      [](const op::Concat& o) { return format("concat axis={}", o.axis); },
      [](const op::Pad& o) { return "pad " + List(o.before) + List(o.after); },
      [](const op::Gather& o) { return format("gather axis={}", o.axis); },
      [](const op::Scatter& o) {
        return format("scatter {} axis={}", CombineName(o.combine), o.axis);
      },
      [](const op::Reduce& o) {
        return format("reduce {} {}", CombineName(o.combine), List(o.axes));
      },
      [](const op::Scan& o) { return format("scan {} axis={}", CombineName(o.combine), o.axis); },
      [](const op::TopK& o) {
        return format("top_k axis={} k={} largest={}", o.axis, o.k, o.largest);
      },
      [](const op::Pool& o) {
        return format("pool {} {}", CombineName(o.combine), Describe(o.window));
      },
      [](const op::Conv& o) { return format("conv {} groups={}", Describe(o.window), o.groups); },
      [](const op::MatMul&) { return Text("matmul"); },
      [](const op::If&) { return Text("if"); },
      [](const op::Loop&) { return Text("loop"); },
      [](const op::Check& o) { return format("check {}", FaultName(o.fault)); },
      [](const op::Call& o) { return "call " + o.function; },
      [](const op::Softmax& o) { return format("softmax axis={}", o.axis); },
      [](const op::Normalize& o) {
        return format("normalize {} center={}", List(o.axes), o.center);
      },
      [](const op::Quantize& o) { return format("quantize {}", DTypeName(o.format.dtype)); },
      [](const op::Dequantize&) { return Text("dequantize"); },
      [](const op::QConv& o) {
        return format("qconv {} groups={} accumulator={}{}", Describe(o.window), o.groups,
                      DTypeName(o.accumulator), o.raw ? " raw" : "");
      },
      [](const op::QAdd& o) {
        return format("{} left_shift={}", o.subtract ? "qsub" : "qadd", o.left_shift);
      },
      [](const op::Routine& o) { return format("{} {}", RoutineName(o.kind), List(o.settings)); },
      [](const op::QMul&) { return Text("qmul"); },
      [](const op::QAveragePool& o) { return "qaverage_pool " + Describe(o.window); },
  };
  return std::visit(describe, op);
}

std::string Print(const Graph& graph) { return GraphPrinter(graph, "").Text(); }

}  // namespace ingot
