#include "codegen/target/target_list.h"

#include <algorithm>
#include <sstream>

#include "codegen/target/tvm_target.h"
#include "support/cores.h"
#include "support/diagnostic.h"

namespace ingot {

std::vector<Target> ParseTargetList(std::string_view text) {
  if (text.find(',') == std::string_view::npos || TranslateTvmTarget(text)) return {};
  std::vector<Target> targets;
  std::istringstream names{std::string(text) + ','};
  for (std::string name; std::getline(names, name, ',');) {
    std::erase(name, ' ');
    const Target& target = targets.emplace_back(ParseTarget(name));
    const auto is_alike = [&](const Target& other) { return other.vectors == target.vectors; };
    if (!target.vectors || target.isa != targets[0].isa ||
        std::ranges::count_if(targets, is_alike) > 1) {
      throw Error(
          {.code = code::kInvalidOption,
           .message = fmt::format("one program cannot hold the targets '{}'", Printable(text)),
           .hint =
               "list different targets of x86-64, or of aarch64; or repeat -t for a program each"});
    }
  }
  std::ranges::sort(targets, {}, [](const Target& target) {
    return std::pair(target.vectors->lanes, target.vectors->bytes);
  });
  return targets;
}

}  // namespace ingot
