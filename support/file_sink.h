#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ingot {

// Takes the next piece of a file.
using Append = std::function<void(std::string_view)>;

// Takes a file with large blocks that later compiles may have too. This class itself keeps none.
class BlockWriter {
 public:
  explicit BlockWriter(Append append) : append(std::move(append)) {}
  virtual ~BlockWriter() = default;

  virtual bool keeps_blocks() const { return false; }
  // Makes a block of what was appended since the last one. Unless `key` is empty, it is a digest of
  // all that decides the bytes, and the block may be kept under it, with `note`.
  virtual void EndBlock(const std::string& /*key*/, const std::string& /*note*/) {}
  // The note of each key's block, or an empty one if that is not kept.
  virtual std::vector<std::string> Recall(const std::vector<std::string>& keys) {
    return std::vector<std::string>(keys.size());
  }
  // Adds a block that Recall has found.
  virtual void Repeat(const std::string& /*key*/) {}

  const Append append;
};

// Where a compile's files go. They are streamed, so weights are never all in memory at once.
class FileSink {
 public:
  virtual ~FileSink() = default;

  // Calls `produce` once, now, and stores what it appends under the relative path `name`.
  virtual void Write(const std::string& name,
                     const std::function<void(const Append&)>& produce) = 0;

  virtual void WriteBlocks(const std::string& name,
                           const std::function<void(BlockWriter&)>& produce) {
    Write(name, [&](const Append& append) {
      BlockWriter writer(append);
      produce(writer);
    });
  }

  void WriteText(const std::string& name, std::string_view text) {
    Write(name, [&](const Append& append) { append(text); });
  }
};

}  // namespace ingot
