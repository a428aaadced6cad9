#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "passes/import/context.h"
#include "passes/import/tflite/file.h"

namespace ingot::tflite {

// What is known about one of the file's tensors. A quantised uint8 tensor is held as int8, with
// values and zero point lower by 128, so that legacy models use the same kernels as any other.
// float16, and weights that are quantised in blocks, are held as float32.
struct Slot {
  Value value;
  Value imaginary;       // Of a complex tensor, whose real part is `value`.
  std::string variable;  // Of a resource handle, which has no value.

  // `value` is SPACE_TO_BATCH_ND of `dense`, with this block size on each axis. Convolutions carry
  // both forms, so that BATCH_TO_SPACE_ND finds a dilated convolution ready made.
  struct Batched {
    Value dense;
    Shape block;
  };
  std::optional<Batched> batched;

  // A slice whose size is decided at run time, and which so has no value: the part of `source`
  // before, or from, position `edge` of `axis`. TensorFlow writes an element of a tensor list by
  // joining two of these around it.
  struct OpenSlice {
    Value source, edge;
    int axis;
    bool is_prefix;
  };
  std::optional<OpenSlice> open_slice;
};

// The current value of everything that outlives a run, by name: resource variables, and the state
// tensors of recurrent layers.
using Variables = std::map<std::string, Value>;

// Throws `invalid-model` if there is no such subgraph.
const Subgraph& SubgraphAt(const std::vector<Subgraph>& subgraphs, int64_t index);

// Imports one call of a subgraph into a builder.
class Scope {
 public:
  // The model's main graph, or an initialiser.
  Scope(const std::vector<Subgraph>& subgraphs, int64_t index, ImportContext& context, Builder& b,
        Variables& variables);
  // A subgraph that an operator of `caller` calls.
  Scope(const Scope& caller, int64_t index, Builder& b, Variables& variables);

  // Imports the operators that the tensors `wanted` depend on and, if `all_effects`, all that
  // change a variable. Throws one Error with the problems of every operator.
  std::vector<Slot> Run(const std::vector<Slot>& arguments, const std::vector<int32_t>& wanted,
                        bool all_effects);
  std::vector<Slot> Run(const std::vector<Slot>& arguments) {
    return Run(arguments, graph_.outputs, /*all_effects=*/true);
  }

  int64_t index() const { return index_; }
  const Subgraph& graph() const { return graph_; }
  const Subgraph& subgraph(int64_t index) const { return SubgraphAt(subgraphs_, index); }
  ImportContext& context() const { return context_; }
  Builder& builder() const { return b_; }
  Variables& variables() const { return variables_; }

  // False for a tensor that nothing has written, such as an NPU's scratch. Get refuses those.
  bool Holds(int32_t tensor) const;
  Slot Get(int32_t tensor);
  // Converts the value to the form in which it is held, if need be, and checks its type.
  void Set(int32_t tensor, Slot slot);

 private:
  std::vector<bool> LiveOperators(const std::vector<int32_t>& wanted, bool all_effects) const;
  std::vector<std::string> LastComputed(std::vector<int32_t> wanted) const;
  std::string NodeName(size_t index) const;
  void ImportOperator(const OperatorInfo& info);

  const std::vector<Subgraph>& subgraphs_;
  int64_t index_;
  const Subgraph& graph_;
  ImportContext& context_;
  Builder& b_;
  Variables& variables_;
  int depth_ = 0;
  std::map<int32_t, Slot> slots_;
};

// The keys of Variables.
std::string ResourceName(const OperatorInfo& var_handle);
std::string StateName(int64_t subgraph, int32_t tensor);
std::string OwnStateName(int64_t subgraph, const OperatorInfo& op, size_t index);

// Whether the tensor is quantised uint8, and so held as int8.
bool IsShifted(const TensorInfo& tensor);
DType HeldType(const TensorInfo& tensor);
// Between the values that the file states and those that a Slot holds.
Value Held(Value stated, const TensorInfo& tensor);
Value Stated(Value held, const TensorInfo& tensor);

}  // namespace ingot::tflite
