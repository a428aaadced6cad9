#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

// The files that make a folder of generated C a library of some firmware platform: a Zephyr module,
// an ESP-IDF component and so on. Each platform is a folder of `files/`.
namespace ingot {

using Variables = std::map<std::string, std::string>;

// `text` with each @name@ that `variables` has replaced by its value.
std::string FillVariables(std::string_view text, const Variables& variables);

struct PlatformLibrary {
  std::string name;                  // A C identifier.
  std::vector<std::string> sources;  // File names.
  bool uses_libm = false;
};

// Whether C source names a function or macro of <math.h>.
bool UsesLibm(std::string_view source);

std::vector<std::string> LibraryPlatforms();

// By path. Throws `invalid-option` for an unknown platform.
std::map<std::string, std::string> PlatformLibraryFiles(std::string_view platform,
                                                        const PlatformLibrary& library);

}  // namespace ingot
