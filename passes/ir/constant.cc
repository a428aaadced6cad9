#include "passes/ir/constant.h"

#include <mutex>

#include "passes/ir/narrow.h"
#include "support/chunker.h"
#include "support/diagnostic.h"

namespace ingot {

struct Constant::Answers {
  std::mutex mutex;
  std::map<std::string, std::string> by_question;
};

Constant::Constant(State state) {
  state.answers = std::make_shared<Answers>();
  state_ = std::make_shared<const State>(std::move(state));
}

Constant::State Constant::Holding(Tensor tensor, bool literal) {
  State state{.type = tensor.type(), .source_bytes = tensor.type().bytes(), .literal = literal};
  state.load = [tensor = std::move(tensor)] { return tensor; };
  return state;
}

Constant::Constant(Tensor tensor) : Constant(Holding(std::move(tensor), /*literal=*/false)) {}

Constant Constant::Literal(Tensor scalar) {
  return Constant(Holding(std::move(scalar), /*literal=*/true));
}

Constant Constant::Deferred(TensorType type, std::function<Tensor()> load, int64_t source_bytes,
                            int depth) {
  return Constant(State{std::move(type), std::move(load), source_bytes, depth});
}

Constant Constant::WithNarrow(NarrowForm form) const {
  State state = *state_;
  state.narrow = std::make_shared<const NarrowForm>(std::move(form));
  return Constant(std::move(state));
}

Constant Constant::WithRecipe(std::function<std::string()> recipe) const {
  State state = *state_;
  state.recipe = std::move(recipe);
  return Constant(std::move(state));
}

Constant Constant::Rearranging(const Constant& source) const {
  State state = *state_;
  state.unordered = std::make_shared<const Constant>(source.InAnyOrder());
  return Constant(std::move(state));
}

std::string Constant::ContentId() const {
  return Answer("", [&] {
    const std::string source = state_->recipe ? "made " + state_->recipe()
                                              : "is " + Fingerprinter::Of(Load().bytes().view());
    return Fingerprinter::Of(type().ToString() + source);
  });
}

std::string Constant::Answer(const std::string& question,
                             const std::function<std::string()>& examine) const {
  Answers& answers = *state_->answers;
  if (const std::lock_guard lock(answers.mutex); answers.by_question.contains(question))
    return answers.by_question[question];
  std::string answer = examine();
  const std::lock_guard lock(answers.mutex);
  return answers.by_question[question] = std::move(answer);
}

std::map<std::string, std::string> Constant::KnownAnswers() const {
  const std::lock_guard lock(state_->answers->mutex);
  return state_->answers->by_question;
}

Constant Constant::Erased(TensorType type) {
  const auto refuse = []() -> Tensor {
    Fail(code::kInternal, "a kernel's code may not depend on the values of its constants");
  };
  return Deferred(std::move(type), refuse, 0);
}

}  // namespace ingot
