#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace ingot {

// Takes the next piece of a file.
using Append = std::function<void(std::string_view)>;

// Where a compile's files go. They are streamed, so weights are never all in memory at once.
class FileSink {
 public:
  virtual ~FileSink() = default;

  // Calls `produce` once, now, and stores what it appends under the relative path `name`.
  virtual void Write(const std::string& name,
                     const std::function<void(const Append&)>& produce) = 0;

  void WriteText(const std::string& name, std::string_view text) {
    Write(name, [&](const Append& append) { append(text); });
  }
};

}  // namespace ingot
