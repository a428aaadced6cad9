#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "passes/ir/graph.h"

namespace ingot {

class Builder;
struct SizeCache;

// A tensor in a graph that is being built. Cheap to copy; valid while its Builder lives. Accessors
// return copies, so nothing dangles as the graph grows.
class Value {
 public:
  Value() = default;
  Value(Builder* builder, ValueId id) : builder_(builder), id_(id) {}

  // False for a default Value, which stands for an absent optional operand. Using an absent value
  // throws `invalid-model`.
  explicit operator bool() const { return builder_ != nullptr; }
  Builder& builder() const;
  ValueId id() const { return id_; }

  TensorType type() const { return info().type; }
  DType dtype() const { return info().type.dtype; }
  Shape shape() const { return info().type.shape; }
  int rank() const { return info().type.rank(); }
  int64_t elements() const { return info().type.elements(); }
  // `axis` counted from the front; a negative one counts from the back. Throws if out of range.
  int Axis(int64_t axis) const;
  int64_t dim(int64_t axis) const { return info().type.shape[Axis(axis)]; }

  // Whether a size is decided at run time. The shape is then the largest: see passes/ir/varying.h.
  bool varies() const { return !info().extents.empty(); }
  bool varies(int64_t axis) const { return info().extent(Axis(axis)) >= 0; }
  // The int64 that holds the size of an axis that varies.
  Value extent(int64_t axis) const { return {builder_, info().extent(Axis(axis))}; }

  // The contents, if they are known at compile time.
  std::optional<Constant> constant() const { return info().constant; }
  // Whether it is a constant that no node computes.
  bool is_stored() const { return info().is_stored(); }
  // The operation that computes it, if that is a T.
  template <typename T>
  std::optional<T> As() const {
    const Node* node = producer();
    return node && node->as<T>() ? std::optional(*node->as<T>()) : std::nullopt;
  }
  bool Is(Fn fn) const { return As<op::Map>() == op::Map{fn}; }
  // An operand of the node that computes it.
  Value operand(int index) const { return {builder_, producer()->operands[index]}; }
  // Null for inputs and stored constants. Valid until the next node is added.
  const Node* producer() const;

  bool operator==(const Value&) const = default;

 private:
  const ValueInfo& info() const;

  Builder* builder_ = nullptr;
  ValueId id_ = -1;
};

// Which operations on constants become stored constants. The others stay nodes, though their
// contents remain available to the compiler.
struct FoldPolicy {
  int64_t always_bytes = 4096;  // Results up to this size.
  int64_t growth = 4;           // Results up to this many times the stored data that they replace.
};

// Makes a Graph. As each node is added, the builder checks it and infers its types, drops it if it
// does nothing, folds it if its operands are constant, and reuses an equal earlier node.
// passes/ir/build.h has the functions that most callers want.
class Builder {
 public:
  explicit Builder(FoldPolicy policy = {}) : policy_(policy) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Value Input(TensorType type);
  Value Const(const Constant& constant);
  Value Const(Tensor tensor) { return Const(Constant(std::move(tensor))); }
  // Data of rank 0 and 1. Scales, zero points and all else read from a model's tensors are data.
  Value Scalar(DType type, double value);
  Value Ints(DType type, const std::vector<int64_t>& values);
  // A number of rank 0 that is written into the kernel's code. See Constant::Literal.
  Value Literal(DType type, double value);
  Value IntLiteral(DType type, int64_t value);

  // Adds a node. Throws `invalid-model` or `over-limit`, and then leaves the builder usable.
  std::vector<Value> AddMany(Op op, const std::vector<Value>& operands);
  Value Add(Op op, const std::vector<Value>& operands) {
    return AddMany(std::move(op), operands).at(0);
  }
  // Adds all of `graph`'s nodes, with `arguments` for its inputs, and gives its outputs.
  std::vector<Value> Inline(const Graph& graph, const std::vector<Value>& arguments);

  // Names the model's node that the next nodes come from.
  void SetOrigin(std::string origin) { origin_ = std::move(origin); }
  const std::string& origin() const { return origin_; }

  // Takes the checks from the value `first` on out of the graph, and gives their results.
  std::vector<Value> TakeChecks(ValueId first);

  // Whether any size has been computed from run-time values.
  bool has_sizes() const { return size_cache_ != nullptr; }
  const FoldPolicy& policy() const { return policy_; }
  // All that has been added, needed or not.
  const Graph& graph() const { return graph_; }
  // The graph so far, without what `outputs` and the checks do not need. Every input stays.
  Graph Finish(const std::vector<Value>& outputs) const;

 private:
  friend class Value;
  friend class Size;

  Value NewValue(ValueInfo info);
  std::optional<Constant> Evaluated(const Op& op, const std::vector<Value>& operands,
                                    const TensorType& type);
  bool ShouldStore(const Op& op, const Constant& constant) const;

  FoldPolicy policy_;
  Graph graph_;
  std::string origin_;
  int64_t fold_steps_ = 0;
  std::unordered_map<const void*, ValueId> constants_;
  std::map<std::string, ValueId> literals_;
  std::set<ValueId> checks_;
  std::shared_ptr<SizeCache> size_cache_;
  std::unordered_multimap<size_t, int32_t> nodes_by_hash_;
};

}  // namespace ingot
