#include "passes/import/sensor/timeline.h"

#include <algorithm>

#include "passes/ir/routines.h"

namespace ingot::sensor {
namespace {

using Followed = std::variant<Timeline, std::string_view>;

constexpr std::string_view kMixesPositions = "it combines all positions";
constexpr std::string_view kPaddedAtEnd = "it is padded at the window's end";

Window* EditableWindow(Op& op) {
  return std::visit(
      [](auto& o) -> Window* {
        if constexpr (requires { o.window; }) return &o.window;
        return nullptr;
      },
      op);
}

class TimelineRules {
 public:
  TimelineRules(const Graph& graph, const Node& node, const Timelines& timelines)
      : graph_(graph), node_(node), timelines_(timelines) {
    while (!timelines[node.operands[first_]]) ++first_;
    in_ = timelines[node.operands[first_]].value();
    in_.stride = in_.reach = 1;
  }

  Followed Follow() const {
    Op op = node_.op;
    if (const Window* window = EditableWindow(op)) return Windowed(*window);
    const int rank = graph_.type(node_.operands[first_]).rank();
    const auto unless_on = [&](const std::vector<int>& axes) {
      return std::ranges::count(axes, in_.axis) > 0 ? Followed(kMixesPositions) : Alone(in_);
    };
    const Overloaded rules{
        [&](const op::Transpose& o) {
          return Alone(On(std::ranges::find(o.order, in_.axis) - o.order.begin()));
        },
        [&](const op::Reshape&) { return Reshaped(); },
        [&](const op::Slice& o) {
          return o.step[in_.axis] > 0 ? Sliding(1, o.step[in_.axis], -o.start[in_.axis])
                                      : Followed("it reverses time");
        },
        [&](const op::Pad& o) { return Sliding(1, 1, o.before[in_.axis]); },
        [&](const op::Concat& o) {
          return o.axis == in_.axis ? Followed("it joins along time") : Pointwise();
        },
        [&](const op::Gather& o) {
          // Sliding indices look up a table, or fixed ones choose along another axis.
          if (first_ == 1) return Alone(On(o.axis + in_.axis));
          const int added = graph_.type(node_.operands[1]).rank() - 1;
          return o.axis == in_.axis ? Followed("it picks positions")
                                    : Alone(On(in_.axis + (o.axis < in_.axis ? added : 0)));
        },
        [&](const op::MatMul&) {
          return first_ == 0 && graph_.type(node_.operands[1]).rank() == 2
                     ? unless_on({rank - 1})
                     : Followed(kMixesPositions);
        },
        [&](const op::Reduce& o) { return unless_on(o.axes); },
        [&](const op::Normalize& o) { return unless_on(o.axes); },
        [&](const op::Softmax& o) { return unless_on({o.axis}); },
        [&](const op::Scan& o) { return unless_on({o.axis}); },
        [&](const op::TopK& o) { return unless_on({o.axis}); },
        [&](const op::Routine& o) {
          return first_ == 0 && IsByRows(o.kind) ? unless_on({rank - 1})
                                                 : Followed(kMixesPositions);
        },
        [&](const auto&) {
          const bool pointwise =
              IsElementwise(op) || IsAnyOf<op::QAdd, op::QMul, op::Quantize, op::Dequantize>(op);
          return pointwise ? Pointwise()
                           : Followed(IsControl(op) ? "it is a loop, a branch or a call"
                                                    : kMixesPositions);
        },
    };
    return std::visit(rules, node_.op);
  }

 private:
  const Shape& source() const { return graph_.shape(node_.operands[first_]); }
  const Shape& result() const { return graph_.shape(node_.results[0]); }

  Timeline On(int64_t axis) const {
    Timeline moved = in_;
    moved.axis = static_cast<int>(axis);
    return moved;
  }

  // For an operation whose other operands must be constants.
  Followed Alone(const Timeline& timeline) const {
    for (size_t i = 0; i < node_.operands.size(); ++i) {
      if (i != first_ && !graph_.values[node_.operands[i]].constant)
        return "another operand changes from run to run";
    }
    return timeline;
  }

  Followed Pointwise() const {
    Timeline out = On(in_.axis + std::ssize(result()) - std::ssize(source()));
    for (const ValueId id : node_.operands) {
      const int64_t axis = out.axis + graph_.type(id).rank() - std::ssize(result());
      const std::optional<Timeline>& line = timelines_[id];
      if (line ? line->axis != axis || line->step != out.step ||
                     graph_.shape(id)[axis] != result()[out.axis]
               : !graph_.values[id].constant || (axis >= 0 && graph_.shape(id)[axis] != 1)) {
        return "its operands do not slide together";
      }
      if (line) out.steady = std::min(out.steady, line->steady);
    }
    return out;
  }

  Followed Reshaped() const {
    const int64_t before = Product(std::span(source()).first(in_.axis));
    for (size_t axis = 0; axis < result().size(); ++axis) {
      if (result()[axis] == source()[in_.axis] &&
          Product(std::span(result()).first(axis)) == before)
        return On(static_cast<int64_t>(axis));
    }
    return "it merges time with another axis";
  }

  Followed Windowed(const Window& window) const {
    const int spatial = in_.axis - 1;
    if (first_ != 0 || spatial == window.rank()) return kMixesPositions;
    if (spatial < 0) return Alone(in_);
    return Sliding(window.Span(spatial), window.stride[spatial], window.pad_before[spatial]);
  }

  // Position i of the result reads `span` positions from i * stride - padding.
  Followed Sliding(int64_t span, int64_t stride, int64_t padding) const {
    const int64_t count = result()[in_.axis];
    Timeline out = in_;
    out.reach = source()[in_.axis] + padding - (count - 1) * stride;
    if (out.reach < span) return kPaddedAtEnd;
    if (out.reach > in_.steady) return "it reaches padding at the window's start";
    if (count > 1 && in_.step % stride != 0) return "its stride does not divide the stream's step";
    out.stride = stride;
    if (count > 1) out.step = in_.step / stride;
    out.steady = std::min(count, (in_.steady - out.reach) / stride + 1);
    return Alone(out);
  }

  const Graph& graph_;
  const Node& node_;
  const Timelines& timelines_;
  size_t first_ = 0;  // The first operand that slides.
  Timeline in_{};
};

}  // namespace

std::variant<Timeline, std::string_view> FollowTimeline(const Graph& graph, const Node& node,
                                                        const Timelines& timelines) {
  return TimelineRules(graph, node, timelines).Follow();
}

Op ForLastPositions(Op op, const Timeline& timeline, int64_t count) {
  const int axis = timeline.axis;
  if (Window* window = EditableWindow(op); window != nullptr && axis > 0)
    window->pad_before[axis - 1] = window->pad_after[axis - 1] = 0;
  if (auto* reshape = std::get_if<op::Reshape>(&op)) reshape->shape[axis] = count;
  if (auto* pad = std::get_if<op::Pad>(&op)) pad->before[axis] = 0;
  if (auto* slice = std::get_if<op::Slice>(&op)) {
    slice->start[axis] = 0;
    slice->shape[axis] = count;
  }
  return op;
}

}  // namespace ingot::sensor
