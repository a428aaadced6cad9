#include "passes/memory/program.h"

#include <algorithm>
#include <utility>

#include "passes/group/partition.h"
#include "passes/memory/row_chain.h"

namespace ingot {
namespace {

using Refs = std::vector<Ref>;

// Where a slice starts in its operand, in elements, if it is one contiguous run.
std::optional<int64_t> ContiguousStart(const op::Slice& slice, const Shape& from) {
  const Shape strides = StridesOf(from), dense = StridesOf(slice.shape);
  int64_t start = 0;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (slice.shape[axis] > 1 && slice.step[axis] * strides[axis] != dense[axis])
      return std::nullopt;
    start += slice.start[axis] * strides[axis];
  }
  return start;
}

class ProgramBuilder {
 public:
  explicit ProgramBuilder(const ProgramOptions& options) : options_(options) {}

  Program Build(const Model& model) {
    const Graph& graph = model.graph;
    Refs arguments;
    for (int i = 0; i < graph.inputs.size(); ++i) {
      const TensorType& type = graph.type(graph.inputs[i]);
      arguments.push_back(Fresh(type));
      if (i >= model.inputs.size()) {
        program_.states.push_back(arguments[i].buffer);
      } else if (options_.external_io) {
        program_.inputs.push_back({program_.AddBuffer({type, Space::kInput, {}, i})});
        Copy(program_.inputs[i], arguments[i], type.bytes());
      } else {
        program_.inputs.push_back(arguments[i]);
      }
    }
    const Refs results = Flatten(graph, arguments);
    for (int i = 0; i < model.outputs.size(); ++i) {
      const TensorType& type = graph.type(graph.outputs[i]);
      const Ref output = options_.external_io
                             ? Ref{program_.AddBuffer({type, Space::kOutput, {}, i})}
                             : Fresh(type);
      Copy(results[i], output, type.bytes());
      program_.outputs.push_back(output);
    }
    CarryOver({results.begin() + model.outputs.size(), results.end()},
              {arguments.begin() + model.inputs.size(), arguments.end()});
    for (const BufferId state : program_.states) StoreEarly(state);
    return std::move(program_);
  }

 private:
  Ref Fresh(TensorType type) { return {program_.AddBuffer({std::move(type)})}; }
  TensorType TypeOf(Ref ref) const { return program_.buffers[ref.buffer].type; }

  void Copy(Ref from, Ref to, int64_t bytes) {
    program_.steps.push_back(
        {.kind = Step::kCopy, .inputs = {from}, .outputs = {to}, .bytes = bytes});
  }

  Ref CopyOf(Ref from) {
    const Ref to = Fresh(TypeOf(from));
    Copy(from, to, TypeOf(from).bytes());
    return to;
  }

  // Copies each of `values` to the address of the matching one of `places`, as if all at once, and
  // gives the buffers that then lie there.
  Refs CarryOver(Refs values, const Refs& places) {
    for (size_t i = 0; i < values.size(); ++i) {
      const bool is_another_place =
          values[i] != places[i] && std::count(places.begin(), places.end(), values[i]) > 0;
      if (is_another_place) values[i] = CopyOf(values[i]);
    }
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = CopyOf(values[i]);
      program_.buffers[values[i].buffer].twin = places[i].buffer;
      program_.buffers[places[i].buffer].twin = values[i].buffer;
    }
    return values;
  }

  // Moves the copy that renews `state` up to where its old value is last read, and has later steps
  // read the new value there. Otherwise every state would be held twice at the end of a run.
  void StoreEarly(BufferId state) {
    std::vector<Step>& steps = program_.steps;
    const Ref home{program_.buffers[state].twin};
    const auto copy = std::find_if(steps.rbegin(), steps.rend(),
                                   [&](const Step& step) { return step.outputs == Refs{home}; })
                          .base() -
                      1;
    const Ref source = copy->inputs[0];
    // Such a buffer's address is decided by control flow, or by another state.
    if (program_.buffers[source.buffer].twin >= 0) return;
    const auto has = [](const Refs& refs, BufferId id) {
      return std::any_of(refs.begin(), refs.end(), [&](Ref ref) { return ref.buffer == id; });
    };
    auto place = steps.begin();
    bool must_follow = false;
    int depth = 0;
    for (auto step = steps.begin(); step != copy; ++step) {
      depth += step->kind == Step::kIf || step->kind == Step::kLoop ? 1
               : step->kind == Step::kEnd                           ? -1
                                                                    : 0;
      // A run that fails must leave the state as it was.
      must_follow = must_follow || has(step->inputs, state) || has(step->outputs, source.buffer) ||
                    step->kind == Step::kCall || step->kind == Step::kCheck;
      if (depth == 0 && std::exchange(must_follow, false)) place = step + 1;
    }
    std::rotate(place, copy, copy + 1);
    for (auto step = place + 1; step != steps.end(); ++step)
      std::replace(step->inputs.begin(), step->inputs.end(), source, home);
  }

  Refs Flatten(const Graph& graph, const Refs& arguments) {
    Refs refs(graph.values.size());
    for (size_t i = 0; i < arguments.size(); ++i) refs[graph.inputs[i]] = arguments[i];
    const auto locate = [&](const std::vector<ValueId>& ids) {
      Refs found;
      for (const ValueId id : ids) {
        const ValueId storage = StorageOf(graph, id);
        const ValueInfo& value = graph.values[storage];
        if (refs[storage].buffer < 0)
          refs[storage] = {program_.AddBuffer({value.type, Space::kWeights, value.constant})};
        found.push_back(refs[storage]);
      }
      return found;
    };
    for (Task& task : options_.partition(graph)) {
      const Refs inputs = locate(task.inputs);
      const Refs outputs = task.control ? AddControl(task.control->op, inputs)
                                        : Refs{AddGroup(std::move(task.group), inputs)};
      for (size_t i = 0; i < outputs.size(); ++i) refs[task.outputs[i]] = outputs[i];
    }
    return locate(graph.outputs);
  }

  Ref AddGroup(Graph group, const Refs& inputs) {
    const Ref output = Fresh(group.type(group.outputs[0]));
    if (options_.views_as_copies && group.nodes.size() == 1 && AddCopies(group, inputs, output))
      return output;
    program_.steps.push_back({.kind = Step::kKernel,
                              .inputs = inputs,
                              .outputs = {output},
                              .group = static_cast<int32_t>(program_.groups.size())});
    program_.groups.push_back(std::move(group));
    return output;
  }

  // Does a group of one node by copies, if it only moves contiguous runs.
  bool AddCopies(const Graph& group, const Refs& inputs, Ref output) {
    const Node& node = group.nodes[0];
    const TensorType& type = group.type(node.results[0]);
    const auto source = [&](ValueId id) {
      const size_t input =
          std::find(group.inputs.begin(), group.inputs.end(), id) - group.inputs.begin();
      return input < group.inputs.size() ? inputs[input]
                                         : Ref{program_.AddBuffer({group.type(id), Space::kWeights,
                                                                   group.values[id].constant})};
    };
    if (const auto* slice = node.as<op::Slice>()) {
      const auto start = ContiguousStart(*slice, group.shape(node.operands[0]));
      if (start)
        Copy({source(node.operands[0]).buffer, *start * SizeOf(type.dtype)}, output, type.bytes());
      return start.has_value();
    }
    const auto* concat = node.as<op::Concat>();
    if (concat == nullptr || Product(std::span(type.shape).first(concat->axis)) != 1) return false;
    for (const ValueId part : node.operands) {
      Copy(source(part), output, group.type(part).bytes());
      output.offset += group.type(part).bytes();
    }
    return true;
  }

  Refs AddControl(const Op& op, const Refs& inputs) {
    if (const auto* branch = std::get_if<op::If>(&op)) return AddIf(*branch, inputs);
    if (const auto* loop = std::get_if<op::Loop>(&op)) return AddLoop(*loop, inputs);
    if (const auto* check = std::get_if<op::Check>(&op)) {
      program_.steps.push_back({.kind = Step::kCheck, .inputs = inputs, .fault = check->fault});
      return inputs;
    }
    const auto& call = std::get<op::Call>(op);
    Step step{.kind = Step::kCall, .inputs = inputs, .function = call.function};
    for (const TensorType& type : call.results) step.outputs.push_back(Fresh(type));
    return program_.steps.emplace_back(std::move(step)).outputs;
  }

  Refs AddIf(const op::If& branch, const Refs& inputs) {
    const Refs arguments(inputs.begin() + 1, inputs.end());
    program_.steps.push_back({.kind = Step::kIf, .inputs = {inputs[0]}});
    Refs results = Flatten(*branch.then_branch, arguments);
    for (Ref& result : results) result = CopyOf(result);
    program_.steps.push_back({.kind = Step::kElse, .inputs = results});
    results = CarryOver(Flatten(*branch.else_branch, arguments), results);
    program_.steps.push_back({.kind = Step::kEnd, .inputs = results});
    return results;
  }

  Refs AddLoop(const op::Loop& loop, Refs inputs) {
    const size_t count = loop.body->outputs.size();  // The condition and the carried values.
    for (size_t i = 0; i < count; ++i) inputs[i] = CopyOf(inputs[i]);
    const Refs carried(inputs.begin(), inputs.begin() + count);
    program_.steps.push_back({.kind = Step::kLoop, .inputs = carried});
    const Refs next = CarryOver(Flatten(*loop.body, {inputs.begin() + 1, inputs.end()}), carried);
    program_.steps.push_back({.kind = Step::kEnd, .inputs = next});
    return {next.begin() + 1, next.end()};
  }

  const ProgramOptions& options_;
  Program program_;
};

}  // namespace

std::vector<int32_t> Step::Groups() const {
  std::vector<int32_t> groups;
  if (kind == kKernel) groups.push_back(group);
  if (kind != kChain) return groups;
  for (const RowChain::Stage& stage : chain->stages) groups.push_back(stage.group);
  return groups;
}

BufferId Program::AddBuffer(Buffer buffer) {
  buffer.alignment = SizeOf(buffer.type.dtype);
  buffers.push_back(std::move(buffer));
  return static_cast<BufferId>(buffers.size() - 1);
}

Program BuildProgram(const Model& model, const ProgramOptions& options) {
  return ProgramBuilder(options).Build(model);
}

}  // namespace ingot
