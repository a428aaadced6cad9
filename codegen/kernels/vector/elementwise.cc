// Groups without an anchor: elementwise nodes, views, gathers, and a concatenation of those.

#include <algorithm>
#include <numeric>

#include "codegen/kernels/vector/epilogue.h"

namespace ingot::simd {
namespace {

// The elements of one row of a kernel, if a line has more.
constexpr int64_t kElementsPerRow = 4096;

// An epilogue, viewed as lines.
struct Lines {
  Epilogue epilogue;
  int64_t count = 0, length = 0;

  // Computes elements [first, last) of the line `line`, which are whole vectors, and then the rest
  // of the line if `at_end`. All are C expressions.
  void Emit(CWriter& c, const Simd& simd, std::string_view first, std::string_view last,
            std::string_view at_end) const {
    const Epilogue::Place origin = {"line", "0"};
    const int64_t rest = length % simd.lanes();
    epilogue.Seek(c, origin);
    if (length > rest) {
      Loop(c, "k", first, last, simd.lanes(),
           [&] { epilogue.Emit(c, "", origin, {"0", "k"}, simd.lanes()); });
    }
    if (rest == 0) return;
    c.Block(Substitute("if ($0)", at_end),
            [&] { epilogue.Emit(c, "", origin, {"0", std::to_string(length - rest)}, rest); });
  }
  int64_t whole(const Simd& simd) const { return length - length % simd.lanes(); }
};

class ElementwiseKernel : public Kernel {
 public:
  ElementwiseKernel(const Graph& group, Lines lines, const Simd& simd)
      : lines_(std::move(lines)),
        simd_(simd),
        present_lines_(group, group.outputs[0], lines_.count, lines_.length),
        present_length_(group, group.outputs[0], lines_.length, 1) {}

  void Plan(const KernelSpec&, Arguments& arguments) override { lines_.epilogue.Plan(arguments); }

  KernelCode Emit() const override {
    const int64_t pieces = CeilDiv(lines_.length, kElementsPerRow);
    CWriter c;
    lines_.epilogue.Declare(c);
    if (!present_lines_.count.empty()) {
      c.Raw(ShareRows(lines_.count * pieces, Substitute("$0 * $1", present_lines_.count, pieces)));
    } else if (lines_.count == 1 && !present_length_.count.empty()) {
      c.Raw(ShareRows(pieces,
                      Substitute("($0 + $1 - 1) / $1", present_length_.count, kElementsPerRow)));
    }
    Loop(c, "r", "begin", "end", 1, [&] {
      DeclareIndex(c, "line", Axis({{lines_.count, 1}, {pieces, 0}}).Offset("r"));
      SkipGap(c, present_lines_, "line");
      DeclareIndex(c, "first", Axis({{lines_.count, 0}, {pieces, kElementsPerRow}}).Offset("r"));
      DeclareIndex(c, "last",
                   AtMost(Substitute("first + $size < $whole ? first + $size : $whole",
                                     "size"_a = kElementsPerRow, "whole"_a = lines_.whole(simd_)),
                          present_length_.count));
      lines_.Emit(c, simd_, "first", "last",
                  Substitute("first == $0", (pieces - 1) * kElementsPerRow));
    });
    KernelCode code{.body = c.text(), .rows = lines_.count * pieces};
    lines_.epilogue.AllowInPlace(code);
    return code;
  }

 private:
  Lines lines_;
  Simd simd_;
  Reach present_lines_, present_length_;
};

// A row of the kernel has its share of each part, so the output is written front to back.
class ConcatKernel : public Kernel {
 public:
  ConcatKernel(std::vector<Lines> parts, int64_t outer, Reach present, const Simd& simd)
      : parts_(std::move(parts)), outer_(outer), present_(std::move(present)), simd_(simd) {}

  void Plan(const KernelSpec&, Arguments& arguments) override {
    for (Lines& part : parts_) part.epilogue.Plan(arguments);
  }

  KernelCode Emit() const override {
    constexpr int64_t kBatch = 16;
    CWriter c;
    if (!present_.count.empty())
      c.Raw(ShareRows(CeilDiv(outer_, kBatch),
                      Substitute("($0 + $1 - 1) / $1", present_.count, kBatch)));
    Loop(c, "r", "begin", "end", 1, [&] {
      c.Line(
          "const ptrdiff_t from = r * $batch, to = from + $batch < $total ? from + $batch : "
          "$total;",
          "batch"_a = kBatch, "total"_a = outer_);
      for (const Lines& part : parts_) {
        c.Block("", [&] {
          const int64_t share = part.count / outer_;
          part.epilogue.Declare(c);
          Loop(c, "line", Substitute("from * $0", share), Substitute("to * $0", share), 1, [&] {
            SkipGap(c, present_, Substitute("line / $0", share));
            part.Emit(c, simd_, "0", std::to_string(part.whole(simd_)), "1");
          });
        });
      }
    });
    return {.body = c.text(), .rows = CeilDiv(outer_, kBatch)};
  }

 private:
  std::vector<Lines> parts_;
  int64_t outer_;
  Reach present_;
  Simd simd_;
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

// The cheapest view as a multiple of `outer` lines, unless a scalar loop is cheaper still.
std::optional<Lines> AsLines(std::optional<Epilogue> epilogue, int64_t outer, const Simd& simd) {
  const auto digits = epilogue ? CommonDigits(epilogue->Operands()) : std::nullopt;
  if (!digits) return {};
  const int64_t elements = Product(*digits);
  double best = elements * (1.5 + epilogue->arithmetic_cost());
  std::optional<Lines> chosen;
  for (const int64_t length : LineLengths(*digits, simd)) {
    const int64_t count = elements / length;
    if (count % outer != 0 || !epilogue->SetAxes({count, length})) continue;
    const double cost = count * (2.0 + CeilDiv(length, simd.lanes()) * (1.0 + epilogue->cost()));
    if (cost < best) {
      best = cost;
      chosen = {*epilogue, count, length};
    }
  }
  return chosen;
}

std::unique_ptr<Kernel> MatchConcat(const Graph& group, const Node& concat, const Simd& simd) {
  constexpr size_t kMostParts = 32;
  const Shape& shape = group.shape(concat.results[0]);
  const int64_t outer = Product(std::span(shape).first(concat.as<op::Concat>()->axis));
  const int64_t inner = Product(shape) / outer;
  // The general lowering stops where the parts do.
  if (concat.operands.size() > kMostParts ||
      !Reach(group, group.outputs[0], inner, 1).count.empty())
    return nullptr;
  std::vector<Lines> parts;
  for (size_t i = 0; i < concat.operands.size(); ++i) {
    auto part = AsLines(Epilogue::OfPart(group, simd, concat, i), outer, simd);
    if (!part) return nullptr;
    parts.push_back(std::move(*part));
  }
  return std::make_unique<ConcatKernel>(std::move(parts), outer,
                                        Reach(group, group.outputs[0], outer, inner), simd);
}

}  // namespace

std::unique_ptr<Kernel> MatchElementwise(const Graph& group, const Simd& simd) {
  if (HasEmptyTensor(group)) return nullptr;
  const Node* last = group.producer(group.outputs[0]);
  if (last && last->as<op::Concat>()) return MatchConcat(group, *last, simd);
  auto lines = AsLines(Epilogue::Of(group, simd, nullptr), 1, simd);
  return lines ? std::make_unique<ElementwiseKernel>(group, std::move(*lines), simd) : nullptr;
}

}  // namespace ingot::simd
