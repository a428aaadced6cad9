#include "passes/ir/ops.h"

#include <algorithm>

namespace ingot {

Window Window::Of(Shape size) {
  const Shape ones(size.size(), 1);
  const Shape zeros(size.size(), 0);
  return {std::move(size), ones, ones, zeros, zeros};
}

bool Window::IsPadded() const {
  const auto positive = [](int64_t amount) { return amount > 0; };
  return std::any_of(pad_before.begin(), pad_before.end(), positive) ||
         std::any_of(pad_after.begin(), pad_after.end(), positive);
}

bool IsComposite(const Op& op) {
  static const size_t kFirstComposite = Op(op::Softmax{}).index();
  return op.index() >= kFirstComposite;
}

std::vector<GraphPtr*> SubgraphsOf(Op& op) {
  if (auto* branch = std::get_if<op::If>(&op)) return {&branch->then_branch, &branch->else_branch};
  if (auto* loop = std::get_if<op::Loop>(&op)) return {&loop->body};
  return {};
}

}  // namespace ingot
