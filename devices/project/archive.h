#pragma once

#include "devices/project/template.h"
#include "support/files.h"

namespace ingot {

// Whether the file starts as a tar archive does.
bool IsTarArchive(const Path& file);

// A Model Library Format archive of Ingot's, unpacked for as long as this object lives.
class UnpackedArchive {
 public:
  // Throws `invalid-input` for any other file, an archive of TVM's own included.
  explicit UnpackedArchive(const Path& file);

  // All but the options and the sample inputs.
  const ProjectContents& contents() const { return contents_; }

 private:
  TempDir folder_;
  ProjectContents contents_;
};

}  // namespace ingot
