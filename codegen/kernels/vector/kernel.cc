#include "codegen/kernels/vector/kernel.h"

#include <algorithm>
#include <set>

#include "codegen/kernels/vector/functions.h"

namespace ingot::simd {

std::string Arguments::Of(ValueId value) {
  const auto input = std::find(graph_.inputs.begin(), graph_.inputs.end(), value);
  if (input != graph_.inputs.end()) return At(input - graph_.inputs.begin());
  std::string& name = constants_[value];
  if (name.empty()) name = Add(BlockOf(*graph_.values[value].constant));
  return name;
}

std::string Arguments::Add(PackedBlock block) {
  blocks_.push_back(std::move(block));
  return At(graph_.inputs.size() + blocks_.size());
}

std::vector<PackedBlock> Arguments::blocks() const {
  std::vector<PackedBlock> sized = blocks_;
  for (PackedBlock& block : sized) {
    if (block.bytes == kUnsized) block.bytes = block.make().size();
  }
  return sized;
}

void Scratch::Declare(CWriter& c, std::string_view type, std::string_view name, int64_t bytes) {
  c.Line("$type* const $name = (void*)((char*)scratch + $offset);", "type"_a = type,
         "name"_a = name, "offset"_a = bytes_);
  bytes_ += RoundUp(bytes, alignment_);
}

bool HasEmptyTensor(const Graph& group) {
  return std::any_of(group.values.begin(), group.values.end(),
                     [](const ValueInfo& value) { return value.type.elements() == 0; });
}

std::vector<const Node*> AnchorsOf(const Graph& group) {
  if (HasEmptyTensor(group)) return {};
  std::vector<const Node*> anchors;
  for (const Node& node : group.nodes) {
    if (!IsPerElement(group, node) && !IsView(node.op)) anchors.push_back(&node);
  }
  return anchors;
}

const Node* AnchorOf(const Graph& group) {
  const std::vector<const Node*> anchors = AnchorsOf(group);
  return anchors.size() == 1 ? anchors[0] : nullptr;
}

Knob KnobOf(std::string name, std::vector<int64_t> choices, int64_t preferred) {
  choices.push_back(preferred);
  std::sort(choices.begin(), choices.end());
  choices.erase(std::unique(choices.begin(), choices.end()), choices.end());
  return {std::move(name), std::move(choices), preferred};
}

Knob KnobOf(std::string name, const std::vector<int64_t>& choices, int64_t preferred,
            const std::function<int64_t(int64_t)>& effect) {
  std::set<int64_t> effects = {effect(preferred)};
  std::vector<int64_t> distinct;
  for (const int64_t choice : choices) {
    if (effects.insert(effect(choice)).second) distinct.push_back(choice);
  }
  return KnobOf(std::move(name), std::move(distinct), preferred);
}

void Loop(CWriter& c, std::string_view variable, std::string_view begin, std::string_view end,
          int64_t step, const CWriter::Body& body) {
  const std::string advance =
      Substitute(step == 1 ? "++$i" : "$i += $step", "i"_a = variable, "step"_a = step);
  c.Block(Substitute("for (ptrdiff_t $i = $begin; $i < $end; $advance)", "i"_a = variable,
                     "begin"_a = begin, "end"_a = end, "advance"_a = advance),
          body);
}

void ForEachVector(CWriter& c, const Simd& simd, std::string_view variable, int64_t count,
                   const std::function<void(int64_t lanes)>& body) {
  const int64_t rest = count % simd.lanes(), whole = count - rest;
  if (whole > 0) {
    Loop(c, variable, "0", std::to_string(whole), simd.lanes(), [&] { body(simd.lanes()); });
  }
  if (rest == 0) return;
  c.Block("", [&] {
    DeclareIndex(c, variable, std::to_string(whole));
    body(rest);
  });
}

std::string AtMost(std::string_view value, std::string_view limit) {
  if (limit.empty()) return std::string(value);
  return Substitute("(($value) < ($limit) ? ($value) : ($limit))", "value"_a = value,
                    "limit"_a = limit);
}

void IfBelow(CWriter& c, std::string_view variable, std::string_view limit,
             const CWriter::Body& body) {
  if (limit.empty()) return body();
  c.Block(Substitute("if ($variable < $limit)", "variable"_a = variable, "limit"_a = limit), body);
}

void SkipGap(CWriter& c, const Reach& reach, std::string_view index) {
  if (reach.has_gaps()) c.Line("if ($0) continue;", reach.IsGap(index));
}

void DeclareIndex(CWriter& c, std::string_view name, std::string_view value) {
  c.Line("const ptrdiff_t $name = $value; (void)$name;", "name"_a = name, "value"_a = value);
}

}  // namespace ingot::simd
