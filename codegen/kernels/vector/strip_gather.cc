// Rows of a narrow table, such as an embedding, decoded as they are read. See strips.h.

#include "codegen/kernels/vector/strips.h"
#include "passes/ir/narrow.h"

namespace ingot::simd {
namespace {

class StripGatherKernel : public Kernel {
 public:
  StripGatherKernel(const Graph& group, const Simd& simd)
      : table_(group.values[group.nodes[0].operands[0]].constant.value()),
        indices_(group.type(group.inputs[0])),
        present_(Reach(group, group.inputs[0], indices_.elements(), 1).count),
        simd_(simd) {}

  bool SuitsValues() const override { return Strips::Examine(table_, 1).has_value(); }
  bool FollowsSizes() const override { return true; }

  Settings Examine() const override {
    Settings facts = Strips::Examine(table_, 1).value();
    // On its own, a table is quickest to read row by row.
    facts["lanes"] = table_.narrow()->is_tied ? simd_.lanes() : 1;
    return facts;
  }

  void Plan(const KernelSpec& spec, Arguments& arguments) override {
    strips_.emplace(spec.facts, table_, 1, spec.facts.at("lanes"));
    weights_ = strips_->Pack(simd_, arguments);
    if (strips_->has_codes() && strips_->zeros == Strips::kShared)
      zero_ = strips_->PackZero(arguments);
  }

  KernelCode Emit() const override {
    const Strips& s = *strips_;
    CWriter c;
    Loop(c, "r", "begin", AtMost("end", present_), 1, [&] {
      c.Line("const int64_t index = ((const $0*)arg[0])[r];", CType(indices_.dtype));
      c.Line("const size_t n = (size_t)(index < 0 ? 0 : index < $0 ? index : $0);", s.channels - 1);
      c.Line("const uint8_t* const strip = (const uint8_t*)$weights + n / $lanes * $bytes;",
             "weights"_a = weights_, "lanes"_a = s.lanes, "bytes"_a = s.strip_bytes());
      c.Line("const size_t lane = n % $0;", s.lanes);
      c.Line("const $0* const reals = (const $0*)(const void*)strip + lane;", s.reals.type());
      c.Line("float* const out = (float*)arg[1] + r * $0;", s.depth);
      if (s.has_codes()) return Loop(c, "b", s.blocks(), [&] { EmitBlock(c); });
      Loop(c, "k", s.depth,
           [&] { c.Line("out[k] = $0;", s.reals.Value(Substitute("reals + k * $0", s.lanes))); });
    });
    return {.body = c.text(), .rows = indices_.elements()};
  }

 private:
  void EmitBlock(CWriter& c) const {
    const Strips& s = *strips_;
    constexpr std::string_view kZeros[] = {
        "*(const float*)$shared", "strip[$at + b * $lanes + lane]",
        "((const float*)(const void*)(strip + $at))[b * $lanes + lane]"};
    c.Line("const float scale = $0;", s.reals.Value(Substitute("reals + b * $0", s.lanes)));
    c.Line("const float zero = $0;", Substitute(kZeros[s.zeros], "shared"_a = zero_,
                                                "at"_a = s.zeros_at(), "lanes"_a = s.lanes));
    c.Line("const size_t first = (size_t)b * $block, stop = b < $last ? first + $block : $depth;",
           "block"_a = s.block, "last"_a = s.blocks() - 1, "depth"_a = s.depth);
    c.Block("for (size_t k = first; k < stop; ++k)", [&] {
      c.Line("const int byte = strip[$at + (k / $word * $lanes + lane) * 4 + k % 4];",
             "at"_a = s.weights_at(), "word"_a = s.word_depth(), "lanes"_a = s.lanes);
      c.Line("out[k] = ((float)(byte >> (k % $word / 4 * $bits) & $mask) - zero) * scale;",
             "word"_a = s.word_depth(), "bits"_a = s.bits, "mask"_a = (1 << s.bits) - 1);
    });
  }

  Constant table_;
  TensorType indices_;
  std::string present_;  // How many of them, if that varies.
  Simd simd_;
  std::optional<Strips> strips_;
  std::string weights_, zero_;
};

}  // namespace

std::unique_ptr<Kernel> MatchStripGather(const Graph& group, const Simd& simd) {
  const Node& node = group.nodes[0];
  if (group.nodes.size() > 1 || node.op != Op(op::Gather{0}) || HasEmptyTensor(group) ||
      !group.values[node.operands[0]].is_stored() ||
      group.inputs != std::vector{node.operands[1]} ||
      group.type(group.inputs[0]).dtype == DType::kU64) {
    return nullptr;
  }
  return std::make_unique<StripGatherKernel>(group, simd);
}

}  // namespace ingot::simd
