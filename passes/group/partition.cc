#include "passes/group/partition.h"

#include <algorithm>
#include <map>

namespace ingot {
namespace {

// Bounds the size of a kernel, and the depth to which its lowering recurses.
constexpr size_t kLargestGroup = 96;

// One way in which a general group reads a value.
struct Reading {
  int32_t root;  // The group's last node.
  // Readings with one path want the same element at the same time, so they share its computation.
  int32_t path = 0;
  bool repeated = false;  // Each element is wanted more than once.

  bool operator==(const Reading&) const = default;
};

bool HasInnerLoop(const Op& op) { return IsAnyOf<op::Conv, op::MatMul, op::Pool, op::Reduce>(op); }

// Decides, from the outputs back, which nodes get memory and which are computed where they are
// read.
class Fuser {
 public:
  Fuser(const Graph& graph, const Accepts& accepts, bool fuse)
      : graph_(graph),
        accepts_(accepts),
        fuse_(fuse),
        in_memory_(graph.values.size()),
        readings_(graph.values.size()) {}

  std::vector<Task> Run(const std::vector<Claim>& claims) {
    std::map<int32_t, const Claim*> claim_ending_at;
    for (const Claim& claim : claims) claim_ending_at[claim.back()] = &claim;
    NeedInMemory(graph_.outputs);
    for (const ValueInfo& value : graph_.values) {
      for (const ValueId extent : value.extents) {
        if (extent >= 0) in_memory_[extent] = true;
      }
    }
    for (auto index = static_cast<int32_t>(graph_.nodes.size()); index-- > 0;) {
      const Node& node = graph_.nodes[index];
      if (IsControl(node.op)) {
        AddTask(index, {.control = &node, .inputs = node.operands, .outputs = node.results});
      } else if (node.as<op::Fringe>()) {
        AddTask(index, ExtractGroup(graph_, {index}));
      } else if (claim_ending_at.contains(index)) {
        AddTask(index, ExtractGroup(graph_, *claim_ending_at[index]));
      } else {
        Place(index);
      }
    }
    for (const auto& [root, group] : groups_)
      tasks_[root] = ExtractGroup(graph_, Trimmed(group.members));
    std::vector<Task> tasks;
    for (auto& [index, task] : tasks_) tasks.push_back(std::move(task));
    return tasks;
  }

 private:
  struct Group {
    std::vector<int32_t> members;  // Last first.
    bool has_inner_loop = false;
  };

  void NeedInMemory(const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) in_memory_[id] = true;
  }

  void AddTask(int32_t index, Task task) {
    NeedInMemory(task.inputs);
    tasks_[index] = std::move(task);
  }

  void Place(int32_t index) {
    const Node& node = graph_.nodes[index];
    const ValueId result = node.results[0];
    std::vector<Reading> readings = std::move(readings_[result]);
    if (!in_memory_[result] && readings.empty()) return;  // It is inside claimed groups only.
    if (in_memory_[result] || !CanInline(node, readings)) {
      if (node.as<op::Reshape>()) return NeedInMemory(node.operands);
      readings = {{.root = index}};
    }
    for (const Reading& reading : readings) {
      Group& group = groups_[reading.root];
      if (group.members.empty() || group.members.back() != index) group.members.push_back(index);
      group.has_inner_loop = group.has_inner_loop || HasInnerLoop(node.op);
      for (int i = 0; i < node.operands.size(); ++i) {
        std::vector<Reading>& list = readings_[node.operands[i]];
        const Reading next = Through(node, i, reading);
        if (graph_.producer(node.operands[i]) &&
            std::find(list.begin(), list.end(), next) == list.end()) {
          list.push_back(next);
        }
      }
    }
  }

  // How the operand of a node is read when the node is read by `reading`.
  Reading Through(const Node& node, int operand, Reading reading) {
    const int64_t elements = graph_.type(node.operands[operand]).elements();
    const bool grows = elements < graph_.type(node.results[0]).elements();
    const bool is_table_index = node.as<op::Gather>() && operand == 1;
    if (!grows && (IsElementwise(node.op) || node.as<op::Reshape>() || is_table_index))
      return reading;
    reading.path = ++paths_;
    reading.repeated =
        reading.repeated || (grows && !IsAnyOf<op::Concat, op::Pad, op::Scatter>(node.op)) ||
        IsAnyOf<op::Conv, op::MatMul, op::Pool, op::TopK>(node.op) ||
        (node.as<op::Gather>() && operand == 0) || (node.as<op::Pad>() && operand == 1);
    return reading;
  }

  // An integer offset, such as a zero point, costs less than a round trip through memory.
  bool IsOffset(const Node& node) const {
    if (!IsInteger(graph_.type(node.results[0]).dtype)) return false;
    if (node.op != Op(op::Map{Fn::kAdd}) && node.op != Op(op::Map{Fn::kSub})) return false;
    return std::all_of(node.operands.begin(), node.operands.end(), [&](ValueId id) {
      const Node* source = graph_.producer(id);
      return !source || graph_.type(id).elements() == 1 || IsWidening(graph_, *source) ||
             source->as<op::Iota>();
    });
  }

  // Rows chosen by a constant list are as good as a view, unless a tuned kernel copies them. A
  // widening table is read again more cheaply than its results are stored.
  bool IsCheapGather(const Node& node, const std::vector<Reading>& readings) const {
    const auto* gather = node.as<op::Gather>();
    if (gather == nullptr) return false;
    const TensorType& data = graph_.type(node.operands[0]);
    if (graph_.values[node.operands[1]].is_stored()) {
      const int32_t index = graph_.values[node.results[0]].producer;
      return gather->axis + 1 < data.rank() && !accepts_(ExtractGroup(graph_, {index}).group);
    }
    const Node* index = graph_.producer(node.operands[1]);
    return graph_.values[node.operands[0]].is_stored() && data.rank() == 1 &&
           data.dtype == DType::kI32 && index != nullptr && IsOffset(*index) &&
           readings.size() <= 2 &&
           std::none_of(readings.begin(), readings.end(),
                        [](const Reading& r) { return r.repeated; });
  }

  bool CanInline(const Node& node, const std::vector<Reading>& readings) {
    const auto has_room = [&](const Reading& r) {
      return groups_[r.root].members.size() < kLargestGroup;
    };
    if (!fuse_ || !std::all_of(readings.begin(), readings.end(), has_room)) return false;
    if (IsView(node.op) || IsWidening(graph_, node) || IsCheapGather(node, readings)) return true;
    if (readings.size() <= 2 && IsOffset(node)) return true;
    if (readings.size() > 1 || readings[0].repeated) return false;
    if (HasInnerLoop(node.op)) return !groups_[readings[0].root].has_inner_loop;
    return IsElementwise(node.op) || IsAnyOf<op::Pad, op::Gather>(node.op);
  }

  // The members in order, without reshapes of the group's inputs.
  std::vector<int32_t> Trimmed(const std::vector<int32_t>& last_first) const {
    std::vector<int32_t> members;
    for (auto it = last_first.rbegin(); it != last_first.rend(); ++it) {
      const Node& node = graph_.nodes[*it];
      if (!node.as<op::Reshape>() || std::binary_search(members.begin(), members.end(),
                                                        graph_.values[node.operands[0]].producer)) {
        members.push_back(*it);
      }
    }
    return members;
  }

  const Graph& graph_;
  const Accepts& accepts_;
  bool fuse_;
  std::vector<bool> in_memory_;
  std::vector<std::vector<Reading>> readings_;
  std::map<int32_t, Group> groups_;
  std::map<int32_t, Task> tasks_;
  int32_t paths_ = 0;
};

}  // namespace

std::vector<Task> Partition(const Graph& graph, const Accepts& accepts, bool fuse) {
  return Fuser(graph, accepts, fuse).Run(ClaimGroups(graph, accepts, fuse));
}

ValueId StorageOf(const Graph& graph, ValueId id) {
  const Node* node = graph.producer(id);
  return node != nullptr && node->as<op::Reshape>() ? StorageOf(graph, node->operands[0]) : id;
}

}  // namespace ingot
