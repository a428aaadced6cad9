#include "driver/options.h"

#include <algorithm>
#include <set>

#include "codegen/target/target_list.h"
#include "passes/rewrite/passes.h"
#include "support/model_name.h"

namespace ingot {
namespace {

constexpr size_t kLongestName = 200;  // Leaves room for the suffixes of file names.
constexpr size_t kMostShapes = 64;
constexpr int kMostThreads = 256;
constexpr int kMostSteps = 10000;

bool IsIdentifierText(std::string_view text) {
  return !text.empty() && text.size() <= kLongestName &&
         std::all_of(text.begin(), text.end(), [](char c) {
           return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
                  c == '_';
         });
}

void CheckNames(const CompilerOptions& options) {
  if (!IsIdentifierText(options.name) || (options.name[0] >= '0' && options.name[0] <= '9')) {
    Fail(code::kInvalidOption, "the name '{}' is not a C identifier of at most {} characters",
         options.name, kLongestName);
  }
  if (HidesSystemHeader(options.name)) {
    Fail(code::kInvalidOption, "'{0}.h' would hide the system's <{0}.h>: choose another --name",
         options.name);
  }
  if (options.shapes.size() > kMostShapes) {
    Fail(code::kOverLimit, "a library holds at most {} shapes, not {}", kMostShapes,
         options.shapes.size());
  }
  std::set<std::string> macros;
  for (const auto& [label, shapes] : options.shapes) {
    if (!IsIdentifierText(label)) {
      Fail(code::kInvalidOption, "the label '{}' must be letters, digits and underscores", label);
    }
    if (!macros.insert(MacroPrefixOf(label)).second) {
      Fail(code::kInvalidOption, "two shapes have the label '{}', if case is ignored", label);
    }
  }
}

void CheckPassNames(const PassOptions& passes) {
  std::vector<std::string_view> names;
  for (const Pass& pass : AllPasses()) names.push_back(pass.name);
  for (const std::string& name : passes.disabled) {
    if (std::find(names.begin(), names.end(), name) != names.end()) continue;
    throw Error({.code = code::kInvalidOption,
                 .message = fmt::format("there is no pass '{}'", name),
                 .hint = fmt::format("the passes are {}", fmt::join(names, ", "))});
  }
}

// An archive needs its weights as C and, for the graph executor, whole buffers.
void SuitArchive(CompilerOptions& options) {
  if (options.api.weights == WeightsForm::kIncbin) {
    throw Error({.code = code::kInvalidOption,
                 .message = "an archive holds its weights as C",
                 .hint = "leave out --weights incbin"});
  }
  if (!options.shapes.empty()) Fail(code::kInvalidOption, "an archive holds a model at one shape");
  options.api.weights = WeightsForm::kC;
  if (options.outputs.archive->graph_executor) {
    options.passes.disabled.insert(options.passes.disabled.end(),
                                   {"alias-views", "overlap-buffers"});
  }
}

void SuitFirmware(CompilerOptions& options) {
  const ApiOptions& api = options.api;
  if (api.steps < 0 || api.steps > kMostSteps)
    Fail(code::kInvalidOption, "--steps takes 1 to {}, not {}", kMostSteps, api.steps);
  const bool is_plain =
      !api.has_replaceable_weights() && !api.shared_scratch && api.steps == 0 && !api.layer_digests;
  const std::vector<std::string>& platforms = options.outputs.platforms;
  const std::pair<bool, const char*> conflicts[] = {
      {!is_plain && (!options.shapes.empty() || options.outputs.archive),
       "--shape and --emit mlf do not go with replaceable weights, --shared-scratch, --steps or "
       "--layer-digests"},
      {api.layer_digests &&
           !(options.model.least_shapes.empty() && options.model.max_shapes.empty()),
       "layer digests take in whole buffers: give each input one shape"},
      {api.steps > 0 && api.threads > 1, "a run in steps has one thread: leave out --threads"},
      {api.layer_digests && api.io == IoPlace::kExternal,
       "layer digests lie in the arena: leave out --io external"},
      {api.self_test && api.weights == WeightsForm::kCallback,
       "the self-test needs its weights in memory; init checks those of a callback by itself"},
      {options.outputs.update_of && !api.has_replaceable_weights(),
       "--update-of needs the firmware's --weights blob or --weights callback"},
      {std::ranges::count(platforms, "zephyr") > 0 && std::ranges::count(platforms, "esp-idf") > 0,
       "a Zephyr module and an ESP-IDF component each need a folder of their own"},
      {options.target.starts_with("wasm32") &&
           (options.outputs.link_parts || api.weights == WeightsForm::kIncbin),
       "WebAssembly has neither --emit lib nor --weights incbin; NAME.mjs says how to build it"},
      {!ParseTargetList(options.target).empty() &&
           (!is_plain || !options.shapes.empty() || options.outputs.archive ||
            options.outputs.link_parts || options.limits.ram_bytes > 0 ||
            options.limits.flash_bytes > 0),
       "a list of targets does not go with --shape, --emit lib or mlf, limits on memory, or the "
       "options for firmware"},
  };
  for (const auto& [holds, message] : conflicts) {
    if (holds) Fail(code::kInvalidOption, "{}", message);
  }
  // Which channels are dead changes with each training.
  if (api.has_replaceable_weights()) options.passes.disabled.emplace_back("remove-dead-channels");
}

}  // namespace

std::string_view GoalName(Goal goal) {
  return goal == Goal::kSpeed ? "speed" : goal == Goal::kSize ? "size" : "ram";
}

Limits LimitsOn(const Target& target, Limits asked) {
  // Offsets into the arena must fit a 32-bit processor's signed integers.
  const bool is_small = target.is_microcontroller();
  if (asked.ram_bytes <= 0)
    asked.ram_bytes = target.ram_bytes > 0 ? target.ram_bytes : is_small ? INT32_MAX : 0;
  if (asked.flash_bytes <= 0) asked.flash_bytes = target.flash_bytes;
  return asked;
}

CompilerOptions SettleOptions(CompilerOptions options) {
  SuitFirmware(options);
  if (options.outputs.archive) SuitArchive(options);
  CheckNames(options);
  CheckPassNames(options.passes);
  if (options.api.threads < 1 || options.api.threads > kMostThreads) {
    Fail(code::kInvalidOption, "--threads takes 1 to {}, not {}", kMostThreads,
         options.api.threads);
  }
  return options;
}

}  // namespace ingot
