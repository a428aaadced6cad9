#include "codegen/loops/sizes.h"

#include <algorithm>

#include "codegen/loops/c_writer.h"
#include "passes/ir/extents.h"

namespace ingot {

std::string SizeName(const Graph& group, ValueId value, int axis) {
  const auto size = std::ranges::find(group.sizes, group.values[value].extent(axis));
  return size == group.sizes.end() ? "" : Substitute("size_$0_", size - group.sizes.begin());
}

std::vector<std::string> SizeNames(const Graph& group, ValueId value) {
  std::vector<std::string> names(group.type(value).rank());
  for (int axis = 0; axis < names.size(); ++axis) names[axis] = SizeName(group, value, axis);
  return names;
}

std::string WithSizes(const Graph& group, const std::string& body) {
  std::vector<std::string> declarations(group.sizes.size());
  for (ValueId id = 0; id < group.values.size(); ++id) {
    for (int axis = 0; axis < group.values[id].extents.size(); ++axis) {
      const std::string name = SizeName(group, id, axis);
      if (name.empty() || body.find(name) == std::string::npos) continue;
      const auto k =
          std::ranges::find(group.sizes, group.values[id].extents[axis]) - group.sizes.begin();
      declarations[k] =
          Substitute("  const int32_t $name = ingot_size(arg[$at], $bound);\n", "name"_a = name,
                     "at"_a = -1 - k, "bound"_a = group.shape(id)[axis]);
    }
  }
  return fmt::format("{}{}", fmt::join(declarations, ""), body);
}

bool NeedsExactSizes(const Graph& group) {
  return !group.sizes.empty() && std::ranges::any_of(group.nodes, [&](const Node& node) {
    return NeedsExactSizes(group, node);
  });
}

Reach::Reach(const Graph& group, ValueId value, int64_t steps, int64_t unit) {
  const Shape &shape = group.shape(value), strides = StridesOf(shape);
  const int64_t total = steps * unit;
  std::string missing;
  for (int axis = 0; axis < shape.size() && steps > 1; ++axis) {
    const std::string size = SizeName(group, value, axis);
    const int64_t span = shape[axis] * strides[axis];
    if (size.empty() || span <= unit || strides[axis] >= total) continue;
    is_exact = is_exact && span == total && strides[axis] % unit == 0;
    if (total % span != 0) continue;
    missing += Substitute(" - ($bound - $size) * $stride", "bound"_a = shape[axis], "size"_a = size,
                          "stride"_a = strides[axis]);
    count = span == total && strides[axis] == unit && count.empty()
                ? size
                : Substitute("(($last$missing) / $unit)", "last"_a = total + unit - 1,
                             "missing"_a = missing, "unit"_a = unit);
    if (span < total && strides[axis] % unit == 0)
      gaps.push_back({strides[axis] / unit, shape[axis], size});
  }
}

std::string Reach::IsGap(std::string_view index) const {
  std::vector<std::string> tests;
  for (const Gap& gap : gaps) {
    tests.push_back(Substitute("$index / $steps % $bound >= $size", "index"_a = index,
                               "steps"_a = gap.steps, "bound"_a = gap.bound, "size"_a = gap.size));
  }
  return tests.empty() ? "0" : fmt::format("{}", fmt::join(tests, " || "));
}

std::string ShareRows(int64_t rows, std::string_view needed) {
  return Substitute("ingot_share_rows(&begin, &end, $rows, (int32_t)($needed));", "rows"_a = rows,
                    "needed"_a = needed);
}

}  // namespace ingot
