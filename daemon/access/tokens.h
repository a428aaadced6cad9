#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/access/roles.h"
#include "support/digest.h"
#include "support/files.h"
#include "support/mutex.h"

namespace ingot {

struct Verdict {
  enum Kind { kAllowed, kUnknownCaller, kForbidden };
  Kind kind = kUnknownCaller;
  Caller caller;       // Unless it is unknown.
  std::string reason;  // Unless it is allowed. Never holds the token.
};

// The operator's file of bearer tokens. It holds only their digests, so reading it grants nothing:
//
//   [[token]]
//   team = "vision"
//   role = "compile"
//   sha256 = "9f86d0..."
//
// A change takes effect with the next call. Only what the file says now counts: a table with a
// mistake grants nothing, and neither does a file that is missing or is not TOML. Thread-safe.
class Tokens {
 public:
  // With an empty path, everybody is allowed everything. Throws for a mistake in the file.
  explicit Tokens(Path file);

  bool required() const { return !file_.empty(); }

  // Whether the token may do what `needed` stands for. If that is nothing, no token may.
  Verdict Judge(std::string_view token, std::optional<Role> needed);

 private:
  void ReloadIfChanged() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Path file_;
  absl::Mutex mutex_;
  std::string identity_ ABSL_GUARDED_BY(mutex_);  // Of the file, when it was last read.
  std::chrono::steady_clock::time_point next_look_ ABSL_GUARDED_BY(mutex_);
  std::string text_ ABSL_GUARDED_BY(mutex_);
  std::map<Digest, Caller> callers_ ABSL_GUARDED_BY(mutex_);
  std::string mistake_ ABSL_GUARDED_BY(mutex_);  // The first, which has been logged.
};

// The token in an Authorization header: a Bearer's, or the password of Basic, as browsers send.
// Empty if there is none.
std::string TokenInHeader(std::string_view header);

// Makes a token for "TEAM=ROLE", appends it to the file, and returns it once it is on the disk.
std::string AddToken(const Path& file, std::string_view grant);

}  // namespace ingot
