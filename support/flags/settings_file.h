#pragma once

// TOML files whose keys are flags: `cache_size = "20G"` means `--cache-size 20G`.

#include <string>
#include <string_view>
#include <vector>

#include "support/file_tree.h"
#include "support/flags/flags.h"

namespace ingot {

// A table of such a file, or any value in it. Errors are `invalid-option`, and name file and line.
struct SettingsTable {
  std::string key;       // In its parent.
  std::string location;  // "FILE:LINE".
  Path folder;           // The file's. Paths in it start there.

  enum class Kind { kText, kBool, kList, kTable };
  Kind kind = Kind::kTable;
  std::string text;                  // Of a string, a number or a bool.
  std::vector<SettingsTable> items;  // Of a list, or of a table in the file's order.

  // Removes `key` and returns its items: a list's, a table's, or the one value. Empty if absent.
  std::vector<SettingsTable> Take(std::string_view key);
  // Removes the key that stands for this flag, if there is one.
  void Drop(std::string_view long_name);

  // Applies every key to its flag. A switch takes a bool. A repeated flag takes a list, or a table
  // for KEY=VALUE pairs. A list in the place of one value is joined with commas. A relative path,
  // where the flag's placeholder ends in FILE or DIR, is taken from the file's folder.
  void ApplyTo(const Flags& flags) const;

  // The text, or a list's items joined with commas.
  std::string AsText() const;
  [[noreturn]] void Refuse(std::string_view message, std::string hint = "") const;
};

SettingsTable ReadSettingsFile(const Path& path, const FileTree& tree = FileTree::Local());

}  // namespace ingot
