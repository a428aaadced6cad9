#include "daemon/requests/library/joint_compile.h"

#include "daemon/requests/library/elf_split.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

constexpr std::string_view kUnitPrefix = "ingot_";

std::string WithPrefix(std::string_view text, std::string_view prefix) {
  std::string changed;
  for (size_t at = 0; (at = text.find(kUnitPrefix)) != std::string_view::npos;) {
    changed.append(text.substr(0, at)).append(prefix);
    text.remove_prefix(at + kUnitPrefix.size());
  }
  return changed.append(text);
}

std::string UndefineMacrosOf(std::string_view source) {
  constexpr std::string_view kDefine = "\n#define ";
  std::string lines = "\n";
  for (size_t at = 0; (at = source.find(kDefine)) != std::string_view::npos;) {
    source.remove_prefix(at + kDefine.size());
    lines += fmt::format("#undef {}\n", source.substr(0, source.find_first_of(" (\n")));
  }
  return lines;
}

}  // namespace

bool IsThinKernel(std::string_view source) {
  constexpr size_t kNowhere = std::string_view::npos;
  const size_t start = source.rfind("\nvoid ingot_");
  if (start == kNowhere || source.find("\nINGOT_ASSEMBLY(") == kNowhere) return false;
  const std::string_view kernel = source.substr(start);
  if (kernel.find("for (") != kernel.rfind("for (") || kernel.find("while (") != kNowhere) {
    return false;
  }
  // It may name no function in C, but for the twins that stand in for assembly.
  for (const std::string_view head : {"\nstatic ", "\nINGOT_SMALL_INLINE "}) {
    for (size_t at = 0; (at = source.find(head, at + 1)) < start;) {
      if (source.substr(0, at).ends_with("#else")) continue;
      const size_t name = source.find(kUnitPrefix, at), end = source.find('(', at);
      const std::string_view words = source.substr(0, end);
      if (name < end && kernel.find(words.substr(words.rfind(kUnitPrefix))) != kNowhere)
        return false;
    }
  }
  return true;
}

std::vector<std::string> JointCompileFlags() {
  // The one merges equal functions, and the other is a budget for the whole file.
  return {"-fno-ipa-icf", "--param=inline-unit-growth=100000"};
}

// Each unit gets names of its own, so that no two share a function and nothing is inlined across.
std::vector<std::string> CompileJointly(
    const std::vector<CompileUnit>& units,
    const std::function<std::string(std::string_view source)>& compile) {
  std::string source;
  std::vector<ObjectPart> parts;
  for (const CompileUnit& unit : units) {
    const std::string prefix =
        units.size() == 1 ? std::string(kUnitPrefix) : fmt::format("ingot{}_", parts.size());
    const std::string text = WithPrefix(unit.source, prefix);
    source += text + UndefineMacrosOf(text);
    parts.push_back({WithPrefix(unit.symbol, prefix), prefix, std::string(kUnitPrefix)});
  }
  const std::string whole = compile(source);
  std::vector<std::string> objects;
  for (std::optional<std::string>& part : SplitObject(whole, parts)) {
    if (!part) {
      part = units.size() == 1 ? whole : CompileJointly({units[objects.size()]}, compile)[0];
    }
    objects.push_back(std::move(*part));
  }
  return objects;
}

}  // namespace ingot
