#pragma once

#include <set>
#include <string>
#include <string_view>

#include "support/core_features.h"

namespace ingot {

// Copies from codegen/runtime what a piece of C needs. Those files are cut into sections by lines
// such as `//: ingot_foo INGOT_BAR`, which list the identifiers that a section provides. Those in
// isa/ replace their namesakes for a vector unit, wherever the C compiler is told of its
// instructions.
class RuntimeLinker {
 public:
  // A routine is a function that a section provides, and defines as `static void`. With `routines`,
  // they are only declared, and their names are added to it.
  explicit RuntimeLinker(const VectorUnit* unit = nullptr,
                         std::set<std::string>* routines = nullptr)
      : unit_(unit), routines_(routines) {}

  // The routine `name` with external linkage, after what it needs.
  static std::string Exporting(std::string_view name);

  // The sections that `code` mentions, and those that they mention first, unless this linker has
  // given them already.
  std::string SectionsFor(std::string_view code);

 private:
  // Once, before the first section that depends on the unit.
  std::string UnitMacros();

  const VectorUnit* unit_;
  bool gave_unit_macros_ = false;
  std::set<std::string>* routines_;
  std::set<const char*> given_;
};

}  // namespace ingot
