#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/files.h"
#include "support/process.h"

namespace ingot {

// A new folder on an Android device, removed on destruction. Uses the `adb` on PATH, which must
// pass on exit statuses, as it does for Android 7 and later. A step that fails throws
// `device-failed` with adb's messages.
class AdbFolder {
 public:
  // `device` is "adb" for the only one attached, or "adb:SERIAL".
  explicit AdbFolder(std::string_view device);
  AdbFolder(const AdbFolder&) = delete;
  AdbFolder& operator=(const AdbFolder&) = delete;
  ~AdbFolder();

  // `name` is relative to the folder.
  void Push(const Path& file, std::string_view name) const;
  void Pull(std::string_view name, const Path& destination) const;
  // Runs `argv` in the folder and returns its output. Arguments reach the program as they are.
  std::string Run(const std::vector<std::string>& argv) const;
  // As Run, but for the caller to start and talk to.
  Command CommandFor(const std::vector<std::string>& argv) const;

 private:
  Command Adb(const std::vector<std::string>& arguments) const;

  std::string serial_;
  std::string path_;
};

}  // namespace ingot
