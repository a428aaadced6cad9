#pragma once

#include <map>
#include <string>
#include <string_view>

#include "support/file_sink.h"

namespace ingot::mlf {

// Writes an uncompressed tar of these files and their folders, with "./" before each name. Members
// are in order of name, belong to root, and have no date.
void WriteTar(const std::map<std::string, std::string_view>& files, const Append& append);

}  // namespace ingot::mlf
