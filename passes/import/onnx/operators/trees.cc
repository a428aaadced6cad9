// Decision trees and their ensembles. All trees descend together, one level per trip of a loop.

#include <algorithm>
#include <cmath>
#include <map>

#include "passes/import/onnx/operators/common.h"
#include "passes/import/onnx/operators/ml.h"
#include "passes/import/regions.h"

namespace ingot::onnx_import {
namespace {

// How a feature can compare with a threshold. A node lists those that take its true branch.
enum Outcome : uint8_t { kBelow = 1, kSame = 2, kAbove = 4, kMissing = 8 };

// In the order of TreeEnsemble's numbers for them.
constexpr std::pair<std::string_view, int> kBranchModes[] = {
    {"BRANCH_LEQ", kBelow | kSame}, {"BRANCH_LT", kBelow},
    {"BRANCH_GTE", kAbove | kSame}, {"BRANCH_GT", kAbove},
    {"BRANCH_EQ", kSame},           {"BRANCH_NEQ", kBelow | kAbove | kMissing}};
constexpr int64_t kMembershipMode = std::size(kBranchModes);

struct TreeNode {
  int64_t feature = 0, outcomes = 0;
  double threshold = 0;
  int64_t if_true = -1, if_false = -1;  // Negative in a leaf.
};

struct Vote {
  int64_t node, target;
  double weight;
};

struct Forest {
  std::vector<TreeNode> nodes;
  Shape roots;
  std::vector<Vote> votes;
};

// Numbers that may be a list of floats, or a tensor under either name.
std::vector<double> TreeNumbers(const Call& call, const std::string& name) {
  for (const std::string& spelling : {name, name + "_as_tensor"}) {
    if (call.Has(spelling) && call.Attribute(spelling).tensor) {
      return call.TensorAttribute(spelling).value.constant()->Load().ToDoubles();
    }
  }
  return call.Floats(name);
}

void RequireOneEach(size_t count, std::initializer_list<size_t> sizes) {
  for (const size_t size : sizes)
    Require(size == count, "the lists that describe the trees differ in length");
}

// TreeEnsembleClassifier and TreeEnsembleRegressor, whose votes are attributes that start with
// `stem`.
Forest ForestByIds(const Call& call, const std::string& stem) {
  const Shape trees = call.Ints("nodes_treeids"), ids = call.Ints("nodes_nodeids"),
              features = call.Ints("nodes_featureids");
  const Shape yes = call.Ints("nodes_truenodeids"), no = call.Ints("nodes_falsenodeids");
  const Shape missing = call.Ints("nodes_missing_value_tracks_true", Shape(ids.size(), 0));
  const std::vector<double> thresholds = TreeNumbers(call, "nodes_values");
  const std::vector<std::string>& modes = call.Attribute("nodes_modes").strings;
  RequireOneEach(ids.size(), {trees.size(), features.size(), yes.size(), no.size(), missing.size(),
                              thresholds.size(), modes.size()});
  std::map<std::pair<int64_t, int64_t>, int64_t> positions;
  for (int64_t i = 0; i < ids.size(); ++i) positions[{trees[i], ids[i]}] = i;
  const auto find = [&](int64_t tree, int64_t id) {
    Require(positions.contains({tree, id}), "tree {} has no node {}", tree, id);
    return positions[{tree, id}];
  };

  Forest forest{std::vector<TreeNode>(ids.size())};
  for (int64_t i = 0; i < ids.size(); ++i) {
    if (i == 0 || trees[i] != trees[i - 1]) forest.roots.push_back(i);
    if (modes[i] == "LEAF") continue;
    const auto* mode = std::find_if(std::begin(kBranchModes), std::end(kBranchModes),
                                    [&](const auto& m) { return m.first == modes[i]; });
    Require(mode != std::end(kBranchModes), "'{}' is not a mode of a tree's node", modes[i]);
    forest.nodes[i] = {features[i], mode->second | (missing[i] != 0 ? kMissing : 0), thresholds[i],
                       find(trees[i], yes[i]), find(trees[i], no[i])};
  }
  const Shape vote_trees = call.Ints(stem + "_treeids"), leaves = call.Ints(stem + "_nodeids"),
              targets = call.Ints(stem + "_ids");
  const std::vector<double> weights = TreeNumbers(call, stem + "_weights");
  RequireOneEach(leaves.size(), {vote_trees.size(), targets.size(), weights.size()});
  for (size_t i = 0; i < leaves.size(); ++i)
    forest.votes.push_back({find(vote_trees[i], leaves[i]), targets[i], weights[i]});
  return forest;
}

// Makes node `at` a chain of tests, one for each of the next `members`. A NaN ends the set.
void ExpandMembership(Forest& forest, size_t at, const std::vector<double>& members, size_t& next) {
  forest.nodes[at].threshold = NAN;
  for (; next < members.size() && !std::isnan(members[next]); ++next) {
    const TreeNode rest = forest.nodes[at];
    forest.nodes[at].threshold = members[next];
    forest.nodes[at].if_false = static_cast<int64_t>(forest.nodes.size());
    at = forest.nodes.size();
    forest.nodes.push_back(rest);
  }
  ++next;
}

// TreeEnsemble, which lists branches and leaves apart.
Forest ForestByPositions(const Call& call) {
  const Shape features = call.Ints("nodes_featureids"), targets = call.Ints("leaf_targetids");
  const Shape yes = call.Ints("nodes_truenodeids"), yes_leaf = call.Ints("nodes_trueleafs");
  const Shape no = call.Ints("nodes_falsenodeids"), no_leaf = call.Ints("nodes_falseleafs");
  const Shape missing = call.Ints("nodes_missing_value_tracks_true", Shape(features.size(), 0));
  const std::vector<double> modes = TreeNumbers(call, "nodes_modes"),
                            thresholds = TreeNumbers(call, "nodes_splits");
  const std::vector<double> weights = TreeNumbers(call, "leaf_weights"),
                            members = TreeNumbers(call, "membership_values");
  const auto branches = static_cast<int64_t>(features.size());
  RequireOneEach(branches, {yes.size(), yes_leaf.size(), no.size(), no_leaf.size(), missing.size(),
                            modes.size(), thresholds.size()});
  RequireOneEach(targets.size(), {weights.size()});

  Forest forest{std::vector<TreeNode>(branches + targets.size()), call.Ints("tree_roots")};
  for (int64_t i = 0; i < targets.size(); ++i)
    forest.votes.push_back({branches + i, targets[i], weights[i]});
  size_t next_member = 0;
  for (int64_t i = 0; i < branches; ++i) {
    const int64_t mode = TruncateToInt(modes[i]);
    Require(mode >= 0 && mode <= kMembershipMode && yes[i] >= 0 && no[i] >= 0,
            "node {} of the trees is not valid", i);
    const int outcomes = mode == kMembershipMode ? kSame : kBranchModes[mode].second;
    forest.nodes[i] = {features[i], outcomes | (missing[i] != 0 ? kMissing : 0), thresholds[i],
                       yes[i] + (yes_leaf[i] != 0 ? branches : 0),
                       no[i] + (no_leaf[i] != 0 ? branches : 0)};
    if (mode == kMembershipMode) ExpandMembership(forest, i, members, next_member);
  }
  return forest;
}

// The most branches on the way to a leaf.
int64_t DepthOf(const Forest& forest) {
  int64_t depth = -1;
  for (Shape level = forest.roots; !level.empty(); ++depth) {
    Require(depth < static_cast<int64_t>(forest.nodes.size()), "a tree has a cycle");
    Shape next;
    for (const int64_t at : level) {
      Require(at >= 0 && at < forest.nodes.size(), "the trees have no node {}", at);
      if (forest.nodes[at].if_true >= 0)
        next.insert(next.end(), {forest.nodes[at].if_true, forest.nodes[at].if_false});
    }
    std::sort(next.begin(), next.end());
    level.assign(next.begin(), std::unique(next.begin(), next.end()));
  }
  return depth;
}

// The leaf that each sample reaches in each tree: [samples, trees].
Value Descend(const Forest& forest, Value x) {
  Builder& b = x.builder();
  Shape features, outcomes, children;
  std::vector<double> thresholds;
  for (const TreeNode& node : forest.nodes) {
    Require(node.feature >= 0 && node.feature < x.dim(1), "the input has no feature {}",
            node.feature);
    const auto self = static_cast<int64_t>(features.size());  // A leaf leads to itself.
    children.insert(children.end(), {node.if_true < 0 ? self : node.if_false,
                                     node.if_true < 0 ? self : node.if_true});
    features.push_back(node.feature);
    outcomes.push_back(node.outcomes);
    thresholds.push_back(node.threshold);
  }
  const Value feature_table = b.Ints(DType::kI32, features),
              outcome_table = b.Ints(DType::kU8, outcomes);
  const Value child_table = b.Ints(DType::kI32, children),
              threshold_table = FloatVector(b, x.dtype(), thresholds);
  const Value roots = Broadcast(b.Ints(DType::kI32, forest.roots),
                                {x.dim(0), static_cast<int64_t>(forest.roots.size())});
  return Repeat(b, DepthOf(forest), {roots}, [&](Value, const Values& carried) -> Values {
    const Value at = carried[0], value = GatherElements(x, Gather(feature_table, at, 0), 1);
    const Value threshold = Gather(threshold_table, at, 0);
    Value outcome = b.IntLiteral(DType::kU8, kAbove);
    outcome = Select(Less(value, threshold), static_cast<double>(kBelow), outcome);
    outcome = Select(Equal(value, threshold), static_cast<double>(kSame), outcome);
    outcome = Select(NotEqual(value, value), static_cast<double>(kMissing), outcome);
    const Value taken =
        Cast(NotEqual(And(outcome, Gather(outcome_table, at, 0)), 0.0), DType::kI32);
    return {Gather(child_table, at * 2.0 + taken, 0)};
  })[0];
}

// [samples, targets], before any post-transform.
Value ForestScores(const Call& call, const Forest& forest, int64_t targets,
                   std::string_view aggregate) {
  Builder& b = call.b();
  const Value x =
      FeaturesOf(call, call.input(0).dtype() == DType::kF64 ? DType::kF64 : DType::kF32);
  const Combine combine = aggregate == "MIN"   ? Combine::kMin
                          : aggregate == "MAX" ? Combine::kMax
                                               : Combine::kSum;
  Shape cells;
  std::vector<double> weights;
  for (const Vote& vote : forest.votes) {
    Require(vote.target >= 0 && vote.target < targets, "there is no target {}", vote.target);
    cells.push_back(vote.node * targets + vote.target);
    weights.push_back(vote.weight);
  }
  const Value neutral = b.Const(IdentityOf(combine, x.dtype()));
  const Value blank = Broadcast(neutral, {static_cast<int64_t>(forest.nodes.size()) * targets});
  const Value table = b.Add(op::Scatter{0, combine}, {blank, b.Ints(DType::kI32, cells),
                                                      FloatVector(b, x.dtype(), weights)});
  const Value leaves = Descend(forest, x);
  Value scores =
      Reduce(Gather(Stored(Reshape(table, {-1, targets})), leaves, 0), combine, {1}, false);
  if (combine != Combine::kSum) scores = Select(Equal(scores, neutral), 0.0, scores);
  if (aggregate == "AVERAGE") scores = scores / static_cast<double>(forest.roots.size());
  std::vector<double> base = TreeNumbers(call, "base_values");
  if (targets == 1 && base.size() == 2) base.pop_back();
  return base.empty() ? scores : scores + FloatVector(b, x.dtype(), base);
}

Results DefineTreeEnsemble(const Call& call) {
  constexpr std::string_view kAggregates[] = {"AVERAGE", "SUM", "MIN", "MAX"};
  const int64_t aggregate = call.Int("aggregate_function", 1);
  Require(aggregate >= 0 && aggregate < std::size(kAggregates),
          "'aggregate_function' must be 0 to 3");
  return PostTransformed(
      ForestScores(call, ForestByPositions(call), call.Int("n_targets"), kAggregates[aggregate]),
      PostTransformOf(call));
}

Results DefineTreeEnsembleRegressor(const Call& call) {
  const Value scores =
      ForestScores(call, ForestByIds(call, "target"), call.Int("n_targets", 1),
                   call.Choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"}));
  return Cast(PostTransformed(scores, PostTransformOf(call)), DType::kF32);
}

Results DefineTreeEnsembleClassifier(const Call& call) {
  constexpr std::string_view kLabels = "classlabels_int64s";
  Forest forest = ForestByIds(call, "class");
  const auto classes = static_cast<int64_t>(
      call.Has(kLabels) ? call.Attribute(kLabels).ints.size()
                        : call.Attribute("classlabels_strings").strings.size());
  const auto all_votes = [&](auto holds) {
    return std::all_of(forest.votes.begin(), forest.votes.end(), holds);
  };
  if (classes != 2 ||
      !all_votes([&](const Vote& vote) { return vote.target == forest.votes[0].target; })) {
    const Value scores = Cast(ForestScores(call, forest, classes, "SUM"), DType::kF32);
    return {ClassLabels(call, kLabels, PositionOfMax(scores, 1)),
            PostTransformed(scores, PostTransformOf(call))};
  }
  // With two classes, exporters give one score: the second's probability, or else its margin.
  for (Vote& vote : forest.votes) vote.target = 0;
  const Value score = Cast(ForestScores(call, forest, 1, "SUM"), DType::kF32);
  if (all_votes([](const Vote& vote) { return vote.weight >= 0; })) {
    return {ClassLabels(call, kLabels, Greater(score, 0.5)), Concat({1.0 - score, score}, 1)};
  }
  return {ClassLabels(call, kLabels, Greater(score, 0.0)),
          PostTransformed(Concat({-score, score}, 1), PostTransformOf(call))};
}

}  // namespace

Operators TreeOperators() {
  return {
      {"ai.onnx.ml.TreeEnsemble", 5, DefineTreeEnsemble},
      {"ai.onnx.ml.TreeEnsembleClassifier", 1, DefineTreeEnsembleClassifier,
       "A string label is given as its position"},
      {"ai.onnx.ml.TreeEnsembleRegressor", 1, DefineTreeEnsembleRegressor},
  };
}

}  // namespace ingot::onnx_import
