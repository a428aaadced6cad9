#pragma once

#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "passes/ir/graph.h"

// Which values of a graph slide along when its first input does.
namespace ingot::sensor {

// From one run to the next, the last `steady` positions of the value on `axis` are `step` new ones
// and what the last run had there. Those before them see padding at the window's start.
struct Timeline {
  int axis;
  int64_t step, steady;
  // The last n positions are computed from the last (n - 1) * stride + reach of each sliding
  // operand.
  int64_t stride = 1, reach = 1;

  int64_t Needs(int64_t count) const { return (count - 1) * stride + reach; }
};

using Timelines = std::vector<std::optional<Timeline>>;  // By value.

// The timeline of the result of a node with a sliding operand, or why it has none.
std::variant<Timeline, std::string_view> FollowTimeline(const Graph& graph, const Node& node,
                                                        const Timelines& timelines);

// The node's operation for giving only the last `count` positions, from as many as it needs.
Op ForLastPositions(Op op, const Timeline& timeline, int64_t count);

}  // namespace ingot::sensor
