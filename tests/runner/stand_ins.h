#pragma once

#include <cstdlib>
#include <optional>
#include <string>
#include <utility>

namespace ingot {

// Sets an environment variable for a scope.
class ScopedVariable {
 public:
  ScopedVariable(std::string name, const std::string& value) : name_(std::move(name)) {
    if (const char* before = std::getenv(name_.c_str())) before_ = before;
    setenv(name_.c_str(), value.c_str(), 1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() {
    before_ ? setenv(name_.c_str(), before_->c_str(), 1) : unsetenv(name_.c_str());
  }

 private:
  std::string name_;
  std::optional<std::string> before_;
};

// Puts the programs of `stand_ins/bin`, which take the place of tools that need hardware or a
// vendor's SDK, first on PATH.
inline ScopedVariable UseStandIns() {
  return {"PATH", std::string(INGOT_RUNNER_TESTS "/stand_ins/bin:") + std::getenv("PATH")};
}

}  // namespace ingot
