// Reduce, Softmax and Normalize on floats, and sums of bytes.
//
// The input is walked in the order of its memory, as [outer][depth][width], and `depth` is reduced.
// With a width of one, vectors run along the depth ("rows"); otherwise across it ("columns"). A
// group norm on channels-last data is the second kind, and also pools neighbouring columns.

#include <algorithm>
#include <numeric>

#include "codegen/kernels/vector/epilogue.h"
#include "codegen/loops/scalar_c.h"
#include "passes/ir/build.h"

namespace ingot::simd {
namespace {

struct Reduction {
  const Node* node = nullptr;
  Layout input;
  DType stored = DType::kF32;  // Bytes are summed as int32.
  int64_t outer = 1, depth = 1, width = 1;
  int64_t group = 1;   // Neighbouring columns that are reduced together.
  int64_t period = 1;  // Less than the width if several steps of the depth share a line of vectors.
  Axis outer_axis, depth_axis;
  Reach present_outer, present_depth, present_width;
  bool follows_sizes = false;
};

std::vector<int> ReducedAxes(const Node& node) {
  if (const auto* softmax = node.as<op::Softmax>()) return {softmax->axis};
  if (const auto* normalize = node.as<op::Normalize>()) return normalize->axes;
  return node.as<op::Reduce>()->axes;
}

// The 8-bit tensor that `node` widens and sums, as a quantised mean does, if no sum can overflow.
std::optional<ValueId> BytesSummedBy(const Graph& group, const Node& node) {
  const auto* reduce = node.as<op::Reduce>();
  const Node* cast = group.producer(node.operands[0]);
  if (!reduce || reduce->combine != Combine::kSum || !cast || cast->op != Op(op::Cast{DType::kI32}))
    return {};
  const TensorType& type = group.type(cast->operands[0]);
  const int64_t terms = type.elements() / group.type(node.results[0]).elements();
  return SizeOf(type.dtype) == 1 && terms < 1 << 23 ? std::optional(cast->operands[0])
                                                    : std::nullopt;
}

// Reads the sizes from `results`, which maps each position to its result. False if reduced and
// kept digits alternate more often than a kernel can follow.
bool ReadSizes(const Axis& results, Reduction& reduction) {
  std::vector<Digit> digits = results.digits();
  const auto reduced = [&] {
    return std::count_if(digits.begin(), digits.end(), [](Digit d) { return d.stride == 0; });
  };
  if (reduced() == 2 && digits.back().stride == 0 && reduction.node->as<op::Normalize>()) {
    reduction.width = reduction.group = digits.back().size;
    digits.pop_back();
  }
  if (reduced() != 1) return false;
  for (; digits.back().stride != 0; digits.pop_back()) reduction.width *= digits.back().size;
  reduction.depth = digits.back().size;
  reduction.period = reduction.width;
  reduction.outer = results.size() / (reduction.depth * reduction.width);
  return true;
}

// Splits the input and the epilogue by the sizes. False if vectors cannot be loaded.
bool SplitAxes(Reduction& r, Epilogue& epilogue) {
  const auto axes = r.input.axis.Split({r.outer, r.depth, r.width});
  if (!axes || !(*axes)[1].is_linear() || !(*axes)[r.width > 1 ? 2 : 1].is_contiguous())
    return false;
  r.outer_axis = (*axes)[0];
  r.depth_axis = (*axes)[1];
  if (r.node->as<op::Reduce>()) return epilogue.SetAxes({r.outer, r.width});
  return epilogue.SetAxes(r.width > 1 ? Shape{r.outer, r.depth, r.width} : Shape{r.outer, r.depth});
}

// Widens a narrow Normalize to whole vectors, where that costs nothing.
void FillVectors(Reduction& reduction, Epilogue& epilogue, const Simd& simd) {
  const int64_t factor = simd.lanes() / std::gcd<int64_t>(reduction.width, simd.lanes());
  if (reduction.width == 1 || reduction.width > 4 * simd.lanes() || reduction.depth % factor != 0)
    return;
  Reduction wide = reduction;
  Epilogue widened = epilogue;
  wide.depth /= factor;
  wide.width *= factor;
  if (!SplitAxes(wide, widened) || widened.cost() > epilogue.cost()) return;
  reduction = wide;
  epilogue = widened;
}

// Positions are in the order of the operand, or else of the memory behind it.
void FindPresent(const Graph& group, Reduction& r) {
  const bool is_reduce = r.node->as<op::Reduce>() != nullptr;
  const ValueId operand = r.node->operands[0];
  const Layout behind = LayoutOf(group, operand).value_or(Layout());
  const bool in_order = is_reduce || behind.axis.is_contiguous() || behind.axis == r.input.axis;
  const ValueId walked = in_order ? operand : r.input.source;
  if (!in_order &&
      (!r.input.axis.is_contiguous() || r.input.axis.size() != group.type(walked).elements()))
    return;
  r.present_outer = {group, walked, r.outer, r.depth * r.width};
  r.present_width = {group, walked, r.width, 1};
  if (is_reduce || r.width > 1 || !in_order) return;
  r.present_depth = {group, walked, r.depth, 1};
  r.follows_sizes = r.present_depth.is_exact && !r.present_depth.count.empty();
}

class ReductionKernel : public Kernel {
 public:
  ReductionKernel(Reduction reduction, std::optional<Layout> epsilon, Epilogue epilogue,
                  const Simd& simd)
      : r_(std::move(reduction)),
        epsilon_(std::move(epsilon)),
        epilogue_(std::move(epilogue)),
        simd_(simd) {}

  bool FollowsSizes() const override { return r_.follows_sizes; }

  void Plan(const KernelSpec&, Arguments& arguments) override {
    input_ = arguments.Of(r_.input.source);
    if (epsilon_) epsilon_argument_ = arguments.Of(epsilon_->source);
    epilogue_.Plan(arguments);
  }

  KernelCode Emit() const override {
    CWriter c;
    Scratch scratch(simd_);
    c.Line("const $type* const in = (const $type*)$input + $start;", "type"_a = CType(r_.stored),
           "input"_a = input_, "start"_a = r_.input.start);
    if (epsilon_)
      c.Line("const float epsilon = ((const float*)$argument)[$start];",
             "argument"_a = epsilon_argument_, "start"_a = epsilon_->start);
    epilogue_.Declare(c);
    const bool by_rows = r_.width == 1;
    const auto* normalize = r_.node->as<op::Normalize>();
    if (r_.node->as<op::Softmax>()) {
      scratch.Declare(c, "float", "kept", r_.depth * (by_rows ? 4 : simd_.bytes()));
    } else if (normalize && !by_rows) {
      scratch.Declare(c, "float", "mean", r_.width * 4);
      scratch.Declare(c, "float", "factor", r_.width * 4);
    }
    if (!r_.present_outer.count.empty()) c.Raw(ShareRows(r_.outer, r_.present_outer.count));
    if (r_.follows_sizes) c.Line("if ($0 <= 0) return;", Depth());
    Loop(c, "r", "begin", "end", 1, [&] {
      SkipGap(c, r_.present_outer, "r");
      c.Line("const $type* const x = $row;", "type"_a = CType(r_.stored),
             "row"_a = Sum({"in", r_.outer_axis.Offset("r")}));
      if (const auto* reduce = r_.node->as<op::Reduce>()) {
        by_rows ? ReduceRow(c, reduce->combine) : ReduceColumns(c, reduce->combine);
      } else if (normalize) {
        by_rows ? NormalizeRow(c, normalize->center) : NormalizeColumns(c, normalize->center);
      } else {
        by_rows ? SoftmaxRow(c) : SoftmaxColumns(c);
      }
    });
    KernelCode code{.body = c.text(), .rows = r_.outer, .scratch_bytes = scratch.bytes()};
    epilogue_.AllowInPlace(code);
    return code;
  }

 private:
  // Stores `value`, in which $0 stands for the input's vector at `address`.
  void Finish(CWriter& c, std::string_view value, std::string_view address,
              const Epilogue::Place& place, int64_t count) const {
    epilogue_.Seek(c, place);
    epilogue_.Emit(c, Substitute(value, simd_.Load(address, count)), place,
                   Epilogue::Place(place.size(), "0"), count);
  }
  std::string Depth() const {
    return r_.follows_sizes ? r_.present_depth.count : std::to_string(r_.depth);
  }
  // Covers what exists of a row, or of a line of columns.
  void ForEachPresent(CWriter& c, const std::function<void(int64_t lanes)>& body) const {
    const bool by_rows = r_.width == 1;
    ForEachVector(c, simd_, "k", by_rows ? r_.depth : r_.width, [&](int64_t lanes) {
      IfBelow(c, "k", (by_rows ? r_.present_depth : r_.present_width).count, [&] { body(lanes); });
    });
  }
  std::string Column() const { return Substitute("x + i * $0 + k", r_.depth_axis.stride()); }
  static std::string Identity(Combine combine) {
    return "ingot_vf_splat(" + CLiteral(IdentityOf(combine, DType::kF32)) + ")";
  }

  // Declares `s`, and reduces into it `count` vectors of `lanes`, `stride` elements apart.
  void ReduceVectors(CWriter& c, Combine combine, std::string_view first, int64_t count,
                     int64_t stride, int64_t lanes) const {
    const bool is_long = IsLongFloatSum(combine, r_.stored, count / 4);
    const auto load = [&](int64_t ahead) {
      return simd_.Load(Substitute("$first + (i + $ahead) * $stride", "first"_a = first,
                                   "ahead"_a = ahead, "stride"_a = stride),
                        lanes, r_.stored);
    };
    const auto combined = [&](const std::string& a, const std::string& b) {
      return "(" + simd_.Combined(combine, a, b) + ")";
    };
    const auto add = [&](const std::string& next) {
      c.Raw(is_long ? simd_.AddCompensated("s", next, "excess")
                    : "s = " + combined("s", next) + ";");
    };
    c.Line("$type s = $identity;", "type"_a = simd_.Type(r_.stored),
           "identity"_a = r_.stored == DType::kF32 ? Identity(combine) : simd_.Zero(r_.stored));
    if (is_long) c.Line("ingot_vf excess = ingot_vf_zero();");
    // Four at a time hide the latency of each step, and a long sum adds sixteen before it corrects.
    const int64_t batch = is_long ? 16 : 4;
    const std::function<std::string(int64_t, int64_t)> tree = [&](int64_t at, int64_t size) {
      return size == 1 ? load(at) : combined(tree(at, size / 2), tree(at + size / 2, size / 2));
    };
    const std::string whole = std::to_string(count / batch * batch);
    if (count >= batch) Loop(c, "i", "0", whole, batch, [&] { add(tree(0, batch)); });
    if (count % batch != 0) Loop(c, "i", whole, std::to_string(count), 1, [&] { add(load(0)); });
  }

  void ReduceRow(CWriter& c, Combine combine) const {
    const int64_t rest = r_.depth % simd_.lanes();
    ReduceVectors(c, combine, "x", r_.depth / simd_.lanes(), simd_.lanes(), simd_.lanes());
    if (rest > 0) {
      c.Line("s = $0;", simd_.Combined(combine, "s",
                                       Substitute("ingot_vf_load_or(x + $whole, $rest, $identity)",
                                                  "whole"_a = r_.depth - rest, "rest"_a = rest,
                                                  "identity"_a = Identity(combine))));
    }
    for (int lanes = simd_.lanes(); lanes > 1; lanes /= 2) {
      c.Line("s = $0;", simd_.Combined(combine, "ingot_vf_evens(s, s)", "ingot_vf_odds(s, s)"));
    }
    Finish(c, "s", "x", {"r", "0"}, 1);
  }

  void ReduceColumns(CWriter& c, Combine combine) const {
    ForEachPresent(c, [&](int64_t count) {
      ReduceVectors(c, combine, "x + k", r_.depth, r_.depth_axis.stride(), count);
      Finish(c, "s", "x", {"r", "k"}, count);
    });
  }

  void NormalizeRow(CWriter& c, bool center) const {
    c.Line(center ? "const ingot_vf mean = ingot_row_moment(x, $0, ingot_vf_zero(), 0);"
                  : "const ingot_vf mean = ingot_vf_zero();",
           Depth());
    c.Line("const ingot_vf variance = ingot_row_moment(x, $0, mean, 1);", Depth());
    c.Line("const ingot_vf factor = ingot_vf_inverse_root(variance + epsilon);");
    ForEachPresent(
        c, [&](int64_t count) { Finish(c, "($0 - mean) * factor", "x + k", {"r", "k"}, count); });
  }

  void NormalizeColumns(CWriter& c, bool center) const {
    c.Line("ingot_column_moments(mean, factor, x, $rows, $stride, $width);", "rows"_a = r_.depth,
           "stride"_a = r_.depth_axis.stride(), "width"_a = r_.width);
    c.Line("ingot_group_moments(mean, factor, $rows, $width, $period, $group, epsilon, $center);",
           "rows"_a = r_.depth, "width"_a = r_.width, "period"_a = r_.period, "group"_a = r_.group,
           "center"_a = center ? 1 : 0);
    Loop(c, "i", r_.depth, [&] {
      ForEachPresent(c, [&](int64_t count) {
        Finish(c, "($0 - ingot_vf_load(mean + k)) * ingot_vf_load(factor + k)", Column(),
               {"r", "i", "k"}, count);
      });
    });
  }

  void SoftmaxRow(CWriter& c) const {
    c.Line("const ingot_vf factor = ingot_row_exponentials(kept, x, $0);", Depth());
    ForEachPresent(c, [&](int64_t count) {
      Finish(c, "ingot_vf_load(kept + k) * factor", "x", {"r", "k"}, count);
    });
  }

  void SoftmaxColumns(CWriter& c) const {
    ForEachPresent(c, [&](int64_t count) {
      const std::string next = simd_.Load(Column(), count);
      c.Line("ingot_vf top = $0, sum = ingot_vf_zero();", Identity(Combine::kMax));
      const bool is_long = IsLongFloatSum(Combine::kSum, DType::kF32, r_.depth / 8);
      if (is_long) c.Line("ingot_vf excess = sum;");
      Loop(c, "i", r_.depth, [&] { c.Line("top = ingot_vf_max($0, top);", next); });
      Loop(c, "i", r_.depth, [&] {
        c.Line("const ingot_vf e = ingot_vf_exp_bounded($0 - top);", next);
        c.Line("ingot_vf_store(kept + i * INGOT_LANES, e);");
        c.Raw(is_long ? simd_.AddCompensated("sum", "e", "excess") : "sum += e;");
      });
      c.Line("const ingot_vf factor = 1.0f / sum;");
      Loop(c, "i", r_.depth, [&] {
        Finish(c, "ingot_vf_load(kept + i * INGOT_LANES) * factor", "x", {"r", "i", "k"}, count);
      });
    });
  }

  Reduction r_;
  std::optional<Layout> epsilon_;
  Epilogue epilogue_;
  Simd simd_;
  std::string input_, epsilon_argument_;
};

}  // namespace

std::unique_ptr<Kernel> MatchReduction(const Graph& group, const Simd& simd) {
  const Node* node = AnchorOf(group);
  if (!node || !IsAnyOf<op::Reduce, op::Softmax, op::Normalize>(node->op)) return nullptr;
  const ValueId operand = BytesSummedBy(group, *node).value_or(node->operands[0]);
  const DType stored = group.type(operand).dtype;
  if (operand == node->operands[0] && stored != DType::kF32) return nullptr;
  const auto input = LayoutOf(group, operand);
  const auto epsilon =
      node->as<op::Normalize>() ? LayoutOf(group, node->operands[1]) : std::nullopt;
  auto epilogue = Epilogue::Of(group, simd, node);
  if (!input || !epilogue || (node->as<op::Normalize>() && !epsilon)) return nullptr;

  const Shape& shape = group.shape(node->operands[0]);
  Shape kept = shape;
  for (const int axis : ReducedAxes(*node)) kept[axis] = 1;
  Axis results = ThroughBroadcast(kept, shape, {.axis = Axis({{Product(kept), 1}})})->axis;
  Reduction reduction{.node = node, .input = *input, .stored = stored};
  if (!node->as<op::Reduce>() &&
      !epilogue->Reorder(input->axis, {&reduction.input.axis, &results})) {
    return nullptr;
  }
  if (!ReadSizes(results, reduction) || !SplitAxes(reduction, *epilogue)) return nullptr;
  if (stored != DType::kF32 && reduction.width == 1) return nullptr;
  if (node->as<op::Normalize>()) FillVectors(reduction, *epilogue, simd);
  FindPresent(group, reduction);
  return std::make_unique<ReductionKernel>(std::move(reduction), epsilon, std::move(*epilogue),
                                           simd);
}

}  // namespace ingot::simd
