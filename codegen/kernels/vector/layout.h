#pragma once

#include <optional>
#include <string>
#include <vector>

#include "passes/ir/graph.h"

// Where the elements of a view lie in the tensor behind it.
namespace ingot::simd {

// One digit of a position that is written in mixed radix, and how many elements one step moves.
struct Digit {
  int64_t size = 1, stride = 0;
  bool operator==(const Digit&) const = default;
};

// Maps positions 0, 1, ... to offsets. Digits come most significant first; none has size 1, and no
// two neighbours could be one.
class Axis {
 public:
  Axis() = default;
  explicit Axis(const std::vector<Digit>& digits);

  const std::vector<Digit>& digits() const { return digits_; }
  int64_t size() const;
  // Whether the offset is the position times stride().
  bool is_linear() const { return digits_.size() <= 1; }
  // That of the last digit.
  int64_t stride() const { return digits_.empty() ? 0 : digits_.back().stride; }
  bool is_broadcast() const { return is_linear() && stride() == 0; }
  bool is_contiguous() const { return digits_.empty() || (is_linear() && stride() == 1); }

  int64_t Offset(int64_t position) const;
  // The same as a C expression.
  std::string Offset(std::string_view position) const;

  // One axis per size, or nothing if a size does not end between digits or divide one.
  std::optional<std::vector<Axis>> Split(const Shape& sizes) const;
  static Axis Join(const std::vector<Axis>& axes);

  bool operator==(const Axis&) const = default;

 private:
  std::vector<Digit> digits_;
};

// Element i of a tensor, in row-major order, is element start + axis.Offset(i) of `source`.
struct Layout {
  ValueId source = -1;
  int64_t start = 0;
  Axis axis;

  static Layout Dense(const Graph& graph, ValueId value);
};

// `layout`, which describes the operand of the view `node`, made to describe its result.
std::optional<Layout> ThroughView(const Graph& graph, const Node& node, Layout layout);
std::optional<Layout> ThroughBroadcast(const Shape& from, const Shape& to, Layout layout);

// Follows views from `value` back to an input or a stored constant.
std::optional<Layout> LayoutOf(const Graph& graph, ValueId value);

// The sizes of the coarsest digits that subdivide those of all `axes`, which have one size.
std::optional<Shape> CommonDigits(const std::vector<Axis>& axes);

// Renumbers the positions of all `axes` alike, so that `key`'s digits come in order of falling
// stride. False, with nothing changed, if the axes have no common digits.
bool SortDigits(const Axis& key, const std::vector<Axis*>& axes);

// The C expression for the sum of `terms`, without those that are "0".
std::string Sum(const std::vector<std::string>& terms);

}  // namespace ingot::simd
