// Transpositions of 4-byte elements.

#include <algorithm>

#include "codegen/kernels/vector/kernel.h"
#include "codegen/kernels/vector/layout.h"

namespace ingot::simd {
namespace {

// Moves squares of elements between the digit that is contiguous in the input, and the one that is
// in the output.
class TransposeKernel : public Kernel {
 public:
  // `across` is the index of the first of those among the input's digits.
  TransposeKernel(const Graph& group, Layout input, size_t across, const Simd& simd)
      : group_(group), input_(std::move(input)), across_(across), simd_(simd) {}

  void Plan(const KernelSpec&, Arguments& arguments) override {
    from_ = arguments.Of(input_.source);
    to_ = arguments.Output();
  }

  KernelCode Emit() const override {
    std::vector<Digit> from = input_.axis.digits(), to = from;
    int64_t stride = 1;
    for (auto digit = to.rbegin(); digit != to.rend(); stride *= digit++->size)
      digit->stride = stride;
    const auto present = [this, digits = to](size_t i) {
      return Reach(group_, group_.outputs[0], digits[i].size, digits[i].stride);
    };
    const Digit along = from.back(), across = to[across_];
    // A row of the kernel is a strip of squares along the longer side, so both sides stream.
    const size_t strip = along.size > across.size ? from.size() - 1 : across_;
    const size_t swept = from.size() - 1 + across_ - strip;
    const int64_t lanes = simd_.lanes(), strip_size = from[strip].size,
                  swept_size = from[swept].size;
    const int64_t from_step = from[swept].stride, to_step = to[swept].stride;
    std::vector<Digit> position = from;
    for (Digit& digit : position) digit.stride = 0;
    position[strip].stride = 1;
    for (std::vector<Digit>* digits : {&from, &to, &position}) {
      (*digits)[strip] = {CeilDiv(strip_size, lanes), (*digits)[strip].stride * lanes};
      (*digits)[swept].size = 1;
    }
    CWriter c;
    Loop(c, "r", "begin", "end", 1, [&] {
      c.Line("const float* const from = (const float*)$input + ($start + $offset);",
             "input"_a = from_, "start"_a = input_.start, "offset"_a = Axis(from).Offset("r"));
      c.Line("float* const to = (float*)$output + ($offset);", "output"_a = to_,
             "offset"_a = Axis(to).Offset("r"));
      c.Line("const ptrdiff_t left = $size - ($done);", "size"_a = strip_size,
             "done"_a = Axis(position).Offset("r"));
      c.Line("const int count = left < $0 ? (int)left : $0;", lanes);
      // Each strip or square that begins past the end of an axis lies wholly there.
      const Reach first = present(strip), along_sweep = present(swept);
      if (!first.count.empty()) c.Line("if ($0 - left >= $1) continue;", strip_size, first.count);
      ForEachVector(c, simd_, "k", swept_size, [&](int64_t count) {
        if (!along_sweep.count.empty()) c.Line("if (k < $0)", along_sweep.count);
        c.Line(
            "ingot_vf_transpose(to + k * $to_step, $to_stride, from + k * $from_step, "
            "$from_stride, $sizes);",
            "to_step"_a = to_step, "to_stride"_a = across.stride, "from_step"_a = from_step,
            "from_stride"_a = along.stride,
            "sizes"_a = Substitute(strip == across_ ? "$0, count" : "count, $0", count));
      });
    });
    return {.body = c.text(), .rows = Axis(from).size()};
  }

 private:
  const Graph& group_;
  Layout input_;
  size_t across_;
  Simd simd_;
  std::string from_, to_;
};

}  // namespace

std::unique_ptr<Kernel> MatchTranspose(const Graph& group, const Simd& simd) {
  if (HasEmptyTensor(group) || SizeOf(group.type(group.outputs[0]).dtype) != 4) return nullptr;
  const auto input = LayoutOf(group, group.outputs[0]);
  if (!input || input->axis.stride() == 1 || input->axis.stride() == 0) return nullptr;
  const std::vector<Digit>& digits = input->axis.digits();
  const auto across =
      std::find_if(digits.begin(), digits.end(), [](Digit d) { return d.stride == 1; });
  // A square that is mostly empty is slower than moving its elements one by one.
  if (across == digits.end() || 4 * std::min(across->size, digits.back().size) <= simd.lanes())
    return nullptr;
  return std::make_unique<TransposeKernel>(group, *input, across - digits.begin(), simd);
}

}  // namespace ingot::simd
