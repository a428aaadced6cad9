#include "devices/runner/harness_build.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <thread>

#include "support/diagnostic.h"
#include "support/mutex.h"
#include "support/process.h"
#include "support/toolchain.h"

namespace ingot {
namespace {

using Arguments = std::vector<std::string>;

constexpr auto kBuildStepTimeout = std::chrono::minutes(30);

Arguments Concatenated(std::initializer_list<Arguments> parts) {
  Arguments all;
  for (const Arguments& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

// Runs every job, a few at a time, and passes on the first error.
void RunJobs(const std::vector<std::function<void()>>& jobs) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    try {
      for (size_t i = next++; i < jobs.size(); i = next++) jobs[i]();
    } catch (...) {
      next = jobs.size();
      throw;
    }
  };
  std::vector<std::future<void>> threads(
      std::clamp<size_t>(std::thread::hardware_concurrency(), 1, jobs.size()));
  for (auto& thread : threads) thread = std::async(std::launch::async, work);
  for (auto& thread : threads) thread.get();
}

class HarnessBuilder {
 public:
  HarnessBuilder(const HarnessPlatform& platform, const RunnerOptions& options, Path folder)
      : platform_(platform),
        options_(options),
        folder_(std::move(folder)),
        compiler_(FindToolchain(platform.core, options.compiler)),
        // Clang brings no linker or run-time library for other architectures.
        linker_(compiler_.is_clang && !CoreOf(platform.core).is_native()
                    ? FindToolchain(platform.core)
                    : compiler_) {}

  void Build(const std::vector<CompiledModel>& models) {
    for (const EmbeddedFile& file : HarnessFiles()) WriteFile(folder_ / file.path, file.text);
    // Away from the harness's headers, which would hide that of a model of the same name.
    const Path table = folder_ / "table/table.c";
    WriteFile(table, ModelTableSource(models));

    // Under an operating system the harness keeps to the base instruction set, so that it lives to
    // report a model that needs more than the CPU has.
    const Arguments abi = platform_.bare_metal ? FlagsOf(models[0]) : Arguments{};
    Arguments table_flags = abi;
    Arguments libraries;
    for (const CompiledModel& model : models) {
      AddModel(model);
      table_flags.insert(table_flags.end(), {"-iquote", model.folder});
      libraries.insert(libraries.end(), model.ldflags.begin(), model.ldflags.end());
    }
    AddSource(linker_, table, Concatenated({table_flags, {"-iquote", folder_, "-O1"}}));
    AddHarness(Concatenated({abi, platform_.defines, SanitizerFlags(), {"-O1"}}));
    RunJobs(jobs_);
    Invoke(
        linker_,
        Concatenated(
            {abi, SanitizerFlags(), platform_.link_flags, objects_, libraries, {"-o", "harness"}}));
  }

 private:
  Arguments FlagsOf(const CompiledModel& model) const {
    Arguments flags = model.cflags;
    if (model.core != platform_.core) {
      std::erase_if(flags, [](const std::string& flag) { return flag.starts_with("-m"); });
    }
    return flags;
  }

  Arguments SanitizerFlags() const {
    if (!options_.sanitize) return {};
    return {"-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g1", "-DHARNESS_ASAN"};
  }

  void Invoke(const Toolchain& toolchain, const Arguments& arguments) {
    const auto checkpoint = [&] {
      const Lock lock(checkpoint_mutex_);
      if (options_.checkpoint) options_.checkpoint();
    };
    RunTool({.argv = Concatenated({{toolchain.compiler, "-pipe"}, toolchain.flags, arguments}),
             .directory = folder_,
             .memory_limit = options_.memory_limit},
            {.timeout = kBuildStepTimeout, .checkpoint = checkpoint});
  }

  std::string NewObject() { return objects_.emplace_back(fmt::format("{}.o", objects_.size())); }

  void AddSource(const Toolchain& toolchain, const Path& source, const Arguments& flags) {
    jobs_.emplace_back([this, &toolchain, flags, source, object = NewObject()] {
      Invoke(toolchain, Concatenated({flags, {"-c", source, "-o", object}}));
    });
  }

  void AddModel(const CompiledModel& model) {
    // The assembler finds it here. With -I, a model called "features" would hide <features.h>.
    const std::string weights = model.name + "_weights.bin";
    create_symlink(model.folder / weights, folder_ / weights);
    Arguments flags =
        Concatenated({FlagsOf(model), SanitizerFlags(), {options_.optimization}, options_.flags});
    if (options_.profile) flags.push_back(LayerHookFlag(model));
    for (const Path& source : model.sources) AddSource(compiler_, source, flags);
  }

  // The harness is the same for every model, so one process compiles it once per set of flags.
  void AddHarness(const Arguments& flags) {
    jobs_.emplace_back([this, flags, object = NewObject()] {
      static struct {
        absl::Mutex mutex;
        std::map<Arguments, std::string> objects ABSL_GUARDED_BY(mutex);
      } built;
      const Arguments key =
          Concatenated({{linker_.compiler, platform_.source}, linker_.flags, flags});
      if (const Lock lock(built.mutex); built.objects.contains(key)) {
        return WriteFile(folder_ / object, built.objects[key]);
      }
      Invoke(
          linker_,
          Concatenated({flags, {"-include", platform_.source}, {"-c", "harness.c", "-o", object}}));
      const Lock lock(built.mutex);
      built.objects[key] = ReadFile(folder_ / object);
    });
  }

  const HarnessPlatform& platform_;
  const RunnerOptions& options_;
  const Path folder_;
  const Toolchain compiler_;
  const Toolchain linker_;
  std::vector<std::function<void()>> jobs_;
  Arguments objects_;
  absl::Mutex checkpoint_mutex_;
};

}  // namespace

std::string HarnessProgram::FunctionAt(uint64_t address) const {
  try {
    const std::string answer = RunTool({.argv = {FindToolchain(core).Tool("addr2line"), "-f", "-e",
                                                 path(), fmt::format("{:#x}", address)}});
    return answer.starts_with("??") ? "" : answer.substr(0, answer.find('\n'));
  } catch (const Error&) {
    return "";
  }
}

HarnessProgram BuildHarness(const std::vector<CompiledModel>& models,
                            const HarnessPlatform& platform, const RunnerOptions& options) {
  HarnessProgram program{.core = platform.core};
  HarnessBuilder(platform, options, program.folder.path()).Build(models);
  return program;
}

}  // namespace ingot
