#include "passes/ir/extents.h"

#include <algorithm>

#include "passes/ir/checks.h"
#include "passes/ir/varying.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

[[noreturn]] void RefuseVarying(std::string_view what, Value x) {
  throw Error({.code = code::kDynamicShape,
               .message = fmt::format("{} is not supported where sizes vary, as in {}", what,
                                      DescribeSizes(x)),
               .hint = "give that axis one size with --input-shape, or several with --shape"});
}

bool IsBroadcasting(const Op& op) { return IsAnyOf<op::Map, op::QAdd, op::QMul>(op); }

// One call operator per operation. `sizes_` starts as the result's bounds.
class ExtentRules {
 public:
  ExtentRules(const std::vector<Value>& in, const Shape& shape)
      : in_(in), x_(in[0]), shape_(shape), sizes_(shape.begin(), shape.end()) {}

  std::vector<ValueId> Extents() const {
    std::vector<ValueId> extents(shape_.size(), -1);
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      if (sizes_[axis] == shape_[axis]) continue;
      // An axis of one is dropped and broadcast freely, so it cannot vary.
      if (shape_[axis] == 1) CheckEqual(sizes_[axis], 1, x_.builder());
      if (shape_[axis] > 1) extents[axis] = sizes_[axis].value(x_.builder()).id();
    }
    if (std::ranges::max(extents.empty() ? std::vector{-1} : extents) < 0) extents.clear();
    return extents;
  }

  void operator()(const op::Vary& vary) {
    Inherit(x_);
    sizes_[vary.axis] = Size::Of(in_[1]);
  }

  // Axes are merged and split in groups. Only the first of a group can vary, before and after.
  void operator()(const op::Reshape&) {
    for (int from = 0, to = 0; from < x_.rank() && to < shape_.size();) {
      if (x_.dim(from) == 1 || shape_[to] == 1) {
        ++(x_.dim(from) == 1 ? from : to);
        continue;
      }
      const int first = from++, result = to++;
      int64_t inner = 1, new_inner = 1;
      while (x_.dim(first) * inner != shape_[result] * new_inner) {
        if (x_.dim(first) * inner > shape_[result] * new_inner) {
          new_inner *= shape_[to++];
        } else if (x_.varies(from)) {
          RefuseVarying("merging an axis into the one before it", x_);
        } else {
          inner *= x_.dim(from++);
        }
      }
      const Size elements = SizeAlong(x_, first) * inner;
      sizes_[result] = elements.FloorOver(new_inner);
      CheckEqual(sizes_[result] * new_inner, elements, x_.builder());
    }
  }

  void operator()(const op::Transpose& transpose) {
    for (int axis = 0; axis < x_.rank(); ++axis)
      sizes_[axis] = SizeAlong(x_, transpose.order[axis]);
  }

  void operator()(const op::Slice& slice) {
    for (int axis = 0; axis < x_.rank(); ++axis) {
      if (x_.varies(axis) && (shape_[axis] != x_.dim(axis) || slice.step[axis] != 1))
        RefuseVarying("a fixed slice", x_);
    }
    Inherit(x_);
  }

  void operator()(const op::Concat& concat) {
    for (size_t i = in_.size(); i-- > 0;) {
      if (i + 1 < in_.size() && in_[i].varies(concat.axis)) RefuseVarying("a fixed join", in_[i]);
      Inherit(in_[i]);
    }
    Grow(in_.back(), concat.axis);
  }

  void operator()(const op::Pad&) {
    for (int axis = 0; axis < x_.rank(); ++axis) Grow(x_, axis);
  }

  void operator()(const op::Gather& gather) {
    sizes_ = SizesOfAxes(x_);
    const Sizes indices = SizesOfAxes(in_[1]);
    sizes_.insert(sizes_.erase(sizes_.begin() + gather.axis), indices.begin(), indices.end());
  }

  void operator()(const op::Reduce& reduce) {
    Inherit(x_);
    for (const int axis : reduce.axes) sizes_[axis] = 1;
  }

  void operator()(const op::TopK& top) {
    Inherit(x_);
    CheckAtMost(top.k, SizeAlong(x_, top.axis), Fault::kShape, x_.builder());
    sizes_[top.axis] = top.k;
  }

  void operator()(const op::MatMul&) {
    Inherit(in_[1]);
    Inherit(x_);
    sizes_.end()[-2] = SizeAlong(x_, -2);
    sizes_.back() = SizeAlong(in_[1], -1);
  }

  template <typename Kind>
  void operator()(const Kind& kind) {
    if constexpr (requires { kind.window; }) {
      Slide(kind.window);
    } else if (IsBroadcasting(kind)) {
      for (size_t i = in_.size(); i-- > 0;) Inherit(in_[i]);
    } else if (x_.rank() == shape_.size() || std::is_same_v<Kind, op::Broadcast>) {
      Inherit(x_);
      for (int back = -x_.rank(); back < 0; ++back) {
        if (x_.varies(back) && x_.dim(back) != shape_.end()[back])
          RefuseVarying("this operation", x_);
      }
    } else {
      RefuseVarying("this operation", x_);
    }
  }

 private:
  // Takes the sizes that vary, with the axes lined up from the back.
  void Inherit(Value from) {
    for (int back = -from.rank(); back < 0; ++back) {
      if (from.varies(back)) sizes_.end()[back] = SizeAlong(from, back);
    }
  }
  // The axis falls as far short of its bound as it does in `from`.
  void Grow(Value from, int axis) {
    sizes_[axis] = SizeAlong(from, axis) + (shape_[axis] - from.dim(axis));
  }

  void Slide(const Window& window) {
    if (in_.size() > 1 && (in_[1].varies() || x_.varies(-1)))
      RefuseVarying("a convolution's weights or channels", in_[1].varies() ? in_[1] : x_);
    Inherit(x_);
    for (int i = 0; i < window.rank(); ++i) {
      if (!x_.varies(i + 1)) continue;
      if (window.same != Window::Same::kNo) RefuseVarying("this strided padding", x_);
      const Size room =
          SizeAlong(x_, i + 1) + (window.pad_before[i] + window.pad_after[i] - window.Span(i));
      CheckAtMost(0, room, Fault::kShape, x_.builder());
      sizes_[i + 1] = room.FloorOver(window.stride[i]) + 1;
    }
  }

  const std::vector<Value>& in_;
  Value x_;
  const Shape& shape_;
  Sizes sizes_;
};

}  // namespace

std::vector<Value> WithAgreedSizes(const Op& op, std::vector<Value> in) {
  if (IsBroadcasting(op)) AgreeBroadcast(in, Fixed::kMayStandIn);
  if (IsAnyOf<op::MatMul>(op) && in[0].rank() >= 2 && in[1].rank() >= 2) {
    AgreeBroadcast(in, Fixed::kMayStandIn, /*skipped=*/2);
    Agree({{&in[0], -1}, {&in[1], -2}}, Fixed::kTakesTheSize);
  }
  if (const auto* scatter = std::get_if<op::Scatter>(&op)) {
    for (int axis = 0; axis < std::min(in[0].rank(), in[2].rank()); ++axis) {
      const TiedAxis partner = axis == scatter->axis ? TiedAxis{&in[1], 0} : TiedAxis{&in[0], axis};
      Agree({partner, {&in[2], axis}}, Fixed::kTakesTheSize);
    }
  }
  if (const auto* concat = std::get_if<op::Concat>(&op)) {
    for (int axis = 0; axis < in[0].rank(); ++axis) {
      std::vector<TiedAxis> tied;
      for (Value& part : in) tied.push_back({&part, axis});
      if (axis != concat->axis) Agree(tied, Fixed::kMayStandIn);
    }
  }
  return in;
}

std::vector<ValueId> InferExtents(const Op& op, const std::vector<Value>& operands,
                                  const std::vector<TensorType>& results) {
  for (const Value x : operands) {
    if (IsAnyOf<op::Call>(op) && x.varies()) RefuseVarying("a custom operator", x);
  }
  if (IsControl(op)) return {};  // Its subgraphs take and give whole tensors.
  ExtentRules rules(operands, results[0].shape);
  std::visit(rules, op);
  return rules.Extents();
}

bool NeedsExactSizes(const Graph& graph, const Node& node) {
  const auto varies = [&](int axis) { return graph.values[node.operands[0]].extent(axis) >= 0; };
  const Overloaded rules{
      [&](const op::Reduce& o) { return std::ranges::any_of(o.axes, varies); },
      [&](const op::Normalize& o) { return std::ranges::any_of(o.axes, varies); },
      [&](const op::Softmax& o) { return varies(o.axis); },
      [&](const op::TopK& o) { return varies(o.axis); },
      [&](const op::MatMul&) { return varies(graph.type(node.operands[0]).rank() - 1); },
      [&](const op::Scatter&) { return !graph.values[node.operands[1]].extents.empty(); },
      [&](const op::Fringe&) { return true; },
      [&](const op::Pad& o) {
        bool pads = false;
        for (int axis = 0; axis < o.after.size(); ++axis) pads |= o.after[axis] > 0 && varies(axis);
        return pads;
      },
      // Its count of elements is less at a border.
      [&](const op::QAveragePool& o) {
        return o.window.IsPadded() && !graph.values[node.operands[0]].extents.empty();
      },
      [](const auto&) { return false; },
  };
  return std::visit(rules, node.op);
}

const Window* WindowIn(const Op& op) {
  return std::visit(
      [](const auto& kind) -> const Window* {
        if constexpr (requires { kind.window; }) return &kind.window;
        return nullptr;
      },
      op);
}

std::optional<Tensor> PaddingOf(const Op& op, DType type) {
  if (const auto* pool = std::get_if<op::Pool>(&op)) return IdentityOf(pool->combine, type);
  const auto* conv = std::get_if<op::QConv>(&op);
  if (!WindowIn(op)) return {};
  return Tensor::FromInts({type, {}}, {conv ? conv->values.input_zero : 0});
}

}  // namespace ingot
