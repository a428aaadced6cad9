#include "passes/group/claim.h"

#include <algorithm>
#include <set>

#include "passes/group/settle_sizes.h"
#include "passes/group/task.h"
#include "passes/ir/decompose.h"
#include "passes/rewrite/rewriter.h"
#include "support/side_jobs.h"

namespace ingot {
namespace {

constexpr size_t kLongestEpilogue = 48;

using Members = std::vector<int32_t>;

bool IsAnchor(const Graph& graph, const Node& node) {
  if (node.as<op::Gather>()) {
    const ValueInfo& table = graph.values[node.operands[0]];
    return table.is_stored() && table.constant->narrow() != nullptr;
  }
  return IsComposite(node.op) || IsAnyOf<op::Conv, op::MatMul, op::Pool, op::Reduce>(node.op);
}

class Claimer {
 public:
  Claimer(const Graph& graph, const Accepts& accepts)
      : graph_(graph),
        accepts_(accepts),
        consumers_(graph.Consumers()),
        taken_(graph.nodes.size()) {}

  std::vector<Claim> Run(bool fuse) {
    ExamineLargeWeights();
    std::vector<Claim> claims;
    for (int32_t anchor = 0; anchor < graph_.nodes.size(); ++anchor) {
      if (taken_[anchor] || !IsAnchor(graph_, graph_.nodes[anchor])) continue;
      if (!Accepted({anchor})) {
        const int32_t cast = CastBefore(anchor);
        taken_[anchor] = fuse && cast >= 0 && Accepted({cast, anchor});
        if (taken_[anchor]) claims.push_back({cast, anchor});
        continue;
      }
      const Members members = fuse ? WithEpilogue(WithAttention(anchor)) : Members{anchor};
      for (const int32_t member : members) taken_[member] = true;
      claims.push_back(members);
    }
    if (fuse) {
      for (Claim& claim : claims) claim = WithViews(claim);
    }
    return claims;
  }

 private:
  bool Accepted(const Members& members) const {
    return accepts_(ExtractGroup(graph_, members).group);
  }
  // Emitters remember what they find in weights, so asking them ahead lets that use every core.
  void ExamineLargeWeights() const {
    constexpr int64_t kLeastBytes = 256 << 10;
    Members anchors;
    std::vector<int64_t> bytes;
    for (int32_t index = 0; index < graph_.nodes.size(); ++index) {
      const Node& node = graph_.nodes[index];
      if (!IsAnyOf<op::Conv, op::MatMul>(node.op)) continue;
      const ValueInfo& weights = graph_.values[node.operands[1]];
      if (!weights.is_stored() || weights.type.bytes() < kLeastBytes) continue;
      anchors.push_back(index);
      bytes.push_back(weights.type.bytes());
    }
    ForEachInParallel(bytes, [&](size_t i) { Accepted({anchors[i]}); });
  }
  ValueId ResultOf(int32_t node) const { return graph_.nodes[node].results[0]; }

  // The cast that widens what a reduction sums, or -1.
  int32_t CastBefore(int32_t anchor) const {
    const Node& node = graph_.nodes[anchor];
    const int32_t index = node.as<op::Reduce>() ? graph_.values[node.operands[0]].producer : -1;
    return index >= 0 && !taken_[index] && graph_.nodes[index].as<op::Cast>() ? index : -1;
  }

  bool CanFollow(int32_t index, int32_t anchor) const {
    if (index < 0 || taken_[index]) return false;
    const Op& op = graph_.nodes[index].op;
    const bool is_look_up =
        IsAnyOf<op::Gather>(op) && graph_.values[graph_.nodes[index].operands[0]].is_stored();
    return (IsElementwise(op) || is_look_up ||
            IsAnyOf<op::QAdd, op::QMul, op::Reshape, op::Transpose>(op)) &&
           graph_.type(ResultOf(index)).elements() == graph_.type(ResultOf(anchor)).elements();
  }

  // Attention is offered whole: a matrix product, elementwise nodes, a softmax, and the matrix
  // product that weighs by it, each the only reader of the one before.
  Members WithAttention(int32_t anchor) const {
    Members chain = {anchor};
    bool has_softmax = false;
    while (graph_.nodes[anchor].as<op::MatMul>() && chain.size() < kLongestEpilogue) {
      const std::vector<int32_t>& readers = consumers_[ResultOf(chain.back())];
      if (readers.size() != 1 || readers[0] < 0 || taken_[readers[0]]) break;
      const Node& node = graph_.nodes[chain.emplace_back(readers[0])];
      if (has_softmax && node.as<op::MatMul>() && Accepted(chain)) return chain;
      if (!node.as<op::Softmax>() && !CanFollow(chain.back(), anchor)) break;
      has_softmax = has_softmax || node.as<op::Softmax>();
    }
    return {anchor};
  }

  bool IsFreeToItsReader(int32_t index) const {
    return graph_.nodes[index].as<op::Reshape>() || IsWidening(graph_, graph_.nodes[index]);
  }

  // Follows the readers of the head's last node in order. The group may end wherever nothing but
  // its last value is still wanted.
  Members WithEpilogue(const Members& head) const {
    const int32_t anchor = head.back();
    Members members(head.begin(), head.end() - 1);
    std::vector<size_t> ends;
    std::set<int32_t> readers = {anchor};
    do {
      members.push_back(readers.extract(readers.begin()).value());
      if (readers.empty() && (members.back() == anchor || !IsFreeToItsReader(members.back())))
        ends.push_back(members.size());
      const std::vector<int32_t>& next = consumers_[ResultOf(members.back())];
      readers.insert(next.begin(), next.end());
    } while (members.size() < kLongestEpilogue && CanFollow(*readers.begin(), anchor));

    for (size_t i = ends.size(); i-- > 1;) {
      members.resize(ends[i]);
      if (Accepted(members)) return members;
    }
    return head;
  }

  // The views that lead to `id`. A reshape at their head is left out: it costs nothing outside.
  Members ViewsBefore(ValueId id) const {
    Members views;
    for (int32_t index = graph_.values[id].producer; index >= 0 && !taken_[index];) {
      const Node& node = graph_.nodes[index];
      if (!IsView(node.op) || node.operands.empty() || views.size() >= kLongestEpilogue) break;
      views.push_back(index);
      index = graph_.values[node.operands[0]].producer;
    }
    while (!views.empty() && graph_.nodes[views.back()].as<op::Reshape>()) views.pop_back();
    return views;
  }

  // Tries the views of all the anchor's operands together, and then those of each alone.
  Members WithViews(const Members& members) const {
    std::vector<std::set<int32_t>> choices(1);
    std::vector<ValueId> operands = graph_.nodes[members[0]].operands;
    for (const int32_t member : std::span(members).subspan(1)) {
      if (graph_.nodes[member].as<op::MatMul>())
        operands.push_back(graph_.nodes[member].operands[1]);
    }
    for (const ValueId operand : operands) {
      const Members views = ViewsBefore(operand);
      if (views.empty()) continue;
      choices[0].insert(views.begin(), views.end());
      choices.emplace_back(views.begin(), views.end());
    }
    if (choices.size() <= 2) choices.erase(choices.begin());
    for (const std::set<int32_t>& views : choices) {
      Members wider(views.begin(), views.end());
      wider.insert(wider.end(), members.begin(), members.end());
      std::sort(wider.begin(), wider.end());
      if (Accepted(wider)) return wider;
    }
    return members;
  }

  const Graph& graph_;
  const Accepts& accepts_;
  std::vector<std::vector<int32_t>> consumers_;
  std::vector<bool> taken_;
};

}  // namespace

Graph DecomposeUnclaimed(const Graph& graph, const Accepts& accepts) {
  const auto rule = [&](const Site& site) {
    if (!IsComposite(site.node.op)) return Value();
    const auto index = static_cast<int32_t>(&site.node - site.graph.nodes.data());
    if (accepts(ExtractGroup(site.graph, {index}).group)) return Value();
    return Decompose(site.node.op, site.operands);
  };
  // Widened weights stay a cast in the kernel: stored, they would take four times the flash. And
  // whatever was left unfolded stays so, for emitters to see the operands that they were asked
  // about.
  return SettleSizes(Rewrite(graph, rule, {.always_bytes = 8, .growth = 1}));
}

std::vector<Claim> ClaimGroups(const Graph& graph, const Accepts& accepts, bool fuse) {
  return Claimer(graph, accepts).Run(fuse);
}

}  // namespace ingot
