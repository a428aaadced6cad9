#include "codegen/package/link_parts.h"

#include <algorithm>
#include <string_view>

namespace ingot {

std::string StandaloneDriver(const std::string& header_name, const std::string& header,
                             const std::string& source) {
  std::string kept;
  for (size_t start = 0, end = 0; start < header.size(); start = end) {
    end = std::min(header.find('\n', start), header.size() - 1) + 1;
    const std::string_view line = std::string_view(header).substr(start, end - start);
    if (constexpr std::string_view kDefine = "#define "; line.starts_with(kDefine)) {
      const std::string_view rest = line.substr(kDefine.size());
      const std::string_view macro = rest.substr(0, rest.find_first_of(" (\n"));
      const bool is_quantization = macro.ends_with("_SCALE") || macro.ends_with("_ZERO_POINT");
      if (is_quantization && source.find(macro) == std::string::npos) continue;
    }
    kept += line;
  }
  const std::string include = "#include \"" + header_name + "\"\n";
  return std::string(source).replace(source.find(include), include.size(), kept);
}

}  // namespace ingot
