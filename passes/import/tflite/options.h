#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "passes/import/tflite/file.h"

namespace ingot::tflite {

// The options of one operator: a builtin's table, or a custom operator's FlexBuffer map. It notes
// which are read, so that no other can pass unnoticed.
class OperatorOptions {
 public:
  // `names` is as in Row::options.
  OperatorOptions(const OperatorInfo& op, std::string_view names);

  // The number of a field in the table. If there is none of that name, a number that no table has.
  int Field(std::string_view name);

  // Entries of the map. A number that is absent is `fallback`.
  double Number(const char* key, double fallback = 0);

  // The options that the file sets, that may change the result, and that nothing has read.
  std::vector<std::string> Unread() const;

 private:
  const std::vector<uint8_t>& MapFor(const char* key);

  const OperatorInfo& op_;
  std::vector<std::string> names_;
  std::set<std::string, std::less<>> settled_;  // Read, or harmless.
  std::vector<uint8_t> map_;                    // Aligned and verified, once it is used.
};

}  // namespace ingot::tflite
