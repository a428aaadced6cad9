#include <utility>

#include "devices/runner/devices.h"
#include "devices/runner/harness_runner.h"
#include "support/toolchain.h"

namespace ingot {

std::unique_ptr<Runner> LoadOnHost(std::vector<CompiledModel> models,
                                   const RunnerOptions& options) {
  const std::string core = CoreOf(models[0].core).is_native() ? models[0].core : "c";
  HarnessProgram program = BuildHarness(models, {.core = core, .source = "posix.c"}, options);
  Command command{.argv = {program.path()},
                  .directory = program.folder.path(),
                  .memory_limit = options.sanitize ? 0 : options.memory_limit};
  return std::make_unique<HarnessRunner>(std::move(models), options, std::move(program),
                                         std::move(command), CostUnit::kNanoseconds);
}

}  // namespace ingot
