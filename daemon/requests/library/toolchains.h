#pragma once

#include <map>
#include <memory>
#include <semaphore>
#include <string>
#include <utility>
#include <vector>

#include "cache/key_locks.h"
#include "daemon/requests/library/known_toolchain.h"
#include "support/mutex.h"

namespace ingot {

struct ToolchainSettings {
  // The operator's compilers, as name and program, in order of preference. If there are none, each
  // target's usual one is found on PATH.
  std::vector<std::pair<std::string, std::string>> configured;
  // Whether a client may also name any GCC or Clang on PATH, as a private daemon's owner may.
  bool allow_any_installed = false;
  int jobs = 0;  // C compilers at once, over all builds. Zero for one per core.
};

// The C compilers that the daemon may run. A client only ever picks one by name. Thread-safe.
class Toolchains {
 public:
  explicit Toolchains(ToolchainSettings settings);

  // The toolchain `name`, or the first for the core `target` if that is empty. Throws if there is
  // none.
  std::shared_ptr<const KnownToolchain> Find(const std::string& target, const std::string& name);

  // Compiles one self-contained C file to an object, once one of the `jobs` is free.
  std::string Compile(const KnownToolchain& tools, const std::vector<std::string>& flags,
                      std::string_view source, const cache::Checkpoint& checkpoint);
  // What that gives the compiler: `flags`, and then what turns "ingot.c" into "ingot.o".
  static std::vector<std::string> ArgumentsFor(std::vector<std::string> flags);
  int jobs() const { return settings_.jobs; }

 private:
  Toolchain Choose(const std::string& target, const std::string& name) const;

  const ToolchainSettings settings_;
  std::counting_semaphore<> free_jobs_;
  absl::Mutex mutex_;
  std::map<std::pair<Isa, std::string>, std::shared_ptr<const KnownToolchain>> known_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace ingot
