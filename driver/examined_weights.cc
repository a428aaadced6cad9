#include "driver/examined_weights.h"

#include <utility>

#include "support/plain_data.h"
#include "support/side_jobs.h"

namespace ingot {

void ExaminedWeights::Recall(const Graph& graph, Memo& memo) {
  constexpr int64_t kLeastBytes = 64 << 10;  // Examining less is as quick as looking it up.
  std::vector<Constant> large;
  std::vector<int64_t> bytes;
  for (const ValueInfo& value : graph.values) {
    if (!value.is_stored() || value.type.bytes() < kLeastBytes) continue;
    large.push_back(*value.constant);
    bytes.push_back(value.type.bytes());
  }
  if (large.empty()) return;
  std::vector<std::string> ids(large.size());
  ForEachInParallel(bytes, [&](size_t i) { ids[i] = large[i].ContentId(); });
  const std::vector<std::string> found = memo.FindAnswers(ids);
  for (size_t i = 0; i < large.size(); ++i) {
    if (!found.at(i).empty()) {
      for (const auto& known : DecodePlain<std::map<std::string, std::string>>(found[i]))
        large[i].Answer(known.first, [&] { return known.second; });
    }
    recalled_.push_back({large[i], large[i].KnownAnswers().size()});
  }
}

void ExaminedWeights::Store(Memo& memo) {
  std::map<std::string, std::string> by_id;
  for (const auto& [constant, had] : std::exchange(recalled_, {})) {
    const std::map<std::string, std::string> answers = constant.KnownAnswers();
    if (answers.size() > had) by_id[constant.ContentId()] = EncodePlain(answers);
  }
  if (!by_id.empty()) memo.StoreAnswers(by_id);
}

}  // namespace ingot
