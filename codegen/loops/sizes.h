#pragma once

#include <string>
#include <vector>

#include "passes/ir/graph.h"

// Sizes at run time, for emitters. Tensors lie as they would at their bounds, so strides are still
// constants, and only the ends of loops change. arg[-1 - k] points to the group's size number k.
namespace ingot {

// The int32_t variable that holds the size of an axis, or nothing if the axis is fixed.
std::string SizeName(const Graph& group, ValueId value, int axis);
std::vector<std::string> SizeNames(const Graph& group, ValueId value);

// `body` after the declarations of the sizes that it names. They never exceed their bounds.
std::string WithSizes(const Graph& group, const std::string& body);

// Whether any node of the group would be wrong at its bounds.
bool NeedsExactSizes(const Graph& group);

// How much of a loop has work to do. The loop takes `steps` steps of `unit` elements through a
// value in row-major order, from a multiple of their product.
struct Reach {
  Reach() = default;
  Reach(const Graph& group, ValueId value, int64_t steps, int64_t unit);

  // A C condition that holds only if no element exists in step `index`, which is below `count`.
  std::string IsGap(std::string_view index) const;
  bool has_gaps() const { return !gaps.empty(); }

  // A C expression: no later step holds an element. Empty if that is always all of them.
  std::string count;
  bool is_exact = true;  // Every step before `count` is full.
  struct Gap {
    int64_t steps, bound;  // Per position of an axis, and its positions.
    std::string size;
  };
  std::vector<Gap> gaps;
};

// A statement that spreads the kernel's calls, which share `rows`, over the first `needed`. Such a
// kernel cannot run row by row.
std::string ShareRows(int64_t rows, std::string_view needed);

}  // namespace ingot
