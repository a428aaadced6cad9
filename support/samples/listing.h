#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/file_tree.h"

// Finding the samples of a data set. docs/data.md describes the layouts.
namespace ingot {

// The files of one sample, or of a stack of samples.
struct ListedSample {
  struct File {
    Path path;
    std::string port;  // The input or output that it is for, if a list says.
  };
  std::string name;  // Unique in its set, and a plain file name.
  std::vector<File> files;
};

// What a file's extension, in any case, says that it holds.
enum class DataKind { kOther, kPicture, kSound, kArray, kRaw, kTable, kUnreadable };
DataKind DataKindOf(const Path& file);

// Which half to take of a folder that holds both input_* and output_* files.
enum class SampleRole { kInput, kOutput };

// `path` is a folder, an input list or one data file. Gives at least one sample, or throws
// `missing-file` or `invalid-input`. Those of a folder are in natural order.
std::vector<ListedSample> ListSamples(const Path& path, SampleRole role = SampleRole::kInput,
                                      const FileTree& tree = FileTree::Local());

// Orders runs of digits by their value, so that "img_2" comes before "img_10".
bool NaturalLess(std::string_view a, std::string_view b);

}  // namespace ingot
