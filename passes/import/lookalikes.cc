#include "passes/import/lookalikes.h"

#include <algorithm>
#include <span>

namespace ingot {
namespace {

constexpr std::string_view kDownloadAgain = "download it again, from its raw or resolve link";
constexpr Lookalike kStandIns[] = {
    {"version https://git-lfs", "a Git LFS pointer", "fetch it with `git lfs pull`"},
    {"/annex/objects/", "a git-annex pointer", "fetch it with `git annex get`"},
    {"<!DOCTYPE", "a web page", kDownloadAgain},
    {"<!doctype", "a web page", kDownloadAgain},
    {"<html", "a web page", kDownloadAgain},
};
constexpr Lookalike kOtherFormats[] = {
    {"PK\x03\x04", "a zip archive (as PyTorch and Keras save)",
     "unpack it, or export the model as .tflite or .onnx"},
    {"\x1f\x8b", "compressed with gzip", "unpack it first"},
    {"\x89HDF", "an HDF5 file (as Keras saves)", kExportModel},
    {"GGUF", "a GGUF file", kExportModel},
    {"\x93NUMPY", "a NumPy array", "pass the model first, and tensors with --input or --bind"},
};

const Lookalike* FindByMagic(std::span<const Lookalike> table, std::string_view file) {
  // An editor may have put a byte order mark or blank lines first.
  file = file.substr(0, 256);
  file.remove_prefix(std::min(file.find_first_not_of(" \r\n\xef\xbb\xbf"), file.size()));
  for (const Lookalike& row : table) {
    if (file.starts_with(row.magic)) return &row;
  }
  return nullptr;
}

}  // namespace

const Lookalike* FindStandIn(std::string_view file) { return FindByMagic(kStandIns, file); }

const Lookalike* FindLookalike(std::string_view file) {
  const Lookalike* stand_in = FindStandIn(file);
  return stand_in ? stand_in : FindByMagic(kOtherFormats, file);
}

}  // namespace ingot
