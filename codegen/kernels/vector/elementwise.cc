// Groups of elementwise nodes and views: an epilogue without an anchor, or a transposition.

#include <algorithm>
#include <numeric>

#include "codegen/kernels/vector/epilogue.h"

namespace ingot::simd {
namespace {

// The elements of one row of a kernel, if a line has more.
constexpr int64_t kElementsPerRow = 4096;

bool HasOnly(const Graph& group, bool (*test)(const Op&)) {
  return group.type(group.outputs[0]).elements() > 0 &&
         std::all_of(group.nodes.begin(), group.nodes.end(),
                     [&](const Node& node) { return test(node.op); });
}

class ElementwiseKernel : public Kernel {
 public:
  ElementwiseKernel(Epilogue epilogue, const Simd& simd, int64_t lines, int64_t length)
      : epilogue_(std::move(epilogue)), simd_(simd), lines_(lines), length_(length) {}

  void Plan(const KernelSpec&, Arguments& arguments) override { epilogue_.Plan(arguments); }

  KernelCode Emit() const override {
    const int64_t pieces = CeilDiv(length_, kElementsPerRow), rest = length_ % simd_.lanes();
    const Epilogue::Place origin = {"line", "0"};
    CWriter c;
    epilogue_.Declare(c);
    Loop(c, "r", "begin", "end", 1, [&] {
      DeclareIndex(c, "line", Axis({{lines_, 1}, {pieces, 0}}).Offset("r"));
      DeclareIndex(c, "first", Axis({{lines_, 0}, {pieces, kElementsPerRow}}).Offset("r"));
      DeclareIndex(
          c, "last",
          Substitute("first + $0 < $1 ? first + $0 : $1", kElementsPerRow, length_ - rest));
      epilogue_.Seek(c, origin);
      if (length_ > rest) {
        Loop(c, "k", "first", "last", simd_.lanes(),
             [&] { epilogue_.Emit(c, "", origin, {"0", "k"}, simd_.lanes()); });
      }
      if (rest == 0) return;
      if (pieces > 1) c.Line("if (first < $0) continue;", (pieces - 1) * kElementsPerRow);
      epilogue_.Emit(c, "", origin, {"0", std::to_string(length_ - rest)}, rest);
    });
    KernelCode code{.body = c.text(), .rows = lines_ * pieces};
    epilogue_.AllowInPlace(code);
    return code;
  }

 private:
  Epilogue epilogue_;
  Simd simd_;
  int64_t lines_, length_;
};

// The lengths of line worth trying: the innermost digits, and as much of the next as fills vectors.
std::vector<int64_t> LineLengths(const Shape& digits, const Simd& simd) {
  std::vector<int64_t> lengths = {digits.empty() ? 1 : digits.back()};
  for (auto digit = digits.rbegin() + (digits.empty() ? 0 : 1); digit != digits.rend(); ++digit) {
    const int64_t length = lengths.back();
    if (length > kElementsPerRow / 16) break;
    const int64_t factor = simd.lanes() / std::gcd<int64_t>(length, simd.lanes());
    if (*digit % factor == 0) lengths.push_back(length * factor);
    if (length * *digit > kElementsPerRow) break;
    lengths.push_back(length * *digit);
  }
  return lengths;
}

// Moves squares of elements between the digit that is contiguous in the input, and the one that is
// in the output.
class TransposeKernel : public Kernel {
 public:
  // `across` is the index of the first of those among the input's digits.
  TransposeKernel(Layout input, size_t across, const Simd& simd)
      : input_(std::move(input)), across_(across), simd_(simd) {}

  void Plan(const KernelSpec&, Arguments& arguments) override {
    from_ = arguments.Of(input_.source);
    to_ = arguments.Output();
  }

  KernelCode Emit() const override {
    std::vector<Digit> from = input_.axis.digits(), to = from;
    int64_t stride = 1;
    for (auto digit = to.rbegin(); digit != to.rend(); stride *= digit++->size)
      digit->stride = stride;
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
      c.Line("const float* const from = (const float*)$0 + ($1 + $2);", from_, input_.start,
             Axis(from).Offset("r"));
      c.Line("float* const to = (float*)$0 + ($1);", to_, Axis(to).Offset("r"));
      c.Line("const ptrdiff_t left = $0 - ($1);", strip_size, Axis(position).Offset("r"));
      c.Line("const int count = left < $0 ? (int)left : $0;", lanes);
      ForEachVector(c, simd_, "k", swept_size, [&](int64_t count) {
        c.Line("ingot_vf_transpose(to + k * $0, $1, from + k * $2, $3, $4);", to_step,
               across.stride, from_step, along.stride,
               Substitute(strip == across_ ? "$0, count" : "count, $0", count));
      });
    });
    return {.body = c.text(), .rows = Axis(from).size()};
  }

 private:
  Layout input_;
  size_t across_;
  Simd simd_;
  std::string from_, to_;
};

}  // namespace

std::unique_ptr<Kernel> MatchTranspose(const Graph& group, const Simd& simd) {
  if (!HasOnly(group, IsView) || SizeOf(group.type(group.outputs[0]).dtype) != 4) return nullptr;
  const auto input = LayoutOf(group, group.outputs[0]);
  if (!input || input->axis.stride() == 1 || input->axis.stride() == 0) return nullptr;
  const std::vector<Digit>& digits = input->axis.digits();
  const auto across =
      std::find_if(digits.begin(), digits.end(), [](Digit d) { return d.stride == 1; });
  // A square that is mostly empty is slower than moving its elements one by one.
  if (across == digits.end() || 4 * std::min(across->size, digits.back().size) <= simd.lanes())
    return nullptr;
  return std::make_unique<TransposeKernel>(*input, across - digits.begin(), simd);
}

std::unique_ptr<Kernel> MatchElementwise(const Graph& group, const Simd& simd) {
  if (!HasOnly(group, [](const Op& op) { return IsElementwise(op) || IsView(op); })) return nullptr;
  auto epilogue = Epilogue::Of(group, simd, nullptr);
  const auto digits = epilogue ? CommonDigits(epilogue->Operands()) : std::nullopt;
  if (!digits) return nullptr;
  const int64_t elements = Product(*digits);
  // A scalar loop is the alternative.
  double best = elements * (1.0 + epilogue->arithmetic_cost());
  int64_t chosen = 0;
  for (const int64_t length : LineLengths(*digits, simd)) {
    if (!epilogue->SetAxes({elements / length, length})) continue;
    const double cost = elements / static_cast<double>(length) *
                        (2 + CeilDiv(length, simd.lanes()) * (1 + epilogue->cost()));
    if (cost < best) {
      best = cost;
      chosen = length;
    }
  }
  if (chosen == 0) return nullptr;
  epilogue->SetAxes({elements / chosen, chosen});
  return std::make_unique<ElementwiseKernel>(std::move(*epilogue), simd, elements / chosen, chosen);
}

}  // namespace ingot::simd
