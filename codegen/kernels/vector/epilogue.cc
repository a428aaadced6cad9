#include "codegen/kernels/vector/epilogue.h"

#include <algorithm>
#include <cstring>

#include "codegen/kernels/vector/requantizer.h"

namespace ingot::simd {

std::optional<Epilogue> Epilogue::Of(const Graph& graph, const Simd& simd, const Node* anchor,
                                     ValueId output) {
  Epilogue epilogue(graph, simd);
  epilogue.anchor_ = anchor;
  epilogue.stores_ = output == graph.outputs[0];
  epilogue.output_ = {graph.type(output).dtype, Layout::Dense(graph, output), {}, "out"};
  if (!epilogue.Visit(output, anchor, [](Layout layout) { return layout; })) return {};
  if (anchor && !epilogue.OrderByAnchor()) return {};
  return epilogue;
}

std::optional<Epilogue> Epilogue::OfPart(const Graph& graph, const Simd& simd, const Node& concat,
                                         size_t operand) {
  const ValueId output = graph.outputs[0], part = concat.operands[operand];
  const int axis = concat.as<op::Concat>()->axis;
  op::Slice place{Shape(graph.type(part).rank(), 0), Shape(graph.type(part).rank(), 1),
                  graph.shape(part)};
  for (size_t i = 0; i < operand; ++i) place.start[axis] += graph.shape(concat.operands[i])[axis];
  Epilogue epilogue(graph, simd);
  const auto layout = ThroughView(graph, {place, {output}}, Layout::Dense(graph, output));
  if (!layout || !epilogue.Visit(part, nullptr, [](Layout same) { return same; })) return {};
  epilogue.output_ = {graph.type(output).dtype, *layout, {}, "out"};
  return epilogue;
}

bool Epilogue::VisitGather(const Node& node, const Pull& pull, Step& step) {
  // A narrow table has a kernel of its own, which keeps it so.
  const ValueInfo& table = graph_->values[node.operands[0]];
  if (table.is_stored() && table.constant->narrow() && IsFloat(table.type.dtype)) return false;
  const Shape& shape = graph_->shape(node.operands[0]);
  const int axis = node.as<op::Gather>()->axis;
  const int64_t outer = Product(std::span(shape).first(axis)),
                inner = Product(std::span(shape).subspan(axis + 1));
  auto data = LayoutOf(*graph_, node.operands[0]), indices = LayoutOf(*graph_, node.operands[1]);
  const auto axes = data ? data->axis.Split({outer, shape[axis], inner}) : std::nullopt;
  if (!axes || !indices || graph_->type(indices->source).dtype == DType::kU64) return false;
  data->axis = Axis::Join({(*axes)[0], Axis({{indices->axis.size(), 0}}), (*axes)[2]});
  indices->axis = Axis::Join({Axis({{outer, 0}}), indices->axis, Axis({{inner, 0}})});
  data = pull(*data);
  indices = pull(*indices);
  if (!data || !indices) return false;
  steps_.push_back(
      {Step::kIndex,
       {graph_->type(indices->source).dtype, *indices, {}, Substitute("i$0", steps_.size())}});
  step.kind = Step::kLoad;
  step.memory.layout = *data;
  step.memory.index = steps_.size() - 1;
  step.memory.choices = (*axes)[1];
  return true;
}

std::optional<int> Epilogue::Visit(ValueId value, const Node* anchor, const Pull& pull) {
  const Node* node = graph_->producer(value);
  if (node && IsView(node->op)) {
    if (node->operands.empty()) return {};
    return Visit(node->operands[0], anchor, [&](Layout layout) {
      const auto viewed = ThroughView(*graph_, *node, std::move(layout));
      return viewed ? pull(*viewed) : std::nullopt;
    });
  }
  const DType type = graph_->type(value).dtype;
  const auto layout = pull(Layout::Dense(*graph_, value));
  if (!layout || !simd_.Holds(type)) return {};
  for (size_t i = 0; i < steps_.size(); ++i) {
    const Layout& seen = steps_[i].memory.layout;
    if (steps_[i].kind != Step::kIndex && steps_[i].memory.index < 0 && seen.source == value &&
        seen.start == layout->start && seen.axis == layout->axis)
      return i;
  }
  Step step{.memory = {type, *layout}};
  const auto& constant = graph_->values[value].constant;
  if (!node && constant && constant->is_literal()) {
    step.kind = Step::kLiteral;
    step.formula = {simd_.Splat(CLiteral(constant->Load()), type), 0};
  } else if (!node) {
    step.kind = Step::kLoad;
  } else if (node->as<op::Gather>() && !IsPerElement(*graph_, *node)) {
    if (!VisitGather(*node, pull, step)) return {};
  } else if (node != anchor && !VisitOperands(*node, anchor, pull, step)) {
    return {};
  }
  step.memory.name = Substitute(stores_ ? "e$0" : "f$0", steps_.size());
  steps_.push_back(std::move(step));
  return steps_.size() - 1;
}

bool Epilogue::VisitOperands(const Node& node, const Node* anchor, const Pull& pull, Step& step) {
  const auto formula = FormulaOf(*graph_, node, simd_);
  if (!formula) return false;
  step.kind = Step::kFormula;
  step.formula = *formula;
  // A table is not read element by element.
  for (const ValueId operand : std::span(node.operands).subspan(node.as<op::Gather>() ? 1 : 0)) {
    const auto index = Visit(operand, anchor, [&](Layout layout) {
      const auto spread = ThroughBroadcast(graph_->shape(operand), graph_->shape(node.results[0]),
                                           std::move(layout));
      return spread ? pull(*spread) : std::nullopt;
    });
    if (!index) return false;
    step.operands.push_back(*index);
  }
  return true;
}

bool Epilogue::OrderByAnchor() {
  const auto is_anchor = [](const Step& step) { return step.kind == Step::kAnchor; };
  if (std::count_if(steps_.begin(), steps_.end(), is_anchor) != 1) return false;
  const Layout layout = std::find_if(steps_.begin(), steps_.end(), is_anchor)->memory.layout;
  Axis sorted = layout.axis;
  return Reorder(layout.axis, {&sorted}) && layout.start == 0 &&
         sorted == Layout::Dense(*graph_, layout.source).axis;
}

std::vector<Epilogue::Memory*> Epilogue::Memories() {
  std::vector<Memory*> memories;
  if (stores_) memories.push_back(&output_);
  for (Step& step : steps_) {
    if (step.reads()) memories.push_back(&step.memory);
  }
  return memories;
}

std::vector<const Epilogue::Memory*> Epilogue::Memories() const {
  const std::vector<Memory*> memories = const_cast<Epilogue*>(this)->Memories();
  return {memories.begin(), memories.end()};
}

std::vector<Axis> Epilogue::Operands() const {
  std::vector<Axis> axes;
  for (const Memory* memory : Memories()) axes.push_back(memory->layout.axis);
  return axes;
}

bool Epilogue::Reads(ValueId source) const {
  return std::any_of(steps_.begin(), steps_.end(),
                     [&](const Step& step) { return step.memory.layout.source == source; });
}

bool Epilogue::Reorder(const Axis& key, std::vector<Axis*> others) {
  for (Memory* memory : Memories()) others.push_back(&memory->layout.axis);
  if (!stores_) others.push_back(&output_.layout.axis);
  return SortDigits(Axis(key), others);
}

bool Epilogue::SetAxes(const Shape& sizes) {
  for (Memory* memory : Memories()) {
    const auto axes = memory->layout.axis.Split(sizes);
    if (!axes) return false;
    memory->axes = *axes;
  }
  return true;
}

// A constant that varies only along the vectors is stored the way that they read it.
bool Epilogue::IsPackable(const Memory& memory) const {
  constexpr int64_t kLargeRun = 1 << 16;
  if (memory.axes.back().is_contiguous() && memory.axes.back().size() > kLargeRun) return false;
  return graph_->values[memory.layout.source].is_stored() && !memory.is_uniform() &&
         memory.index < 0 &&
         std::all_of(
             memory.axes.begin(), memory.axes.end() - 1,
             [](const Axis& axis) { return axis.is_broadcast(); });
}

bool Epilogue::IsScattered(const Memory& memory) const {
  if (IsGatheredByLane(memory)) return true;
  const Axis& inner = memory.axes.back();
  if (simd_.is_scalar() || inner.size() == 1 || IsPackable(memory)) return false;
  if (inner.stride() != 0 && inner.stride() != 1) return true;
  return !inner.is_linear() && inner.digits().back().size % simd_.lanes() != 0;
}

bool Epilogue::IsGatheredByLane(const Memory& memory) const {
  return !simd_.is_scalar() && memory.index >= 0 &&
         !steps_[memory.index].memory.axes.back().is_broadcast();
}

int Epilogue::arithmetic_cost() const {
  int cost = 0;
  for (const Step& step : steps_) cost += step.kind == Step::kFormula ? step.formula.cost : 0;
  return cost;
}

int Epilogue::cost() const {
  int cost = arithmetic_cost();
  for (const Memory* memory : Memories()) {
    if (IsScattered(*memory)) cost += 2 * simd_.lanes();
    for (size_t i = 0; i + 1 < memory->axes.size(); ++i)
      cost += memory->axes[i].is_linear() ? 0 : 8;
  }
  return cost;
}

bool Epilogue::reads_lane_by_lane() const {
  const auto memories = Memories();
  return std::any_of(memories.begin(), memories.end(),
                     [&](const Memory* memory) { return IsScattered(*memory); });
}

void Epilogue::AllowInPlace(KernelCode& code) const {
  code.inputs.resize(graph_->inputs.size());
  std::vector<ValueId> read_by_anchor;
  if (const Node* anchor = anchor_) {
    for (const ValueId id : anchor->operands) {
      const auto layout = LayoutOf(*graph_, id);
      if (!layout) return;
      read_by_anchor.push_back(layout->source);
    }
  }
  for (size_t i = 0; i < graph_->inputs.size(); ++i) {
    const ValueId input = graph_->inputs[i];
    bool in_place = std::count(read_by_anchor.begin(), read_by_anchor.end(), input) == 0 &&
                    graph_->type(input).bytes() == graph_->type(graph_->outputs[0]).bytes();
    for (const Memory* memory : Memories()) {
      if (memory->layout.source != input) continue;
      in_place &= memory->index < 0 && memory->layout.start == 0 &&
                  memory->layout.axis == output() && SizeOf(memory->type) == SizeOf(output_.type);
    }
    // Tiles are not written in address order, so the output cannot overlap at an offset.
    if (in_place) code.inputs[i] = {.rows_independent = true};
  }
}

void Epilogue::Pack(Memory& memory, Arguments& arguments) const {
  const Axis inner = memory.axes.back();
  const int64_t size = SizeOf(memory.type), start = memory.layout.start;
  const auto fill = [=, constant = *graph_->values[memory.layout.source].constant](char* packed) {
    const Tensor tensor = constant.Load();
    for (int64_t i = 0; i < inner.size(); ++i) {
      std::memcpy(packed + i * size, tensor.bytes().data() + (start + inner.Offset(i)) * size,
                  size);
    }
  };
  memory.argument =
      arguments.Add<char>(RoundUp(inner.size(), simd_.lanes()) * size, simd_.bytes(), fill);
  memory.layout.start = 0;
  memory.axes.back() = Axis({{inner.size(), 1}});
  memory.is_padded = true;
}

void Epilogue::Plan(Arguments& arguments) {
  output_.argument = arguments.Output();
  for (Step& step : steps_) {
    if (step.formula.sum && arguments.facts().contains(kLinearSums))
      step.formula = LinearSum(*step.formula.sum, step.memory.type, simd_);
    if (const Formula& formula = step.formula; formula.fill_table) {
      step.memory.argument = arguments.Add(formula.table_words, simd_.bytes(), formula.fill_table);
    }
    if (!step.reads()) continue;
    if (IsPackable(step.memory)) {
      Pack(step.memory, arguments);
    } else {
      step.memory.argument = arguments.Of(step.memory.layout.source);
    }
  }
}

void Epilogue::Declare(CWriter& c) const {
  if (stores_)
    c.Line("$type* const out = ($type*)$output + $start;", "type"_a = CType(output_.type),
           "output"_a = output_.argument, "start"_a = output_.layout.start);
  for (const Step& step : steps_) {
    if (step.formula.fill_table)
      c.Line("const int32_t* const $name = $table;", "name"_a = step.memory.name,
             "table"_a = step.memory.argument);
    if (!step.reads()) continue;
    const Memory& m = step.memory;
    c.Line(m.is_uniform() ? "const $type $name = ((const $type*)$argument)[$start];"
                          : "const $type* const $name = (const $type*)$argument + $start;",
           "type"_a = CType(m.type), "name"_a = m.name, "argument"_a = m.argument,
           "start"_a = m.layout.start);
  }
}

void Epilogue::Seek(CWriter& c, const Place& origin) const {
  for (const Memory* memory : Memories()) {
    if (memory != &output_ && memory->is_uniform()) continue;
    std::vector<std::string> terms = {memory->name};
    for (size_t i = 0; i < origin.size(); ++i) {
      if (memory->axes[i].is_linear()) terms.push_back(memory->axes[i].Offset(origin[i]));
    }
    c.Line("$qualifier$type* const ${name}_at = $address;",
           "qualifier"_a = memory == &output_ ? "" : "const ", "type"_a = CType(memory->type),
           "name"_a = memory->name, "address"_a = Sum(terms));
  }
}

std::string Epilogue::Address(const Memory& memory, const Place& origin, const Place& delta) const {
  std::vector<std::string> terms;
  for (size_t i = 0; i < origin.size(); ++i) {
    const Axis& axis = memory.axes[i];
    terms.push_back(axis.Offset(axis.is_linear() ? delta[i] : Sum({origin[i], delta[i]})));
  }
  if (memory.index >= 0) terms.push_back(memory.choices.Offset(Substitute("v$0", memory.index)));
  const std::string offset = Sum(terms);
  return Substitute(offset == "0" ? "${name}_at" : "${name}_at + ($offset)", "name"_a = memory.name,
                    "offset"_a = offset);
}

void Epilogue::Prefetch(CWriter& c, const Place& origin, const Place& delta) const {
  for (const Memory* memory : Memories()) {
    const bool is_shared = memory->is_uniform();
    if (is_shared && memory != &output_) continue;
    if (is_shared || memory->is_padded || memory->index >= 0) {
      c.Line("(void)$0_at;", memory->name);
    } else {
      c.Line("__builtin_prefetch($0, $1, 2);", Address(*memory, origin, delta),
             +(memory == &output_));
    }
  }
}

std::optional<int64_t> Epilogue::Distance(const Place& from, const Place& to) const {
  int64_t distance = 0;
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i] != to[i] && !output_.axes[i].is_linear()) return {};
    distance += (std::stoll(to[i]) - std::stoll(from[i])) * output_.axes[i].stride();
  }
  return distance;
}

void Epilogue::DeclareChoice(CWriter& c, int step, const Place& origin, const Place& delta) const {
  const Memory& m = steps_[step].memory;
  c.Line("const int64_t u$0 = $1;", step,
         m.is_uniform() ? m.name : "*(" + Address(m, origin, delta) + ")");
  DeclareIndex(c, Substitute("v$0", step),
               Substitute("u$0 < 0 ? 0 : u$0 < $1 ? u$0 : $1", step,
                          steps_[step + 1].memory.choices.size() - 1));
}

std::string Epilogue::Load(CWriter& c, const Memory& memory, const Place& origin, Place delta,
                           int64_t count) const {
  if (memory.is_uniform()) return simd_.Splat(memory.name, memory.type);
  if (IsGatheredByLane(memory)) {
    delta.back() = Sum({delta.back(), "lane"});
    c.Line("$0 $1_lanes = {0};", simd_.Type(memory.type), memory.name);
    c.Line("#pragma GCC unroll 16");
    c.Block(Substitute("for (int lane = 0; lane < $0; ++lane)", count), [&] {
      DeclareChoice(c, memory.index, origin, delta);
      c.Line("$0_lanes[lane] = *($1);", memory.name, Address(memory, origin, delta));
    });
    return memory.name + "_lanes";
  }
  if (IsScattered(memory)) {
    delta.back() = Sum({delta.back(), "lane"});
    c.Line("$type ${name}_lanes[$lanes] = {0};", "type"_a = CType(memory.type),
           "name"_a = memory.name, "lanes"_a = simd_.lanes());
    c.Line("for (int lane = 0; lane < $count; ++lane) ${name}_lanes[lane] = *($address);",
           "count"_a = count, "name"_a = memory.name, "address"_a = Address(memory, origin, delta));
    return simd_.Load(memory.name + "_lanes", simd_.lanes(), memory.type);
  }
  const std::string address = Address(memory, origin, delta);
  if (memory.axes.back().stride() == 0) return simd_.Splat("*(" + address + ")", memory.type);
  return simd_.Load(address, memory.is_padded ? simd_.lanes() : count, memory.type);
}

void Epilogue::Store(CWriter& c, std::string_view value, const Place& origin, Place delta,
                     int64_t count) const {
  if (!IsScattered(output_)) {
    c.Raw(simd_.Store(Address(output_, origin, delta), value, count, output_.type));
    return;
  }
  delta.back() = Sum({delta.back(), "lane"});
  c.Line("#pragma GCC unroll 16");
  c.Line("for (int lane = 0; lane < $count; ++lane) *($address) = ($type)$value[lane];",
         "count"_a = count, "address"_a = Address(output_, origin, delta),
         "type"_a = CType(output_.type), "value"_a = value);
}

void Epilogue::Compute(CWriter& c, std::string_view value, const Place& origin, const Place& delta,
                       int64_t count, std::string_view variable) const {
  c.Block("", [&] {
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Step& step = steps_[i];
      if (step.kind == Step::kIndex) {
        if (!IsGatheredByLane(steps_[i + 1].memory)) DeclareChoice(c, i, origin, delta);
        continue;
      }
      std::string names[3];
      for (size_t j = 0; j < step.operands.size(); ++j)
        names[j] = Substitute("v$0", step.operands[j]);
      const std::string expression =
          step.kind == Step::kAnchor ? std::string(value)
          : step.kind == Step::kLoad
              ? Load(c, step.memory, origin, delta, count)
              : Substitute(step.formula.text, "a"_a = names[0], "b"_a = names[1], "c"_a = names[2],
                           "table"_a = step.memory.name);
      c.Line("const $type v$i = $value;", "type"_a = simd_.Type(step.memory.type), "i"_a = i,
             "value"_a = expression);
    }
    const std::string result = Substitute("v$0", steps_.size() - 1);
    variable.empty() ? Store(c, result, origin, delta, count)
                     : c.Line("$variable = $value;", "variable"_a = variable, "value"_a = result);
  });
}

}  // namespace ingot::simd
