#pragma once

#include <set>
#include <string_view>

#include "driver/compiler.h"

namespace ingot {

// The passes that --opt-level and --disable-pass leave on.
class PassSelection {
 public:
  // Throws `invalid-option` for a name that no pass has.
  explicit PassSelection(const CompilerOptions& options);

  bool IsOn(std::string_view name) const { return on_.contains(name); }

 private:
  std::set<std::string_view> on_;
};

}  // namespace ingot
