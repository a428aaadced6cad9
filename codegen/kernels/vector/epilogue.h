#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "codegen/kernels/vector/functions.h"
#include "codegen/kernels/vector/kernel.h"
#include "codegen/kernels/vector/layout.h"

namespace ingot::simd {

// The elementwise nodes and views between an anchor's result and the group's output, computed one
// vector at a time. Without an anchor, it is the whole group.
//
// A gather is a load, of a vector or of each lane. Views become strides of the output and of the
// other operands, so a kernel walks its own result in its own order. Use it in this order: Of,
// Reorder, SetAxes, Plan, Declare, then Seek and Emit.
class Epilogue {
 public:
  // One C expression per axis.
  using Place = std::vector<std::string>;

  // Positions are those of the anchor's result, or else of the output. Nothing if a node is beyond
  // vectors, or if the output is no permutation of the anchor's result.
  static std::optional<Epilogue> Of(const Graph& graph, const Simd& simd, const Node* anchor) {
    return Of(graph, simd, anchor, graph.outputs[0]);
  }
  // The same up to `result`. Unless that is the output, Emit stores nothing, and assigns to
  // `value`.
  static std::optional<Epilogue> Of(const Graph& graph, const Simd& simd, const Node* anchor,
                                    ValueId result);

  // Of an operand of the concatenation that gives the output.
  static std::optional<Epilogue> OfPart(const Graph& graph, const Simd& simd, const Node& concat,
                                        size_t operand);

  // Where positions lie in the output, and in it and each tensor that is read.
  const Axis& output() const { return output_.layout.axis; }
  std::vector<Axis> Operands() const;
  bool Reads(ValueId source) const;

  // SortDigits, on the epilogue and on `others`.
  bool Reorder(const Axis& key, std::vector<Axis*> others);
  // Views the positions as a tensor of `sizes`. Vectors run along its last axis, from multiples of
  // the lane count.
  bool SetAxes(const Shape& sizes);

  // Whether well-filled vectors would be stored lane by lane. The next kernel's strides, or a
  // transposition, do that for less.
  bool IsBetterTransposedLater() const {
    return IsScattered(output_) && 4 * output_.axes.back().size() > simd_.lanes();
  }
  // Roughly, the instructions per vector: without, and with those of awkward strides.
  int arithmetic_cost() const;
  int cost() const;
  bool reads_lane_by_lane() const;
  // Says which inputs the output may overwrite: those that are read once, where it is written.
  void AllowInPlace(KernelCode& code) const;

  void Plan(Arguments& arguments);
  // At the top of the kernel.
  void Declare(CWriter& c) const;
  // Once per scope, before Emit with the same `origin`.
  void Seek(CWriter& c, const Place& origin) const;
  // Fetches what Emit will read and write there, but for what all pixels share.
  void Prefetch(CWriter& c, const Place& origin, const Place& delta) const;
  // Computes and stores `count` lanes at origin + delta. `value` is the anchor's result there.
  void Emit(CWriter& c, std::string_view value, const Place& origin, const Place& delta,
            int64_t count) const {
    Compute(c, value, origin, delta, count, stores_ ? "" : value);
  }
  // The same, but assigns the result to `variable`, unless that is empty.
  void Compute(CWriter& c, std::string_view value, const Place& origin, const Place& delta,
               int64_t count, std::string_view variable) const;

  DType type() const { return output_.type; }
  bool StoresWholeVectors() const { return !IsScattered(output_); }
  // Whether Emit would only store its value, at this address.
  bool OnlyStores() const { return steps_.size() == 1 && !IsScattered(output_); }
  std::string OutputAddress(const Place& origin, const Place& delta) const {
    return Address(output_, origin, delta);
  }
  // The elements of the output between two deltas that are numbers, if no origin changes that.
  std::optional<int64_t> Distance(const Place& from, const Place& to) const;

 private:
  struct Memory {
    DType type = DType::kF32;
    Layout layout;
    std::vector<Axis> axes;
    std::string name, argument;
    bool is_padded = false;  // To whole vectors.
    // For a gather: the step that gives its index, and the axis that this moves along.
    int index = -1;
    Axis choices;

    bool is_uniform() const { return index < 0 && layout.axis.is_broadcast(); }
  };
  struct Step {
    enum Kind : uint8_t { kAnchor, kLiteral, kLoad, kIndex, kFormula } kind = kAnchor;
    Memory memory;  // Every step has a type and a layout, which identifies it.
    Formula formula;
    std::vector<int> operands;

    bool reads() const { return kind == kLoad || kind == kIndex; }
  };
  // Makes the layout of a value into one over the output's positions.
  using Pull = std::function<std::optional<Layout>(Layout)>;

  Epilogue(const Graph& graph, const Simd& simd) : graph_(&graph), simd_(simd) {}

  std::optional<int> Visit(ValueId value, const Node* anchor, const Pull& pull);
  bool VisitOperands(const Node& node, const Node* anchor, const Pull& pull, Step& step);
  bool VisitGather(const Node& node, const Pull& pull, Step& step);
  bool OrderByAnchor();
  std::vector<Memory*> Memories();
  std::vector<const Memory*> Memories() const;
  bool IsPackable(const Memory& memory) const;
  bool IsScattered(const Memory& memory) const;
  bool IsGatheredByLane(const Memory& memory) const;
  // Declares the clamped index that `step` reads.
  void DeclareChoice(CWriter& c, int step, const Place& origin, const Place& delta) const;
  void Pack(Memory& memory, Arguments& arguments) const;
  std::string Address(const Memory& memory, const Place& origin, const Place& delta) const;
  std::string Load(CWriter& c, const Memory& memory, const Place& origin, Place delta,
                   int64_t count) const;
  void Store(CWriter& c, std::string_view value, const Place& origin, Place delta,
             int64_t count) const;

  const Graph* graph_;
  Simd simd_;
  std::vector<Step> steps_;  // The last gives the output.
  Memory output_;
  const Node* anchor_ = nullptr;
  bool stores_ = true;
};

}  // namespace ingot::simd
