#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "support/files.h"
#include "support/process.h"
#include "support/toolchain.h"

namespace ingot {

// `toolchain` with its own flags and then `arguments`, under the daemon's limit on its memory.
Command CompilerCommand(const Toolchain& toolchain, const std::vector<std::string>& arguments);

// A C compiler as it was at one time. It may be a wrapper, which can change its flags or its
// compiler without changing itself, so what counts is what `-###` says that it would run.
class KnownToolchain {
 public:
  explicit KnownToolchain(Toolchain toolchain);

  const Toolchain& toolchain() const { return toolchain_; }
  // A digest of all that its objects depend on but their source and the target's flags: the
  // commands that it runs, the contents of every file that they name, and the C library's headers.
  const std::string& identity() const { return identity_; }

  // Whether that still holds. Looks at those files' times, and asks a wrapper for its commands.
  bool IsCurrent() const;
  // For after a run. Throws `unavailable`, so that the work is done again, unless it is current.
  void CheckCurrent() const;

  // A line for a shell on another machine: it runs the compiler with `arguments` there, or fails if
  // that machine's compiler or headers are not these.
  std::string ScriptFor(const std::vector<std::string>& arguments) const;

 private:
  Toolchain toolchain_;
  std::string plan_;
  bool is_wrapper_ = true;
  std::map<Path, std::string> files_;  // Each one's FileIdentity.
  std::string identity_;
  std::vector<Path> parts_;  // Its programs, and the files that their commands name.
  mutable std::once_flag surveyed_;
  mutable std::string check_;
};

}  // namespace ingot
