#include "codegen/package/braces.h"

#include <algorithm>

namespace ingot {
namespace {

bool StartsControl(std::string_view code) {
  return code.starts_with("if (") || code.starts_with("for (") || code.starts_with("while (") ||
         code.starts_with("else if (");
}

// Where the line's one controlled statement starts, or zero.
size_t ControlledStatement(std::string_view line) {
  if (!line.ends_with(';') || line.find_first_of("{}\"'#") != std::string_view::npos) return 0;
  size_t at = line.find_first_not_of(' ');
  if (StartsControl(line.substr(at))) {
    at = line.find('(');
    for (int depth = 0; at < line.size();) {
      depth += line[at] == '(' ? 1 : line[at] == ')' ? -1 : 0;
      ++at;
      if (depth == 0) break;
    }
  } else if (line.substr(at).starts_with("else ")) {
    at += 4;
  } else {
    return 0;
  }
  // Braces would change what an `else` on the next line belongs to, if the statement is an `if`.
  const std::string_view statement = line.substr(at);
  const bool is_plain = statement.starts_with(' ') && std::ranges::count(statement, ';') == 1 &&
                        !StartsControl(statement.substr(1));
  return is_plain ? at : 0;
}

}  // namespace

std::string WithBraces(std::string_view source) {
  std::string result;
  while (!source.empty()) {
    const std::string_view line = source.substr(0, source.find('\n'));
    const size_t statement = ControlledStatement(line);
    result.append(line.substr(0, statement)).append(statement > 0 ? " {" : "");
    result.append(line.substr(statement)).append(statement > 0 ? " }\n" : "\n");
    source.remove_prefix(std::min(line.size() + 1, source.size()));
  }
  return result;
}

}  // namespace ingot
