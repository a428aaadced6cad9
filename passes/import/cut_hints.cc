#include "passes/import/cut_hints.h"

#include <absl/strings/str_replace.h>

namespace ingot {

void NameCutsInHints(std::vector<Diagnostic>& problems, const std::vector<std::string>& tensors) {
  if (tensors.empty()) return;
  std::vector<std::string> flags;
  for (const std::string& name : tensors)
    flags.push_back("--cut-at '" + absl::StrReplaceAll(name, {{"'", R"('\'')"}}) + "'");
  const std::string cuts = fmt::format("{}", fmt::join(flags, " "));
  for (Diagnostic& problem : problems)
    absl::StrReplaceAll({{"--cut-at TENSOR", cuts}}, &problem.hint);
}

}  // namespace ingot
