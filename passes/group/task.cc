#include "passes/group/task.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace ingot {

Task ExtractGroup(const Graph& graph, const std::vector<int32_t>& members) {
  Task task;
  Graph& group = task.group;
  std::map<ValueId, ValueId> inside;
  const auto add = [&](ValueId id, ValueInfo info) {
    group.values.push_back(std::move(info));
    return inside[id] = static_cast<ValueId>(group.values.size() - 1);
  };
  for (const int32_t member : members) {
    Node node = graph.nodes[member];
    for (ValueId& id : node.operands) {
      if (inside.contains(id)) {
        id = inside[id];
      } else if (graph.values[id].is_stored()) {
        id = add(id, graph.values[id]);
      } else {
        task.inputs.push_back(id);
        id = group.inputs.emplace_back(add(id, {graph.type(id), -1, {}, graph.values[id].extents}));
      }
    }
    task.outputs = node.results;
    node.results = {add(node.results[0], {graph.type(node.results[0]),
                                          static_cast<int32_t>(group.nodes.size()),
                                          {},
                                          graph.values[node.results[0]].extents})};
    group.outputs = node.results;
    group.nodes.push_back(std::move(node));
  }
  // A size is passed once for each bound that it has, since a kernel clamps it to that.
  std::map<std::pair<ValueId, int64_t>, ValueId> sizes;
  for (size_t id = 0, count = group.values.size(); id < count; ++id) {
    for (int axis = 0; axis < group.values[id].extents.size(); ++axis) {
      const ValueId extent = group.values[id].extents[axis];
      if (extent < 0) continue;
      const auto [entry, is_new] =
          sizes.emplace(std::pair(extent, group.values[id].type.shape[axis]),
                        static_cast<ValueId>(group.values.size()));
      group.values[id].extents[axis] = entry->second;
      if (!is_new) continue;
      task.inputs.push_back(extent);
      group.sizes.push_back(entry->second);
      group.values.push_back({graph.type(extent)});
    }
  }
  return task;
}

bool IsWidening(const Graph& graph, const Node& node) {
  const auto* cast = node.as<op::Cast>();
  if (cast == nullptr) return false;
  const DType from = graph.type(node.operands[0]).dtype;
  return !IsFloat(from) && SizeOf(cast->to) > SizeOf(from);
}

std::string OriginsOf(const Graph& group) {
  std::vector<std::string_view> origins;
  for (const Node& node : group.nodes) {
    if (!node.origin.empty() &&
        std::find(origins.begin(), origins.end(), node.origin) == origins.end()) {
      origins.push_back(node.origin);
    }
  }
  return fmt::format("{}", fmt::join(origins, ", "));
}

}  // namespace ingot
