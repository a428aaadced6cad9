// Branches, loops, calls and variables.
#include "passes/import/regions.h"
#include "passes/import/tflite/operator.h"

namespace ingot::tflite {
namespace {

// A loop whose shapes change from one step to the next is unrolled, up to this many steps.
constexpr int kMostUnrolledSteps = 4096;

// What flows through a subgraph: its tensors, and every variable.
struct Flow {
  std::vector<Slot> slots;
  Variables variables;

  // Each place that holds a value. Resource handles have none: they are known at compile time.
  std::vector<Value*> Places() {
    std::vector<Value*> places;
    for (Slot& slot : slots) {
      for (Value* part : {&slot.value, &slot.imaginary}) {
        if (*part) places.push_back(part);
      }
    }
    for (auto& [name, value] : variables) places.push_back(&value);
    return places;
  }

  Values Contents() {
    Values values;
    for (const Value* place : Places()) values.push_back(*place);
    return values;
  }
  void Fill(const Values& values) {
    size_t next = 0;
    for (Value* place : Places()) *place = values.at(next++);
  }
};

// Without what is only known within one graph.
Slot Closed(const Operator& op, const Slot& slot) {
  if (slot.open_slice) {
    op.scope().context().RequireConstant(slot.open_slice->edge, "the size of a slice");
  }
  op.Require(slot.value || !slot.variable.empty(), "a subgraph's input or output has no value");
  return {.value = slot.value, .imaginary = slot.imaginary, .variable = slot.variable};
}

Flow Arguments(const Operator& op, int first) {
  Flow flow{.variables = op.scope().variables()};
  for (int i = first; i < op.inputs(); ++i) flow.slots.push_back(Closed(op, op.InSlot(i)));
  return flow;
}

Flow Called(const Operator& op, std::string_view option, Flow flow) {
  Builder& b = op.builder();
  flow.slots = Scope(op.scope(), op.Option<int32_t>(option), b, flow.variables).Run(flow.slots);
  for (Slot& slot : flow.slots) slot = Closed(op, slot);
  return flow;
}

Value SetResults(Operator& op, const Flow& flow) {
  op.Require(flow.slots.size() == op.outputs(), "the subgraph gives the wrong number of results");
  for (int i = 0; i < op.outputs(); ++i) op.SetOut(i, flow.slots[i]);
  op.scope().variables() = flow.variables;
  return {};
}

Value AsCondition(const Operator& op, Value value) {
  op.Require(value.dtype() == DType::kBool && value.elements() == 1,
             "the condition must be one bool");
  return Reshape(value, {});
}

bool IsTrue(Value constant) { return constant.constant()->Load().ToInts()[0] != 0; }

Value Call(Operator& op) { return SetResults(op, Called(op, "subgraph", Arguments(op, 0))); }

Value If(Operator& op) {
  const Value condition = AsCondition(op, op.In(0));
  if (condition.constant())
    return SetResults(op, Called(op, IsTrue(condition) ? "then" : "else", Arguments(op, 1)));
  Region region(op.builder());
  Flow flow = Called(op, "then", Arguments(op, 1));
  region.Otherwise();
  const Values yes = flow.Contents(), no = Called(op, "else", Arguments(op, 1)).Contents();
  op.Require(yes.size() == no.size(), "the branches give different results");
  flow.Fill(region.Branch(condition, &yes, &no));
  return SetResults(op, flow);
}

// Runs the loop's condition, which may change variables too.
Value Continues(const Operator& op, Flow& flow) {
  const Flow tested = Called(op, "cond", flow);
  op.Require(tested.slots.size() == 1, "the condition must be one bool");
  flow.variables = tested.variables;
  return AsCondition(op, tested.slots[0].value);
}

// For each value of `flow`, whether the body is declared to hand it on as it is.
std::vector<bool> DeclaredFixed(const Operator& op, const Flow& flow) {
  const Subgraph& body = op.scope().subgraph(op.Option<int32_t>("body"));
  op.Require(body.inputs.size() == flow.slots.size() && body.outputs.size() == flow.slots.size(),
             "the body must take and give what the loop does");
  std::vector<bool> fixed;
  for (size_t i = 0; i < flow.slots.size(); ++i) {
    const int parts = bool(flow.slots[i].value) + bool(flow.slots[i].imaginary);
    fixed.insert(fixed.end(), parts, body.inputs[i] == body.outputs[i]);
  }
  fixed.resize(fixed.size() + flow.variables.size());
  return fixed;
}

Flow AsLoop(const Operator& op, Value go, Flow flow) {
  const std::vector<bool> fixed = DeclaredFixed(op, flow);
  Region region(op.builder());
  Values values = flow.Contents(), initial;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!fixed[i]) values[i] = region.Carried(initial.emplace_back(values[i]));
  }
  flow.Fill(values);
  Flow inside = Called(op, "body", flow);
  Values next = {Continues(op, inside)};
  const Values after = inside.Contents();
  op.Require(after.size() == values.size(), "the body must take and give what the loop does");
  for (size_t i = 0; i < values.size(); ++i) {
    if (!fixed[i]) next.push_back(after[i]);
  }
  const Values last = region.Loop(go, initial, next);
  for (size_t i = 0, carried = 0; i < values.size(); ++i) {
    if (!fixed[i]) values[i] = last[carried++];
  }
  flow.Fill(values);
  return flow;
}

Value While(Operator& op) {
  Flow flow = Arguments(op, 0);
  Value go = Continues(op, flow);
  if (go.constant() && !IsTrue(go)) return SetResults(op, flow);
  try {
    return SetResults(op, AsLoop(op, go, flow));
  } catch (const Error& error) {
    const std::string& kind = error.diagnostic().code;
    if (kind != code::kDynamicShape && kind != code::kNeedsBound) throw;
    for (int step = 0; step < kMostUnrolledSteps && go.constant() && IsTrue(go); ++step) {
      flow = Called(op, "body", flow);
      go = Continues(op, flow);
    }
    if (!go.constant() || IsTrue(go)) throw;
    return SetResults(op, flow);
  }
}

Value& Variable(const Operator& op) {
  const auto found = op.scope().variables().find(op.InSlot(0).variable);
  op.Require(found != op.scope().variables().end(), "the variable is never given a value");
  return found->second;
}

Value VarHandle(Operator& op) {
  op.SetOut(0, Slot{.variable = ResourceName(op.info())});
  return {};
}

Value AssignVariable(Operator& op) {
  Variable(op) = op.In(1);
  return {};
}

}  // namespace

std::span<const Row> ControlRows() {
  static constexpr Row kRows[] = {
      {"ASSIGN_VARIABLE", kAny, AssignVariable, "", "A variable keeps its shape", 1},
      {"CALL", kAny | kComplex, Call, "subgraph"},
      // Initialisers run before any other operator is imported.
      {"CALL_ONCE", kAny, [](Operator&) { return Value(); }, "subgraph?", "Runs at compile time"},
      {"IF", kAny | kComplex, If, "then? else?", "Both branches give the same ranks"},
      {"READ_VARIABLE", kAny, [](Operator& op) { return Variable(op); }},
      {"STABLEHLO_COMPOSITE", kAny | kComplex, Call, "name? subgraph attributes? format? version?",
       "As its decomposition"},
      {"VAR_HANDLE", kAny, VarHandle, "container? name?"},
      {"WHILE", kAny | kComplex, While, "cond body?",
       "If shapes change between steps, at most 4096 steps, known at compile time"},
  };
  return kRows;
}

}  // namespace ingot::tflite
