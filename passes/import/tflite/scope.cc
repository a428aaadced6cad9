#include "passes/import/tflite/scope.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "passes/import/cut_hints.h"
#include "passes/import/tflite/operator.h"
#include "passes/ir/limits.h"
#include "passes/ir/narrow.h"

namespace ingot::tflite {
namespace {

// Between uint8 and the int8 that is lower by 128.
Value FlipSign(Value x) {
  if (x.dtype() == DType::kI8) return Apply(Fn::kXor, Cast(x, DType::kU8), 128.0);
  return Cast(Apply(Fn::kXor, x, 128.0), DType::kI8);
}

// The floats that a constant which is quantised in blocks stands for.
Value FromBlocks(Value stored, const TensorInfo& info, const Subgraph& graph) {
  const TensorInfo::Blocks& blocks = *info.blocks;
  if (blocks.size <= 0 || stored.dim(-1) % blocks.size != 0) {
    throw Error(
        {.code = code::kUnsupportedOperator,
         .message = fmt::format(
             "tensor '{}' is quantised in blocks that do not divide its last axis", info.name),
         .hint = "quantise the model per channel, or in blocks along that axis"});
  }
  Shape counts = stored.shape();
  counts.back() /= blocks.size;
  const auto per_block = [&](int32_t tensor) {
    if (tensor < 0) return Value();
    return Cast(Reshape(stored.builder().Const(graph.tensors[tensor].Load()), counts), DType::kF32);
  };
  const Value scales = per_block(blocks.scales);
  return Scaled(stored, scales, per_block(blocks.zero_points), {-1, blocks.size});
}

bool MayChangeVariables(const OperatorInfo& op) {
  return op.name == "ASSIGN_VARIABLE" || op.name == "IF" || op.name == "WHILE" ||
         op.name == "CALL" || op.name == "STABLEHLO_COMPOSITE";
}

}  // namespace

const Subgraph& SubgraphAt(const std::vector<Subgraph>& subgraphs, int64_t index) {
  if (index < 0 || index >= std::ssize(subgraphs)) {
    Fail(code::kInvalidModel, "the model has no subgraph {}", index);
  }
  return subgraphs[index];
}

std::string ResourceName(const OperatorInfo& var_handle) {
  enum { kContainer, kSharedName };
  return fmt::format("{}/{}", var_handle.options.String(kContainer),
                     var_handle.options.String(kSharedName));
}

std::string StateName(int64_t subgraph, int32_t tensor) {
  return fmt::format("{}:{}", subgraph, tensor);
}

std::string OwnStateName(int64_t subgraph, const OperatorInfo& op, size_t index) {
  return fmt::format("{}.{}", StateName(subgraph, op.outputs.at(0)), index);
}

bool IsShifted(const TensorInfo& tensor) {
  return !tensor.scales.empty() && tensor.dtype() == DType::kU8;
}

DType HeldType(const TensorInfo& tensor) {
  if (tensor.blocks || tensor.dtype() == DType::kF16) return DType::kF32;
  return IsShifted(tensor) ? DType::kI8 : tensor.dtype();
}

Value Held(Value stated, const TensorInfo& tensor) {
  if (stated.dtype() == DType::kF16) return Cast(stated, DType::kF32);
  return IsShifted(tensor) ? FlipSign(stated) : stated;
}

Value Stated(Value held, const TensorInfo& tensor) {
  if (tensor.dtype() == DType::kF16) return Cast(held, DType::kF16);
  return IsShifted(tensor) ? FlipSign(held) : held;
}

Scope::Scope(const std::vector<Subgraph>& subgraphs, int64_t index, ImportContext& context,
             Builder& b, Variables& variables)
    : subgraphs_(subgraphs),
      index_(index),
      graph_(SubgraphAt(subgraphs, index)),
      context_(context),
      b_(b),
      variables_(variables) {}

Scope::Scope(const Scope& caller, int64_t index, Builder& b, Variables& variables)
    : Scope(caller.subgraphs_, index, caller.context_, b, variables) {
  depth_ = caller.depth_ + 1;
  if (depth_ > limits::kSubgraphDepth) {
    Fail(code::kOverLimit, "subgraphs nest more than {} deep", limits::kSubgraphDepth);
  }
}

bool Scope::Holds(int32_t tensor) const {
  const TensorInfo& info = graph_.tensors[tensor];
  return slots_.contains(tensor) || info.is_variable || info.is_constant();
}

Slot Scope::Get(int32_t tensor) {
  if (const auto known = slots_.find(tensor); known != slots_.end()) return known->second;
  const TensorInfo& info = graph_.tensors[tensor];
  if (info.is_variable) return {.value = variables_[StateName(index_, tensor)]};
  if (!info.is_constant()) {
    Fail(code::kInvalidModel, "tensor '{}' is read before anything writes it", info.name);
  }
  const Value stored = b_.Const(info.Load());
  if (info.blocks) return slots_[tensor] = {.value = FromBlocks(stored, info, graph_)};
  if (!info.Is(Encoding::kComplex64)) return slots_[tensor] = {.value = Held(stored, info)};
  const auto part = [&](int index) { return Squeeze(Slice(stored, -1, index, 1), -1); };
  return slots_[tensor] = {.value = part(0), .imaginary = part(1)};
}

void Scope::Set(int32_t tensor, Slot slot) {
  const TensorInfo& info = graph_.tensors[tensor];
  if (slot.value && !info.Is(Encoding::kList)) {
    const DType held = HeldType(info), given = slot.value.dtype();
    if (given == DType::kF16) slot.value = Cast(slot.value, DType::kF32);
    if (info.dtype() == DType::kU8 && given != held && SizeOf(given) == 1 && IsInteger(given)) {
      slot = {.value = FlipSign(slot.value)};
    }
    if (slot.value.dtype() != held || info.Is(Encoding::kComplex64) != bool(slot.imaginary)) {
      Fail(code::kInvalidModel, "tensor '{}' is not declared as {}, which it receives", info.name,
           slot.imaginary ? "complex64" : DTypeName(given));
    }
  }
  if (info.is_variable && slot.value && !slots_.contains(tensor)) {
    variables_[StateName(index_, tensor)] = slot.value;
  } else {
    slots_[tensor] = std::move(slot);
  }
}

std::vector<bool> Scope::LiveOperators(const std::vector<int32_t>& wanted, bool all_effects) const {
  // For each tensor, the operators that give it a value or assign to the variable that it names.
  std::multimap<int32_t, size_t> writers;
  std::vector<size_t> pending;
  for (size_t i = 0; i < graph_.operators.size(); ++i) {
    const OperatorInfo& op = graph_.operators[i];
    for (const int32_t tensor : op.outputs) writers.emplace(tensor, i);
    if (op.name == "ASSIGN_VARIABLE" && !op.inputs.empty()) writers.emplace(op.inputs[0], i);
    if (all_effects && (op.outputs.empty() || MayChangeVariables(op))) pending.push_back(i);
  }
  const auto need = [&](const std::vector<int32_t>& tensors) {
    for (const int32_t tensor : tensors) {
      const auto [first, last] = writers.equal_range(tensor);
      for (auto it = first; it != last; ++it) pending.push_back(it->second);
      writers.erase(first, last);
    }
  };
  std::vector<bool> live(graph_.operators.size());
  for (need(wanted); !pending.empty();) {
    const size_t index = pending.back();
    pending.pop_back();
    if (!live[index]) need(graph_.operators[index].inputs);
    live[index] = true;
  }
  return live;
}

std::vector<std::string> Scope::LastComputed(std::vector<int32_t> wanted) const {
  std::map<int32_t, const OperatorInfo*> writers;
  for (const OperatorInfo& op : graph_.operators) {
    for (const int32_t tensor : op.outputs) writers[tensor] = &op;
  }
  std::vector<std::string> computed;
  std::set<int32_t> seen;
  for (size_t next = 0; next < wanted.size(); ++next) {
    const int32_t tensor = wanted[next];
    if (!seen.insert(tensor).second) continue;
    const auto slot = slots_.find(tensor);
    if (slot != slots_.end() && slot->second.value && !slot->second.imaginary &&
        !graph_.tensors[tensor].Is(Encoding::kList)) {
      if (!slot->second.value.constant()) computed.push_back(graph_.tensors[tensor].name);
    } else if (writers.contains(tensor)) {
      wanted.insert(wanted.end(), writers[tensor]->inputs.begin(), writers[tensor]->inputs.end());
    }
  }
  return computed;
}

std::string Scope::NodeName(size_t index) const {
  const std::string_view name = graph_.operators[index].name;
  return fmt::format("{}node {} ({})", index_ == 0 ? "" : fmt::format("subgraph {}, ", index_),
                     index, name.empty() ? "unknown" : name);
}

void Scope::ImportOperator(const OperatorInfo& info) {
  const Row& row = RowFor(info, context_.options());
  Operator(*this, info, row).Import();
}

std::vector<Slot> Scope::Run(const std::vector<Slot>& arguments, const std::vector<int32_t>& wanted,
                             bool all_effects) {
  if (arguments.size() != graph_.inputs.size()) {
    Fail(code::kInvalidModel, "subgraph {} takes {} inputs, but is given {}", index_,
         graph_.inputs.size(), arguments.size());
  }
  context_.TryNode({}, [] {});  // Even a call of an empty subgraph counts towards the limit.
  std::set<int32_t> failed;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i].value && arguments[i].variable.empty()) failed.insert(graph_.inputs[i]);
    slots_[graph_.inputs[i]] = {};
    Set(graph_.inputs[i], arguments[i]);
  }
  const std::string caller = b_.origin();
  const std::vector<bool> live = LiveOperators(wanted, all_effects);
  std::vector<Diagnostic> problems;
  for (size_t i = 0; i < live.size(); ++i) {
    if (!live[i]) continue;
    const OperatorInfo& op = graph_.operators[i];
    const std::string node = NodeName(i);
    b_.SetOrigin(node);
    if (const auto& note = context_.hooks().note_node)
      note(node, op.name, op.outputs.empty() ? "" : graph_.tensors.at(op.outputs[0]).name);
    bool done = std::none_of(op.inputs.begin(), op.inputs.end(),
                             [&](int32_t tensor) { return failed.contains(tensor); });
    // Problems are held back, because the caller of a loop's body may try another way.
    context_.TryNode(node, [&] {
      try {
        done ? ImportOperator(op) : void(RowFor(op, context_.options()));
      } catch (const Error& error) {
        if (IsFatal(error)) throw;
        done = false;
        for (const Diagnostic& diagnostic : error.diagnostics()) {
          problems.push_back(diagnostic);
          if (diagnostic.node.empty()) problems.back().node = node;
        }
      }
    });
    if (done) continue;
    failed.insert(op.outputs.begin(), op.outputs.end());
    for (const int32_t tensor : op.outputs) slots_.erase(tensor);
  }
  b_.SetOrigin(caller);
  if (!problems.empty()) {
    if (depth_ == 0) NameCutsInHints(problems, LastComputed(wanted));
    throw Error(std::move(problems));
  }
  std::vector<Slot> results;
  for (const int32_t tensor : wanted) {
    results.push_back(failed.contains(tensor) ? Slot{} : Get(tensor));
  }
  return results;
}

}  // namespace ingot::tflite
