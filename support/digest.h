#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace ingot {

// A SHA-256 value.
struct Digest {
  std::array<uint8_t, 32> bytes{};

  static Digest Of(std::string_view data);
  // From the 32 raw bytes, or from 64 hexadecimal digits; nothing for any other text.
  static std::optional<Digest> FromRaw(std::string_view raw);
  static std::optional<Digest> FromHex(std::string_view hex);

  std::string_view raw() const { return {reinterpret_cast<const char*>(bytes.data()), 32}; }
  std::string Hex() const;
  auto operator<=>(const Digest&) const = default;
};

// Computes a Digest piece by piece.
class Hasher {
 public:
  Hasher();
  void Update(std::string_view data);
  // Adds `data` with its length, so that where one field ends is part of the digest.
  void Field(std::string_view data);
  // Ends the computation; the hasher cannot be used again.
  Digest Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace ingot
