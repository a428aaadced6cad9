#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "support/tensor.h"

namespace ingot {

struct NarrowForm;

// A tensor that is known at compile time. Copies share one identity.
//
// A large constant is a view of the mapped model file, or a recipe over such views that runs at
// each Load(). So a model's weights are never all in memory at once: hold a loaded Tensor briefly.
class Constant {
 public:
  // Data: reaches kernels as an argument, and is no part of their keys.
  explicit Constant(Tensor tensor);
  // One number that belongs to an operator's definition: written into the C, and so into its key.
  static Constant Literal(Tensor scalar);
  // `load` gives a tensor of `type` from `source_bytes` of stored data in `depth` steps.
  static Constant Deferred(TensorType type, std::function<Tensor()> load, int64_t source_bytes,
                           int depth = 1);
  // The same constant, whose ContentId is that of `recipe()`, which must determine its values.
  Constant WithRecipe(std::function<std::string()> recipe) const;
  // The same constant, which holds just the elements of `source`, in another order.
  Constant Rearranging(const Constant& source) const;
  // A constant of which only the type is known. Load() throws.
  static Constant Erased(TensorType type);
  // The same values, which a kernel may store as `form` says: see passes/ir/narrow.h.
  Constant WithNarrow(NarrowForm form) const;

  const TensorType& type() const { return state_->type; }
  bool is_literal() const { return state_->literal; }
  int64_t source_bytes() const { return state_->source_bytes; }
  int depth() const { return state_->depth; }
  const NarrowForm* narrow() const { return state_->narrow.get(); }
  const void* identity() const { return state_.get(); }
  Tensor Load() const { return state_->load(); }
  // Equal only for equal values, in any compile. Loads the constant, unless it has a recipe.
  std::string ContentId() const;
  // One with the same elements in some order, which is the cheapest to load.
  const Constant& InAnyOrder() const { return state_->unordered ? *state_->unordered : *this; }
  // What `examine` says of the values. It runs once for each `question`, which must determine it.
  // Thread-safe.
  std::string Answer(const std::string& question,
                     const std::function<std::string()>& examine) const;
  // The questions that have been answered.
  std::map<std::string, std::string> KnownAnswers() const;

 private:
  struct Answers;
  struct State {
    TensorType type;
    std::function<Tensor()> load;
    int64_t source_bytes = 0;
    int depth = 0;
    bool literal = false;
    std::shared_ptr<const NarrowForm> narrow = {};
    std::function<std::string()> recipe = {};
    std::shared_ptr<const Constant> unordered = {};
    std::shared_ptr<Answers> answers = {};
  };
  explicit Constant(State state);
  static State Holding(Tensor tensor, bool literal);

  std::shared_ptr<const State> state_;
};

}  // namespace ingot
