#pragma once

// The compile options that quantise a model, and those that say how pictures become tensors.

#include <string>

#include "client/commands/console.h"
#include "client/commands/job.h"
#include "support/file_tree.h"

namespace ingot::cli {

class QuantizeFlags {
 public:
  // This object must then stay where it is.
  void Define(Flags& flags);
  void DefinePictureFlags(Flags& flags);

  // Throws a usage Error if flags that belong together are not.
  void Check() const;
  // Sets the request's `quantization`, if that was asked for, and names the samples' files.
  void AddTo(const FileTree& tree, JobFiles& files, v1::CompileOptions& request) const;

  const v1::Pictures& pictures() const { return pictures_; }
  bool has_picture_flags() const { return pictures_.ByteSizeLong() > 0; }
  bool uses_percentile() const { return quantization_.ranges() == "percentile"; }
  bool CalibratesOnPictures(const FileTree& tree) const;

 private:
  v1::Quantization quantization_;  // Without samples and pictures.
  v1::Pictures pictures_;
  Path calibration_;
};

// The table of a report's layer errors, or an empty string if it has none.
std::string LayerErrorTable(const Json& report);

}  // namespace ingot::cli
