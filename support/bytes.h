#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace ingot {

// An immutable run of bytes that keeps its storage (a string, a mapped file) alive.
// Copies and slices share that storage.
class Bytes {
 public:
  Bytes() = default;
  Bytes(std::string_view view, std::shared_ptr<const void> owner)
      : view_(view), owner_(std::move(owner)) {}
  explicit Bytes(std::string text) {
    auto owner = std::make_shared<const std::string>(std::move(text));
    view_ = *owner;
    owner_ = std::move(owner);
  }

  const char* data() const { return view_.data(); }
  size_t size() const { return view_.size(); }
  bool empty() const { return view_.empty(); }
  std::string_view view() const { return view_; }
  Bytes Slice(size_t offset, size_t size) const { return {view_.substr(offset, size), owner_}; }

 private:
  std::string_view view_;
  std::shared_ptr<const void> owner_;
};

}  // namespace ingot
