#include "codegen/kernels/vector/layout.h"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <set>

#include "codegen/loops/c_writer.h"

namespace ingot::simd {
namespace {

std::optional<Layout> ThroughSlice(const op::Slice& slice, std::vector<Axis> axes, Layout layout) {
  for (size_t i = 0; i < axes.size(); ++i) {
    if (slice.shape[i] == axes[i].size() && slice.step[i] == 1) continue;
    if (!axes[i].is_linear() && slice.shape[i] != 1) return {};
    layout.start += axes[i].Offset(slice.start[i]);
    axes[i] = Axis({{slice.shape[i], axes[i].stride() * slice.step[i]}});
  }
  layout.axis = Axis::Join(axes);
  return layout;
}

}  // namespace

Axis::Axis(const std::vector<Digit>& digits) {
  for (const Digit& digit : digits) {
    if (digit.size == 1) continue;
    if (!digits_.empty() && digits_.back().stride == digit.size * digit.stride) {
      digits_.back() = {digits_.back().size * digit.size, digit.stride};
    } else {
      digits_.push_back(digit);
    }
  }
}

int64_t Axis::size() const {
  int64_t size = 1;
  for (const Digit& digit : digits_) size *= digit.size;
  return size;
}

int64_t Axis::Offset(int64_t position) const {
  int64_t offset = 0;
  for (auto digit = digits_.rbegin(); digit != digits_.rend(); ++digit) {
    offset += position % digit->size * digit->stride;
    position /= digit->size;
  }
  return offset;
}

std::string Axis::Offset(std::string_view position) const {
  int64_t number = 0;
  if (std::from_chars(position.begin(), position.end(), number).ptr == position.end()) {
    return std::to_string(Offset(number));
  }
  const bool is_name = position.find(' ') == std::string_view::npos;
  std::vector<std::string> terms;
  int64_t below = size();
  for (size_t i = 0; i < digits_.size(); ++i) {
    below /= digits_[i].size;
    if (digits_[i].stride == 0) continue;
    std::string term = Substitute(is_name ? "$0" : "($0)", position);
    if (below > 1) term += Substitute(" / $0", below);
    if (i > 0) term += Substitute(" % $0", digits_[i].size);
    if (digits_[i].stride != 1) term += Substitute(" * $0", digits_[i].stride);
    terms.push_back(term);
  }
  return Sum(terms);
}

std::optional<std::vector<Axis>> Axis::Split(const Shape& sizes) const {
  if (size() == 0 || Product(sizes) != size()) return {};
  std::vector<Digit> rest = digits_;
  std::vector<Axis> axes(sizes.size());
  for (size_t i = sizes.size(); i-- > 0;) {
    std::vector<Digit> taken;
    for (int64_t wanted = sizes[i]; wanted > 1; wanted /= taken.front().size) {
      const Digit last = rest.back();
      const int64_t size = std::min(wanted, last.size);
      if (std::max(wanted, last.size) % size != 0) return {};
      taken.insert(taken.begin(), {size, last.stride});
      rest.back() = {last.size / size, last.stride * size};
      if (size == last.size) rest.pop_back();
    }
    axes[i] = Axis(taken);
  }
  return axes;
}

Axis Axis::Join(const std::vector<Axis>& axes) {
  std::vector<Digit> digits;
  for (const Axis& axis : axes)
    digits.insert(digits.end(), axis.digits_.begin(), axis.digits_.end());
  return Axis(digits);
}

Layout Layout::Dense(const Graph& graph, ValueId value) {
  return {.source = value, .axis = Axis({{graph.type(value).elements(), 1}})};
}

std::optional<Layout> ThroughBroadcast(const Shape& from, const Shape& to, Layout layout) {
  if (Product(from) == Product(to)) return layout;
  Shape padded(to.size() - from.size(), 1);
  padded.insert(padded.end(), from.begin(), from.end());
  auto axes = layout.axis.Split(padded);
  if (!axes) return {};
  for (size_t i = 0; i < to.size(); ++i) {
    if (padded[i] != to[i]) (*axes)[i] = Axis({{to[i], 0}});
  }
  layout.axis = Axis::Join(*axes);
  return layout;
}

std::optional<Layout> ThroughView(const Graph& graph, const Node& node, Layout layout) {
  if (node.as<op::Reshape>()) return layout;
  const Shape& from = graph.shape(node.operands[0]);
  if (const auto* broadcast = node.as<op::Broadcast>()) {
    return ThroughBroadcast(from, broadcast->shape, std::move(layout));
  }
  const auto axes = layout.axis.Split(from);
  if (!axes) return {};
  if (const auto* slice = node.as<op::Slice>()) return ThroughSlice(*slice, *axes, layout);
  std::vector<Axis> permuted;
  for (const int axis : node.as<op::Transpose>()->order) permuted.push_back((*axes)[axis]);
  layout.axis = Axis::Join(permuted);
  return layout;
}

std::optional<Layout> LayoutOf(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  if (!node) return Layout::Dense(graph, value);
  if (!IsView(node->op) || node->operands.empty()) return {};
  const auto operand = LayoutOf(graph, node->operands[0]);
  return operand ? ThroughView(graph, *node, *operand) : std::nullopt;
}

std::optional<Shape> CommonDigits(const std::vector<Axis>& axes) {
  std::set<int64_t> ends;  // How many positions lie below each digit's upper end.
  for (const Axis& axis : axes) {
    int64_t below = axis.size();
    for (const Digit& digit : axis.digits()) {
      ends.insert(below);
      below /= digit.size;
    }
  }
  Shape sizes;
  int64_t previous = 1;
  for (const int64_t end : ends) {
    if (end % previous != 0) return {};
    sizes.insert(sizes.begin(), end / previous);
    previous = end;
  }
  return sizes;
}

bool SortDigits(const Axis& key, const std::vector<Axis*>& axes) {
  const auto falls = [](const Digit& a, const Digit& b) {
    return std::abs(a.stride) > std::abs(b.stride);
  };
  if (std::is_sorted(key.digits().begin(), key.digits().end(), falls)) return true;
  std::vector<Axis> all = {key};
  for (const Axis* axis : axes) all.push_back(*axis);
  const auto sizes = CommonDigits(all);
  if (!sizes) return false;
  const std::vector<Axis> keys = *key.Split(*sizes);
  std::vector<size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    return falls(keys[a].digits()[0], keys[b].digits()[0]);
  });
  for (Axis* axis : axes) {
    const std::vector<Axis> digits = *axis->Split(*sizes);
    std::vector<Axis> sorted;
    for (const size_t i : order) sorted.push_back(digits[i]);
    *axis = Axis::Join(sorted);
  }
  return true;
}

std::string Sum(const std::vector<std::string>& terms) {
  std::string sum;
  for (const std::string& term : terms) {
    if (term != "0") sum += (sum.empty() ? "" : " + ") + term;
  }
  return sum.empty() ? "0" : sum;
}

}  // namespace ingot::simd
