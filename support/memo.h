#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "support/digest.h"
#include "support/plain_data.h"

namespace ingot {

// Keeps what the compiler has worked out, for later compiles. This class itself keeps nothing.
class Memo {
 public:
  virtual ~Memo() = default;

  // An answer is empty if there is none.
  virtual std::vector<std::string> FindAnswers(const std::vector<std::string>& ids) {
    return std::vector<std::string>(ids.size());
  }
  virtual void StoreAnswers(const std::map<std::string, std::string>& /*by_id*/) {}

  // The plain data that `work` gives, which `question` must determine.
  template <typename Work>
  auto Answer(std::string_view question, const Work& work) {
    const std::string id(Digest::Of(question).raw());
    const std::string known = FindAnswers({id}).at(0);
    if (!known.empty()) return DecodePlain<decltype(work())>(known);
    auto answer = work();
    StoreAnswers({{id, EncodePlain(answer)}});
    return answer;
  }
};

}  // namespace ingot
