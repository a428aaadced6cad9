#pragma once

#include <set>
#include <string>
#include <string_view>

namespace ingot {

// Copies from codegen/runtime what a piece of C needs. Those files are cut into sections by lines
// such as `//: ingot_foo INGOT_BAR`, which list the identifiers that a section provides.
class RuntimeLinker {
 public:
  // The sections that `code` mentions, and those that they mention first, unless this linker has
  // given them already.
  std::string SectionsFor(std::string_view code);

 private:
  std::set<const char*> given_;
};

}  // namespace ingot
