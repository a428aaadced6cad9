#pragma once

#include <string>
#include <string_view>

#include "daemon/backends/backend.h"

namespace ingot {

// Reads the lines of JSON by which a back end reports progress, diagnostics and its report.
class BackendEvents {
 public:
  // Takes the next bytes. Throws `tool-failed` for anything but events, or for too many bytes.
  void Add(std::string_view bytes);

  const std::string& progress() const { return progress_; }
  const BackendResult& result() const { return result_; }

 private:
  void Parse(std::string_view line);

  std::string pending_;
  size_t bytes_ = 0;
  std::string progress_ = "starting";
  BackendResult result_;
};

}  // namespace ingot
