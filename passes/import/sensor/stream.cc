// Computes only the new positions of each layer, and keeps as state those that later layers read.

#include <algorithm>
#include <map>
#include <set>

#include "passes/import/sensor/sensor.h"
#include "passes/import/sensor/timeline.h"
#include "passes/ir/interpret/evaluate.h"

namespace ingot::sensor {
namespace {

class Streamer {
 public:
  Streamer(const Model& model, const Timeline& input)
      : model_(model),
        graph_(model.graph),
        timelines_(graph_.values.size()),
        values_(graph_.values.size()) {
    timelines_[graph_.inputs[0]] = input;
  }

  Model Run(std::vector<Diagnostic>& notes) {
    FindTimelines();
    FindNeeds();
    NoteWindows(notes);
    AddInputs();
    for (const Node& node : graph_.nodes) Add(node);
    std::vector<Value> outputs;
    for (const ValueId id : graph_.outputs) outputs.push_back(Whole(id));
    outputs.insert(outputs.end(), histories_.begin(), histories_.end());
    model_.graph = b_.Finish(outputs);
    return std::move(model_);
  }

 private:
  struct Versions {
    bool needs_whole = false;
    std::map<int64_t, Value> tails;  // Its last so many positions, for each count that is needed.
    Value whole;
    std::string_view obstacle;  // Why it does not slide, though an operand does.
  };

  const Timeline& line(ValueId id) const { return timelines_[id].value(); }
  int64_t Length(ValueId id) const { return graph_.shape(id)[line(id).axis]; }
  bool IsSteady(ValueId id) const { return timelines_[id] && line(id).steady == Length(id); }
  bool Slides(const Node& node) const {
    return node.results.size() == 1 && timelines_[node.results[0]];
  }

  // A history is renewed most cheaply where time is the outermost axis, so views of one have none.
  bool IsViewOfHistory(const Node& node) const {
    if (!IsAnyOf<op::Reshape, op::Transpose>(node.op)) return false;
    const ValueId source = node.operands[0];
    return Product(std::span(graph_.shape(source)).first(line(source).axis)) == 1;
  }

  void FindTimelines() {
    for (const Node& node : graph_.nodes) {
      if (std::ranges::none_of(node.operands,
                               [&](ValueId id) { return timelines_[id].has_value(); }))
        continue;
      const auto followed = FollowTimeline(graph_, node, timelines_);
      if (const auto* timeline = std::get_if<Timeline>(&followed)) {
        timelines_[node.results[0]] = *timeline;
      } else if (!node.results.empty()) {
        values_[node.results[0]].obstacle = std::get<std::string_view>(followed);
      }
    }
  }

  void NeedWhole(ValueId id) {
    if (IsSteady(id)) {
      values_[id].tails[Length(id)];
    } else {
      values_[id].needs_whole = true;
    }
  }

  // How many of a value's last positions each run computes.
  int64_t FreshCount(ValueId id) const {
    return std::min(values_[id].tails.rbegin()->first, line(id).step);
  }

  void FindNeeds() {
    for (const ValueId id : graph_.outputs) NeedWhole(id);
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      if (!Slides(*node) || values_[node->results[0]].needs_whole) {
        for (const ValueId id : node->operands) NeedWhole(id);
      }
      if (!Slides(*node) || values_[node->results[0]].tails.empty()) continue;
      const ValueId result = node->results[0];
      if (IsViewOfHistory(*node)) {
        values_[node->operands[0]].tails.insert(values_[result].tails.begin(),
                                                values_[result].tails.end());
        continue;
      }
      for (const ValueId id : node->operands) {
        if (timelines_[id]) values_[id].tails[line(result).Needs(FreshCount(result))];
      }
    }
  }

  void NoteWindows(std::vector<Diagnostic>& notes) const {
    std::set<std::string> noted;
    for (const Node& node : graph_.nodes) {
      const auto sliding = std::ranges::find_if(
          node.operands, [&](ValueId id) { return timelines_[id] && Length(id) > line(id).step; });
      if (sliding == node.operands.end() || node.results.empty()) continue;
      const Versions& result = values_[node.results[0]];
      const bool starts_padding = result.needs_whole && Slides(node) && IsSteady(*sliding);
      if ((result.obstacle.empty() && !starts_padding) || !noted.insert(node.origin).second)
        continue;
      notes.push_back({.severity = Severity::kNote,
                       .code = "runs-on-window",
                       .node = node.origin,
                       .message = fmt::format("this layer and those that read it run on the whole "
                                              "window of {} positions, because {}",
                                              Length(*sliding),
                                              starts_padding ? "it is padded at the window's start"
                                                             : result.obstacle)});
    }
  }

  Value Whole(ValueId id) {
    if (IsSteady(id)) return values_[id].tails.at(Length(id));
    return values_[id].whole ? values_[id].whole : b_.Const(graph_.values[id].constant.value());
  }

  Value AtRest(ValueId id, int64_t count) {
    return Slice(scratch_.Const(at_rest_.at(id)), line(id).axis, Length(id) - count, count);
  }

  // Makes the tails of a value from its new positions.
  void AddTails(ValueId id, Value fresh) {
    const int axis = line(id).axis;
    const int64_t computed = fresh.dim(axis);
    for (auto& [count, tail] : values_[id].tails) {
      if (count <= computed) {
        tail = Slice(fresh, axis, computed - count, count);
        continue;
      }
      const Value initial = AtRest(id, count);
      model_.states.emplace_back(initial.constant().value().Load());
      const Value kept = Slice(b_.Input(initial.type()), axis, computed, count - computed);
      tail = histories_.emplace_back(Concat({kept, fresh}, axis));
    }
  }

  void AddInputs() {
    const ValueId first = graph_.inputs[0];
    TensorType type = graph_.type(first);
    const auto& format = model_.inputs[0].quantization;
    at_rest_.emplace(first, Tensor::FromInts(type, std::vector(type.elements(),
                                                               format ? format->zero_point : 0)));
    type.shape[line(first).axis] = line(first).step;
    const Value fresh = b_.Input(type);
    for (const ValueId id : std::span(graph_.inputs).subspan(1))
      values_[id].whole = b_.Input(graph_.type(id));
    b_.SetOrigin(fmt::format("input '{}'", model_.inputs[0].name));
    AddTails(first, fresh);
  }

  Value LastPositions(const Node& node, int64_t count) {
    const Timeline& timeline = line(node.results[0]);
    std::vector<Value> operands;
    for (const ValueId id : node.operands)
      operands.push_back(timelines_[id] ? values_[id].tails.at(timeline.Needs(count)) : Whole(id));
    return b_.Add(ForLastPositions(node.op, timeline, count), operands);
  }

  void Add(const Node& node) {
    b_.SetOrigin(node.origin);
    if (!Slides(node) || values_[node.results[0]].needs_whole) {
      std::vector<Value> operands;
      for (const ValueId id : node.operands) operands.push_back(Whole(id));
      const std::vector<Value> results = b_.AddMany(node.op, operands);
      for (size_t i = 0; i < results.size(); ++i) values_[node.results[i]].whole = results[i];
    }
    if (!Slides(node) || values_[node.results[0]].tails.empty()) return;
    const ValueId result = node.results[0];
    std::vector<Tensor> resting;
    for (const ValueId id : node.operands)
      resting.push_back(timelines_[id] ? at_rest_.at(id)
                                       : graph_.values[id].constant.value().Load());
    at_rest_.emplace(result, Evaluate(node.op, resting).at(0));
    if (!IsViewOfHistory(node)) return AddTails(result, LastPositions(node, FreshCount(result)));
    for (auto& [count, tail] : values_[result].tails) tail = LastPositions(node, count);
  }

  Model model_;
  const Graph graph_;
  Timelines timelines_;
  std::vector<Versions> values_;
  std::map<ValueId, Tensor> at_rest_;  // What a window of real zeros gives.
  Builder b_{{.growth = 1}}, scratch_;
  std::vector<Value> histories_;  // The next values of the new states.
};

}  // namespace

Model Streamed(const Model& model, int axis, int64_t step, std::vector<Diagnostic>& notes) {
  const TensorType& type = model.graph.type(model.graph.inputs[0]);
  if (axis < 0) axis += type.rank();
  if (axis < 0 || axis >= type.rank() || step < 1 || step > type.shape[axis]) {
    throw Error({.code = code::kInvalidOption,
                 .input = model.inputs[0].name,
                 .message = fmt::format(
                     "--stream cannot take {} positions along that axis of input '{}', which is {}",
                     step, model.inputs[0].name, type.ToString()),
                 .hint = "give the axis of time, counted from 0, and a step of at most its size"});
  }
  return Streamer(model, {axis, step, type.shape[axis]}).Run(notes);
}

}  // namespace ingot::sensor
