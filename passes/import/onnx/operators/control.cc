#include <algorithm>

#include "passes/import/onnx/operators/common.h"
#include "passes/import/onnx/operators/iteration.h"
#include "passes/import/onnx/scope.h"
#include "passes/import/regions.h"
#include "passes/import/varying_ports.h"

namespace ingot::onnx_import {
namespace {

// A branch's results, or why it is not valid at these shapes.
struct BranchOutcome {
  std::vector<Item> items;
  std::vector<Diagnostic> problems;

  bool is_invalid() const {
    const auto invalid = [](const Diagnostic& d) {
      return d.code == code::kInvalidModel || d.code == kFollowOn;
    };
    return !problems.empty() && std::all_of(problems.begin(), problems.end(), invalid);
  }
};

BranchOutcome TryBranch(const Call& call, std::string_view name) {
  const GraphDef& graph = call.Subgraph(name);
  const std::string origin = call.b().origin();
  try {
    return {.items = call.scope().RunSubgraph(graph, {})};
  } catch (const Error& error) {
    if (!IsRecoverable(error)) throw;
    call.b().SetOrigin(origin);
    return {.problems = error.diagnostics()};
  }
}

// Both branches must import, except that one may be invalid: then choosing it fails at run time.
void CheckBranches(const Call& call, const BranchOutcome& yes, const BranchOutcome& no) {
  std::vector<Diagnostic> problems = yes.problems;
  problems.insert(problems.end(), no.problems.begin(), no.problems.end());
  if (problems.empty()) return;
  if (!(yes.is_invalid() && no.problems.empty()) && !(no.is_invalid() && yes.problems.empty())) {
    throw Error(std::move(problems));
  }
  call.scope().session().context.Report(
      {.severity = Severity::kWarning,
       .code = "invalid-branch",
       .node = call.b().origin(),
       .message = fmt::format(
           "the {} branch is not valid at these shapes; a run that takes it returns an error",
           yes.is_invalid() ? "then" : "else"),
       .notes = {fmt::format("{}: {}", problems[0].node, problems[0].message)}});
}

// The tensors of `items`, with each sequence spread out.
Values Flattened(const std::vector<Item>& items) {
  Values values;
  for (const Item& item : items) {
    if (item.value) values.push_back(item.value);
    values.insert(values.end(), item.sequence.begin(), item.sequence.end());
  }
  return values;
}

Results Regrouped(const Values& values, const std::vector<Item>& like) {
  Results items;
  auto next = values.begin();
  for (const Item& model : like) {
    Item& item = items.emplace_back(model.value ? *next++ : Value());
    item.kind = model.kind;
    item.narrow = model.narrow;
    for (size_t i = 0; i < model.sequence.size(); ++i) item.sequence.push_back(*next++);
  }
  return items;
}

bool HaveSameTypes(const Item& a, const Item& b) {
  const Values first = Flattened({a}), second = Flattened({b});
  const auto same = [](Value x, Value y) { return x.type() == y.type(); };
  return a.kind == b.kind &&
         std::equal(first.begin(), first.end(), second.begin(), second.end(), same);
}

bool HaveSameRanks(const Item& a, const Item& b) {
  return a.value && b.value && a.value.dtype() == b.value.dtype() &&
         a.value.rank() == b.value.rank();
}

// A decoder that has its cross-attention cached gives empty tensors for it, meaning "as before".
void KeepUnwrittenStates(const Call& call, std::vector<Item>& items) {
  if (call.scope().is_nested()) return;
  const StatePairs& states = call.scope().session().context.options().states;
  for (size_t i = 0; i < std::min(items.size(), call.node().outputs.size()); ++i) {
    Value& result = items[i].value;
    const std::optional<std::string> input = StateInputOf(states, call.node().outputs[i]);
    if (!input || !result || !result.constant() || result.elements() > 0) continue;
    if (const Value held = call.scope().Defined(*input)) result = held;
  }
}

Results DefineIf(const Call& call) {
  const Value condition = OnlyElement(call.input(0));
  if (const std::optional<double> known = KnownNumber(condition)) {
    return call.scope().RunSubgraph(call.Subgraph(*known != 0 ? "then_branch" : "else_branch"), {});
  }
  Region region(call.b());
  BranchOutcome yes = TryBranch(call, "then_branch");
  region.Otherwise();
  BranchOutcome no = TryBranch(call, "else_branch");
  CheckBranches(call, yes, no);
  KeepUnwrittenStates(call, yes.items);
  KeepUnwrittenStates(call, no.items);
  if (!yes.is_invalid() && !no.is_invalid() &&
      !std::equal(yes.items.begin(), yes.items.end(), no.items.begin(), no.items.end(),
                  HaveSameTypes)) {
    // Sizes may differ, unless the user can fix the condition, and with it every shape.
    try {
      call.Known(condition, "the shapes that an If gives");
    } catch (const Error& error) {
      const bool has_sizes = call.b().has_sizes() || error.diagnostic().code == code::kDynamicShape;
      if (!has_sizes || !std::ranges::equal(yes.items, no.items, HaveSameRanks)) throw;
    }
  }
  const Values if_true = Flattened(yes.items), if_false = Flattened(no.items);
  const Values results = region.Branch(condition, yes.is_invalid() ? nullptr : &if_true,
                                       no.is_invalid() ? nullptr : &if_false);
  return Regrouped(results, yes.is_invalid() ? no.items : yes.items);
}

// `x`, which has one element, in the rank that the body declares for its input.
Value AsDeclared(Value x, const GraphDef& body, size_t input) {
  const bool vector = input < body.inputs.size() && body.inputs[input].shape == Shape{1};
  return vector ? Reshape(x, {1}) : x;
}

Results DefineLoop(const Call& call) {
  const GraphDef& body = call.Subgraph("body");
  const Value yes = call.b().IntLiteral(DType::kBool, 1);
  const auto trip = [&](Value number, std::vector<Item> items) {
    items.insert(items.begin(), {AsDeclared(number, body, 0), AsDeclared(yes, body, 1)});
    return call.scope().RunSubgraph(body, items);
  };
  return Iterate(
      call,
      {.limit = call.has(0) ? Cast(OnlyElement(call.input(0)), DType::kI64) : Value(),
       .go = call.has(1) ? OnlyElement(call.input(1)) : yes,
       .initial = {call.items().begin() + std::min(2, call.input_count()), call.items().end()},
       .body = trip});
}

// Entry `index` of a list attribute whose entries are all 0 by default.
int64_t ScanOption(const Call& call, std::string_view name, size_t index) {
  const Shape values = call.Ints(name, {});
  return index < values.size() ? values[index] : 0;
}

Results DefineScan(const Call& call) {
  const int64_t states = call.input_count() - call.Int("num_scan_inputs");
  Require(states >= 0 && states < call.input_count(), "'num_scan_inputs' does not fit the inputs");
  Values scanned = call.inputs(static_cast<int>(states));
  for (size_t i = 0; i < scanned.size(); ++i) {
    scanned[i] = MoveAxis(scanned[i], ScanOption(call, "scan_input_axes", i), 0);
    if (ScanOption(call, call.opset() < 9 ? "directions" : "scan_input_directions", i) != 0)
      scanned[i] = Reverse(scanned[i], 0);
    CheckEqual(SizeAlong(scanned[i], 0), SizeAlong(scanned[0], 0), call.b());
  }
  const Value yes = call.b().IntLiteral(DType::kBool, 1);
  const auto trip = [&](Value number, std::vector<Item> items) {
    for (const Value x : scanned) items.emplace_back(Gather(x, Cast(number, DType::kI32), 0));
    items = call.scope().RunSubgraph(call.Subgraph("body"), items);
    items.insert(items.begin(), yes);
    return items;
  };
  const Value length = SizeAlong(scanned[0], 0).value(call.b());
  Results results =
      Iterate(call, {length, yes, {call.items().begin(), call.items().begin() + states}, trip});
  for (size_t i = 0; states + i < results.size(); ++i) {
    Value& y = results[states + i].value;
    if (ScanOption(call, "scan_output_directions", i) != 0) y = Reverse(y, 0);
    y = MoveAxis(y, 0, ScanOption(call, "scan_output_axes", i));
  }
  return results;
}

// In opset 8, every input and output had a batch axis first.
Results DefineBatchedScan(const Call& call) {
  if (call.has(0))
    Unsupported("Scan with 'sequence_lens' is not supported",
                "export the model for opset 9 or later");
  std::vector<Values> columns(call.output_count());
  for (int64_t row = 0; row < call.input(1).dim(0); ++row) {
    std::vector<Item> inputs;
    for (const Value x : call.inputs(1)) inputs.emplace_back(Pick(x, 0, row));
    const Call outputs = call.With(DefineScan(call.With(inputs)));
    for (int i = 0; i < columns.size(); ++i) columns[i].push_back(outputs.input(i));
  }
  Results results;
  for (const Values& column : columns) results.emplace_back(Stack(column, 0));
  return results;
}

}  // namespace

Operators ControlOperators() {
  return {
      {"If", 1, DefineIf,
       "If the condition is computed at run time, both branches give the same ranks"},
      {"Loop", 1, DefineLoop, "Sequences and shapes that change need a known number of trips"},
      {"Scan", 8, DefineBatchedScan},
      {"Scan", 9, DefineScan, "No `sequence_lens` (opset 8)"},
  };
}

}  // namespace ingot::onnx_import
