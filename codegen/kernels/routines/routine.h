#pragma once

#include <optional>
#include <string>

#include "codegen/loops/c_writer.h"
#include "codegen/loops/cycles.h"
#include "codegen/loops/emitter.h"
#include "passes/ir/routines.h"

// Kernels for op::Routine, on every target. Their C is in codegen/runtime/signal_*.c and
// sequence.c.
namespace ingot::routines {

// A group that is one routine, on contiguous parts of its inputs and on constants.
class RoutineGroup {
 public:
  static std::optional<RoutineGroup> Of(const Graph& group);

  RoutineKind kind() const { return node_->as<op::Routine>()->kind; }
  const Shape& settings() const { return node_->as<op::Routine>()->settings; }
  int operands() const { return static_cast<int>(places_.size()); }
  const TensorType& type(int operand) const { return graph_->type(node_->operands[operand]); }
  const TensorType& result() const { return graph_->type(node_->results[0]); }
  // Of the first operand.
  int64_t row_size() const { return type(0).shape.back(); }
  int64_t rows() const { return type(0).elements() / row_size(); }

  // Which of the group's inputs an operand lies in, or -1 if it is a constant; and at which
  // element.
  int input(int operand) const { return places_[operand].input; }
  int64_t offset(int operand) const { return places_[operand].offset; }

  // Typed C pointers to an operand, the result, and one of the kernel's own tables.
  std::string Operand(int operand) const;
  std::string Result() const;
  std::string Table(int index, DType type) const;

  // The blocks that come before those tables.
  std::vector<PackedBlock> Constants() const;

 private:
  struct Place {
    int input, argument;
    int64_t offset;
  };
  const Graph* graph_ = nullptr;
  const Node* node_ = nullptr;
  std::vector<Place> places_;
  std::vector<ValueId> constants_;
};

// One way to compute one kind of routine.
struct RoutineKernel {
  RoutineKind kind;
  bool (*accepts)(const RoutineGroup&);
  KernelCode (*emit)(const RoutineGroup&, const Target&);
  Operations (*count)(const RoutineGroup&, const Target&);
  std::vector<Tensor> (*tables)(const RoutineGroup&) = nullptr;
};

// `code`, whose result may overwrite this operand.
KernelCode InPlaceOf(int operand, const RoutineGroup& group, KernelCode code);

// A kernel that runs `body` for each `row` of the first operand, with `x` and `out` pointing at it.
KernelCode ForEachRow(const RoutineGroup& group, const std::function<void(CWriter&)>& body);

std::vector<RoutineKernel> FourierKernels();
std::vector<RoutineKernel> SequenceKernels();
std::vector<RoutineKernel> SignalKernels();

const Emitter& RoutineEmitter();

}  // namespace ingot::routines
