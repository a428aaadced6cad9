#include "codegen/loops/general.h"

#include <algorithm>

#include "codegen/loops/c_writer.h"
#include "codegen/loops/elements.h"
#include "codegen/loops/scalar_c.h"
#include "codegen/loops/shortcuts.h"
#include "codegen/loops/sizes.h"
#include "codegen/loops/word_moves.h"
#include "passes/ir/build.h"

namespace ingot {
namespace {

// Sizes as the first that is not 1, and the rest together.
Shape RowsAndRest(std::span<const int64_t> sizes) {
  const auto first = std::find_if(sizes.begin(), sizes.end(), [](int64_t n) { return n != 1; });
  return first == sizes.end() ? Shape{} : Shape{*first, Product(sizes) / *first};
}

// Writes the loops that fill a group's output.
class OutputWriter {
 public:
  OutputWriter(const Graph& group, const Settings& facts, LoopNest& nest, KernelCode& code)
      : group_(group),
        root_(group.nodes.back()),
        type_(group.type(group.outputs[0])),
        nest_(nest),
        elements_(group, facts, nest),
        code_(code) {
    code_.inputs.assign(group.inputs.size(), {});
    nest_.Declare(
        Substitute("$0* out = ($0*)arg[$1];", PointeeType(type_.dtype), group.inputs.size()));
  }

  void operator()(const op::Concat& concat) {
    const int64_t line = Product(std::span(type_.shape).subspan(concat.axis));
    AllowOverwriting();
    code_.rows = RowsOver(concat.axis, [&](const Index& outer) {
      int64_t offset = 0;
      for (int i = 0; i < root_.operands.size(); ++i) {
        const ValueId part = root_.operands[i];
        const int64_t run = Product(std::span(group_.shape(part)).subspan(concat.axis));
        ForAxes({&root_, i}, part, concat.axis, type_.rank(), [&](const Index& j) {
          StoreInOrder(outer * line + j + offset, elements_.At(part, {outer * run + j}).text);
        });
        offset += run;
      }
    });
  }

  void operator()(const op::Scatter& scatter) {
    const ValueId data = root_.operands[0], indices = root_.operands[1],
                  updates = root_.operands[2];
    const auto input = std::find(group_.inputs.begin(), group_.inputs.end(), data);
    if (input != group_.inputs.end()) {
      nest_.Statement(
          Substitute("if (out != $0) memmove(out, $0, $1);", elements_.Array(data), type_.bytes()));
    } else {
      ForAxes({&root_, 0}, data, 0, type_.rank(),
              [&](const Index& i) { Store(i, elements_.At(data, {i}).text); });
    }
    const int64_t size = type_.shape[scatter.axis], count = group_.type(indices).elements();
    const int64_t inner = Inner(scatter.axis);
    ForAxes({&root_, 1}, indices, 0, 1, [&](const Index& n) {
      const Scalar index = elements_.At(indices, {n});
      const Scalar wide = nest_.Define("uint64_t", "(uint64_t)" + index.text, index.depth);
      nest_.Guarded(Substitute("if ($0 < $1u)", wide.text, size), [&] {
        const Index place = nest_.AsIndex({"(int32_t)" + wide.text, wide.depth}, size);
        ForLines(scatter.axis, /*rows=*/false, [&](const Index& outer, const Index& j) {
          const Index at = (outer * size + place) * inner + j;
          const Scalar next = elements_.At(updates, {(outer * count + n) * inner + j});
          Store(at, CombineExpression(scatter.combine, type_.dtype, Output(at), next.text));
        });
      });
    });
    if (input != group_.inputs.end() && elements_.TakeReads(data).empty()) {
      code_.inputs[input - group_.inputs.begin()].lead = 0;
    }
  }

  void operator()(const op::Scan& scan) {
    const int64_t size = type_.shape[scan.axis], inner = Inner(scan.axis);
    ForLines(scan.axis, /*rows=*/true, [&](const Index& outer, const Index& j) {
      const Scalar sofar =
          nest_.Variable(CType(type_.dtype), CLiteral(IdentityOf(scan.combine, type_.dtype)));
      ForAxes({&root_, 0}, group_.outputs[0], scan.axis, scan.axis + 1, [&](const Index& k) {
        const Index at = (outer * size + k) * inner + j;
        const Scalar next = elements_.At(root_.operands[0], {at});
        nest_.Statement(
            Substitute("$0 = $1;", sofar.text,
                       CombineExpression(scan.combine, type_.dtype, sofar.text, next.text)));
        Store(at, sofar.text);
      });
    });
  }

  // Keeps the best so far in order in the output, and inserts each element from the worst end.
  void operator()(const op::TopK& top) {
    const ValueId id = root_.operands[0];
    const int64_t size = group_.shape(id)[top.axis], inner = Inner(top.axis);
    const DType dtype = group_.type(id).dtype;
    ForLines(top.axis, /*rows=*/true, [&](const Index& outer, const Index& j) {
      const auto element = [&](const Index& k) {
        return elements_.At(id, {(outer * size + k) * inner + j});
      };
      const auto rank = [&](const Index& k) { return (outer * top.k + k) * inner + j; };
      ForAxes({&root_, 0}, id, top.axis, top.axis + 1, [&](const Index& k) {
        const Scalar x = element(k);
        const std::string position = nest_.Text(k).text;
        const Scalar slot =
            nest_.Variable("int32_t", Substitute("$0 < $1 ? $0 : $1", position, top.k));
        const Index here = nest_.AsIndex(slot, top.k + 1);
        nest_.Guarded(Substitute("for (; $0 > 0; --$0)", slot.text), [&] {
          const Scalar rival = nest_.Define("int32_t", Output(rank(here + -1)), slot.depth);
          const Scalar value = element(nest_.AsIndex(rival, size));
          const Scalar y = nest_.Define(CType(dtype), value.text, rival.depth);
          const std::string_view nan_last = IsFloat(dtype) ? " || ($0 == $0 && $1 != $1)" : "";
          nest_.Statement(Substitute("if (!($0 $2 $1" + std::string(nan_last) + ")) break;", x.text,
                                     y.text, top.largest ? ">" : "<"));
          nest_.Statement(Substitute("if ($0 < $1) $2 = $3;", slot.text, top.k, Output(rank(here)),
                                     rival.text));
        });
        nest_.Statement(
            Substitute("if ($0 < $1) $2 = $3;", slot.text, top.k, Output(rank(here)), position));
      });
    });
  }

  void operator()(const op::Fringe& fringe) {
    const ValueId data = root_.operands[0];
    const std::string fill = elements_.At(root_.operands[1], {}).text;
    nest_.Guarded(Substitute("if (out != $0)", elements_.Array(data)), [&] {
      ForAxes({&root_, -1}, data, 0, type_.rank(),
              [&](const Index& i) { Store(i, elements_.At(data, {i}).text); });
    });
    const std::vector<std::string> sizes = SizeNames(group_, data);
    std::vector<std::string> ends(sizes.size());
    for (int axis = 0; axis < type_.rank(); ++axis) {
      if (sizes[axis].empty()) continue;
      const std::string end =
          Substitute("$size + $width < $bound ? $size + $width : $bound", "size"_a = sizes[axis],
                     "width"_a = fringe.width, "bound"_a = type_.shape[axis]);
      ends[axis] = nest_.Define("int32_t", end, 0).text;
    }
    for (int axis = 0; axis < type_.rank(); ++axis) {
      if (sizes[axis].empty()) continue;
      std::vector<std::string> limits = ends;
      limits[axis] += " - " + sizes[axis];
      const Index past = nest_.AsIndex({sizes[axis]}, type_.shape[axis]) * Inner(axis);
      nest_.ForUpTo({&root_, axis}, type_.shape, limits, /*rows=*/false,
                    [&](const Index& i) { Store(i + past, fill); });
    }
    code_.inputs[0].rows_independent = true;
  }

  template <typename Kind>
  void operator()(const Kind&) {
    AllowOverwriting();
    std::vector<bool> in_step;
    code_.rows = RowsOver(type_.rank(), [&](const Index& at) {
      in_step = StoreInOrder(at, elements_.At(group_.outputs[0], {at}).text);
    });
    for (size_t i = 0; i < group_.inputs.size(); ++i) {
      const TensorType& input = group_.type(group_.inputs[i]);
      InputUse& use = code_.inputs[i];
      use.rows = InputRows::Whole();
      if (input.elements() != type_.elements() || !in_step[i]) continue;
      use.rows = {.count = code_.rows};
      use.rows_independent = use.lead && input.bytes() == type_.bytes();
    }
  }

 private:
  std::span<const int64_t> Outer(int axis) const { return std::span(type_.shape).first(axis); }
  int64_t Inner(int axis) const { return Product(std::span(type_.shape).subspan(axis + 1)); }
  std::string Output(const Index& at) const { return Substitute("out[$0]", nest_.Text(at).text); }
  void Store(const Index& at, const std::string& value) {
    nest_.Statement(Substitute("$0 = $1;", Output(at), value));
  }

  using Body = std::function<void(const Index&)>;

  // Loops over the positions that exist on the axes [first, last) of a value.
  void ForAxes(LoopNest::LoopId id, ValueId value, int first, int last, const Body& body) {
    const Shape shape(group_.shape(value).begin() + first, group_.shape(value).begin() + last);
    if (group_.values[value].extents.empty()) return nest_.For(id, {Product(shape)}, body);
    const std::vector<std::string> sizes = SizeNames(group_, value);
    nest_.ForUpTo(id, shape, {sizes.begin() + first, sizes.begin() + last}, /*rows=*/false, body);
  }

  // The same over the output's first `axes`, as the kernel's rows. Gives how many those are.
  int64_t RowsOver(int axes, const Body& body) {
    if (group_.values[group_.outputs[0]].extents.empty())
      return nest_.ForRows({&group_, 0}, RowsAndRest(Outer(axes)), body);
    std::vector<std::string> sizes = SizeNames(group_, group_.outputs[0]);
    sizes.resize(axes);
    return nest_.ForUpTo({&group_, 0}, {type_.shape.begin(), type_.shape.begin() + axes}, sizes,
                         /*rows=*/true, body);
  }

  // Pointers of two types may share memory only if one of them is to bytes.
  void AllowOverwriting() {
    for (size_t i = 0; i < group_.inputs.size(); ++i) {
      if (group_.type(group_.inputs[i]).dtype == type_.dtype || SizeOf(type_.dtype) == 1)
        code_.inputs[i].lead = 0;
    }
  }

  // A store that comes after those of all earlier elements, which is what lets the output trail an
  // input. Gives, for each input, whether the value was made from no element but the one at `at`.
  std::vector<bool> StoreInOrder(const Index& at, const std::string& value) {
    Store(at, value);
    std::vector<bool> in_step(group_.inputs.size(), true);
    for (size_t i = 0; i < group_.inputs.size(); ++i) {
      const int size = SizeOf(group_.type(group_.inputs[i]).dtype);
      std::optional<int64_t>& lead = code_.inputs[i].lead;
      for (const Index& read : elements_.TakeReads(group_.inputs[i])) {
        if (lead)
          lead = std::max(*lead, nest_.Range(at * SizeOf(type_.dtype) + read * -size).second);
        in_step[i] = in_step[i] && read == at;
      }
    }
    return in_step;
  }

  // Loops over the axes before and after `axis`.
  void ForLines(int axis, bool rows, const std::function<void(const Index&, const Index&)>& body) {
    const auto inner = [&](const Index& outer) {
      ForAxes({&group_, 1}, group_.outputs[0], axis + 1, type_.rank(),
              [&](const Index& j) { body(outer, j); });
    };
    if (rows) {
      code_.rows = RowsOver(axis, inner);
    } else {
      ForAxes({&group_, 0}, group_.outputs[0], 0, axis, inner);
    }
  }

  const Graph& group_;
  const Node& root_;
  const TensorType& type_;
  LoopNest& nest_;
  Elements elements_;
  KernelCode& code_;
};

class General final : public Emitter {
 public:
  std::string_view name() const override { return "general"; }

  bool Accepts(const Graph& group, const Target&) const override {
    return std::none_of(group.nodes.begin(), group.nodes.end(),
                        [](const Node& node) { return IsComposite(node.op); });
  }

  Settings Examine(const Graph& group, const Target&) const override {
    return ProveShortcuts(group);
  }
  Settings ExamineForAnyTraining(const Graph&, const Target&) const override { return {}; }

  KernelCode Emit(const KernelSpec& spec) const override {
    const std::optional<Graph> words = AsWordMoves(spec.graph);
    const Graph& group = words ? *words : spec.graph;
    KernelCode code{.alignment = words ? 4 : 1};
    const auto write = [&](LoopNest& nest) {
      std::visit(OutputWriter(group, spec.facts, nest, code), group.nodes.back().op);
    };
    code.body = WithSizes(group, LoopNest::Write(write, spec.target.is_microcontroller() &&
                                                            spec.goal != Goal::kSize));
    return code;
  }

  std::vector<PackedBlock> Pack(const Graph& group, const KernelSpec&) const override {
    const ConstantLayout layout(group);
    std::vector<PackedBlock> blocks;
    if (!layout.scalars.empty()) {
      std::string bytes;
      for (const ValueId id : layout.scalars)
        bytes += group.values[id].constant->Load().bytes().view();
      blocks.push_back(BlockOf(std::move(bytes), SizeOf(group.type(layout.scalars[0]).dtype)));
    }
    for (const ValueId id : layout.tensors) blocks.push_back(BlockOf(*group.values[id].constant));
    return blocks;
  }
};

}  // namespace

const Emitter& GeneralEmitter() {
  static const General kEmitter;
  return kEmitter;
}

}  // namespace ingot
