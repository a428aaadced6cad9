#include "driver/pass_selection.h"

#include <algorithm>

#include "passes/rewrite/passes.h"

namespace ingot {

PassSelection::PassSelection(const CompilerOptions& options) {
  std::vector<std::string_view> names;
  for (const Pass& pass : AllPasses()) {
    names.push_back(pass.name);
    if (pass.level <= options.opt_level) on_.insert(pass.name);
  }
  for (const std::string& name : options.disabled_passes) {
    on_.erase(name);
    if (std::find(names.begin(), names.end(), name) != names.end()) continue;
    throw Error({.code = code::kInvalidOption,
                 .message = fmt::format("there is no pass '{}'", name),
                 .hint = fmt::format("the passes are {}", fmt::join(names, ", "))});
  }
}

}  // namespace ingot
