#include "passes/import/onnx/operators/einsum.h"

#include <algorithm>

#include "passes/import/onnx/operators/common.h"
#include "passes/ir/limits.h"
#include "passes/ir/varying.h"

namespace ingot::onnx_import {
namespace {

// A tensor with one label per axis. The axes of an ellipsis get labels below every letter.
struct Labelled {
  Value value;
  std::string labels;

  bool Has(char label) const { return labels.find(label) != std::string::npos; }
  Sizes SizesOf(const std::string& some) const {
    Sizes sizes;
    for (const char label : some)
      sizes.push_back(SizeAlong(value, static_cast<int64_t>(labels.find(label))));
    return sizes;
  }
  Value InOrder(const std::string& wanted) const {
    std::vector<int> order;
    for (const char label : wanted) order.push_back(static_cast<int>(labels.find(label)));
    return Transpose(value, order);
  }
};

// Ellipses line up from the right, so the last axis of each has the same label.
std::string ExpandEllipsis(std::string term, int axes) {
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  const auto is_letter = [](char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; };
  Require(std::all_of(term.begin(), term.end(), is_letter), "'{}' is not a term of an equation",
          term);
  for (int i = 0; i < axes && dots != std::string::npos; ++i)
    term.insert(dots, 1, static_cast<char>(limits::kRank - i));
  return term;
}

// Keeps the diagonal of the axes that share a label.
Labelled WithoutRepeats(Labelled x) {
  for (int axis = 0; axis < x.labels.size();) {
    const size_t twin = x.labels.find(x.labels[axis], axis + 1);
    if (twin == std::string::npos) {
      ++axis;
      continue;
    }
    const int64_t size = x.value.dim(axis);
    const Value paired = MoveAxis(x.value, static_cast<int64_t>(twin), axis + 1);
    Shape merged = paired.shape();
    merged[axis] *= size;
    merged.erase(merged.begin() + axis + 1);
    x.value = Slice(Reshape(paired, merged), axis, 0, size, size + 1);
    x.labels.erase(twin, 1);
  }
  return x;
}

// Sums over the labels that are not `needed`.
Labelled KeepOnly(const Labelled& x, const std::string& needed) {
  Shape summed;
  std::string kept;
  for (int axis = 0; axis < x.labels.size(); ++axis) {
    if (needed.find(x.labels[axis]) == std::string::npos) {
      summed.push_back(axis);
    } else {
      kept += x.labels[axis];
    }
  }
  return {Reduce(x.value, Combine::kSum, summed, false), kept};
}

Sizes JoinSizes(Sizes first, const Sizes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Labelled Contract(Labelled a, Labelled b, const std::string& needed) {
  a = KeepOnly(a, needed + b.labels);
  b = KeepOnly(b, needed + a.labels);
  std::string batch, rows, inner, columns;
  for (const char label : a.labels) {
    (!b.Has(label) ? rows : needed.find(label) == std::string::npos ? inner : batch) += label;
  }
  for (const char label : b.labels) {
    if (!a.Has(label)) columns += label;
  }
  Sizes depth = a.SizesOf(inner);
  for (size_t i = 0; i < depth.size(); ++i) {
    if (depth[i] == 1) depth[i] = b.SizesOf(inner)[i];
  }
  const auto matrices = [&](const Labelled& x, const std::string& across) {
    const Value spread =
        ExpandTo(x.InOrder(batch + across + inner), JoinSizes(x.SizesOf(batch + across), depth));
    return ReshapeTo(spread,
                     JoinSizes(x.SizesOf(batch), {Volume(x.SizesOf(across)), Volume(depth)}));
  };
  const Value left = matrices(a, rows),
              product = MatMul(left, MoveAxis(matrices(b, columns), -1, -2));
  Sizes sizes = SizesOfAxes(product);
  sizes.resize(batch.size());
  return {ReshapeTo(product, JoinSizes(JoinSizes(sizes, a.SizesOf(rows)), b.SizesOf(columns))),
          batch + rows + columns};
}

// The axes of the ellipsis, then the letters that occur once, in alphabetical order.
std::string ImpliedResult(const std::string& all) {
  std::string result;
  for (char label = 1; label <= 'z'; ++label) {
    const auto count = std::count(all.begin(), all.end(), label);
    if (count == 1 || (count > 1 && label <= limits::kRank)) result += label;
  }
  return result;
}

}  // namespace

Value Einsum(std::string equation, const std::vector<Value>& operands) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string left = equation.substr(0, arrow) + ",";
  Require(std::count(left.begin(), left.end(), ',') == operands.size(),
          "the equation '{}' does not have {} terms", equation, operands.size());
  std::vector<Labelled> terms;
  std::string all;
  int ellipsis = 0;
  size_t start = 0;
  for (const Value operand : operands) {
    const std::string term = left.substr(start, left.find(',', start) - start);
    start += term.size() + 1;
    const int spare = operand.rank() - static_cast<int>(ExpandEllipsis(term, 0).size());
    const std::string labels = ExpandEllipsis(term, spare);
    Require(labels.size() == operand.rank(), "the term '{}' does not fit {}", term,
            operand.type().ToString());
    ellipsis = std::max(ellipsis, spare);
    all += labels;
    terms.push_back(WithoutRepeats({operand, labels}));
  }
  const std::string result = arrow == std::string::npos
                                 ? ImpliedResult(all)
                                 : ExpandEllipsis(equation.substr(arrow + 2), ellipsis);

  Labelled product = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string needed = result;
    for (size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].labels;
    product = Contract(product, terms[i], needed);
  }
  return KeepOnly(product, result).InOrder(result);
}

}  // namespace ingot::onnx_import
