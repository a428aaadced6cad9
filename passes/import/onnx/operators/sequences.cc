// A sequence is a list of values whose length is known at compile time; an optional is known to
// be full or empty. So these operators leave almost nothing to run.

#include <algorithm>

#include "passes/import/onnx/operators/common.h"
#include "passes/import/onnx/scope.h"
#include "passes/ir/limits.h"

namespace ingot::onnx_import {
namespace {

// Input `index` as a position in sequence 0, which may be up to `last`.
int64_t SequencePosition(const Call& call, int index, int64_t last) {
  const auto size = static_cast<int64_t>(call.sequence(0).size());
  const int64_t given = call.has(index) ? call.KnownInt(index, "a position in a sequence") : last;
  const int64_t position = given < 0 ? given + size : given;
  Require(position >= 0 && position <= last, "a sequence of {} has no position {}", size, given);
  return position;
}

int64_t LastPosition(const Call& call) { return static_cast<int64_t>(call.sequence(0).size()) - 1; }

Results DefineSequenceAt(const Call& call) {
  const std::vector<Value>& all = call.sequence(0);
  const auto like_first = [&](Value x) { return x.type() == all[0].type(); };
  if (!call.input(1).constant() && !all.empty() &&
      std::all_of(all.begin(), all.end(), like_first)) {
    const Value stack = Stack(all, 0);
    return Gather(stack, SignedIndicesInto(stack, 0, OnlyElement(call.input(1))), 0);
  }
  return all[SequencePosition(call, 1, LastPosition(call))];
}

Results DefineSequenceInsert(const Call& call) {
  std::vector<Value> all = call.sequence(0);
  all.insert(all.begin() + SequencePosition(call, 2, LastPosition(call) + 1), call.input(1));
  return Item::Sequence(all);
}

Results DefineSequenceErase(const Call& call) {
  std::vector<Value> all = call.sequence(0);
  all.erase(all.begin() + SequencePosition(call, 1, LastPosition(call)));
  return Item::Sequence(all);
}

Results DefineConcatFromSequence(const Call& call) {
  Require(!call.sequence(0).empty(), "the sequence is empty");
  return call.Flag("new_axis") ? Stack(call.sequence(0), call.Int("axis"))
                               : Concat(call.sequence(0), call.Int("axis"));
}

Results DefineSplitToSequence(const Call& call) {
  const Value x = call.input(0);
  const int64_t axis = call.Int("axis", 0);
  Shape sizes = call.has(1) ? call.KnownInts(1, "the sizes of a SplitToSequence") : Shape{1};
  if (!call.has(1) || call.input(1).rank() == 0) {
    const int64_t chunk = sizes[0];
    Require(chunk > 0, "the size of the parts must be positive");
    if (x.dim(axis) / chunk > limits::kModelNodes) {
      Fail(code::kOverLimit, "a sequence has more than {} tensors", limits::kModelNodes);
    }
    sizes.assign(x.dim(axis) / chunk, chunk);
    if (x.dim(axis) % chunk != 0) sizes.push_back(x.dim(axis) % chunk);
  }
  std::vector<Value> parts = SplitBySizes(x, axis, sizes);
  if (!call.has(1) && !call.Flag("keepdims", true)) {
    for (Value& part : parts) part = Squeeze(part, axis);
  }
  return Item::Sequence(parts);
}

Results DefineSequenceMap(const Call& call) {
  const GraphDef& body = call.Subgraph("body");
  const size_t count = call.sequence(0).size();
  std::vector<Item> results(body.outputs.size(), Item::Sequence({}));
  for (size_t i = 0; i < count; ++i) {
    std::vector<Item> arguments = call.items();
    for (Item& argument : arguments) {
      if (argument.kind != Item::Kind::kSequence) continue;
      Require(argument.sequence.size() == count, "the sequences differ in length");
      argument = Item(argument.sequence[i]);
    }
    const std::vector<Item> mapped = call.scope().RunSubgraph(body, arguments);
    for (size_t k = 0; k < results.size(); ++k) results[k].sequence.push_back(mapped[k].value);
  }
  return results;
}

Results DefineOptionalGetElement(const Call& call) {
  Require(call.has(0), "the optional is empty");
  return call.item(0);
}

}  // namespace

Operators SequenceOperators() {
  return {
      {"ConcatFromSequence", 11, DefineConcatFromSequence},
      {"Optional", 15, [](const Call& c) { return c.item(0); }},
      {"OptionalGetElement", 15, DefineOptionalGetElement},
      {"OptionalHasElement", 15,
       [](const Call& c) { return c.b().IntLiteral(DType::kBool, c.has(0)); }},
      {"SequenceAt", 11, DefineSequenceAt},
      {"SequenceConstruct", 11, [](const Call& c) { return Item::Sequence(c.inputs()); }},
      {"SequenceEmpty", 11, [](const Call&) { return Item::Sequence({}); }},
      {"SequenceErase", 11, DefineSequenceErase},
      {"SequenceInsert", 11, DefineSequenceInsert},
      {"SequenceLength", 11,
       [](const Call& c) { return c.b().IntLiteral(DType::kI64, LastPosition(c) + 1); }},
      {"SequenceMap", 17, DefineSequenceMap},
      {"SplitToSequence", 11, DefineSplitToSequence},
  };
}

}  // namespace ingot::onnx_import
