#include "support/digest.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <charconv>
#include <cstring>

namespace ingot {

Digest Digest::Of(std::string_view data) {
  Hasher hasher;
  hasher.Update(data);
  return hasher.Finish();
}

std::optional<Digest> Digest::FromRaw(std::string_view raw) {
  Digest digest;
  if (raw.size() != digest.bytes.size()) return std::nullopt;
  std::memcpy(digest.bytes.data(), raw.data(), raw.size());
  return digest;
}

std::optional<Digest> Digest::FromHex(std::string_view hex) {
  Digest digest;
  if (hex.size() != 2 * digest.bytes.size()) return std::nullopt;
  for (size_t i = 0; i < digest.bytes.size(); ++i) {
    const char* pair = &hex[2 * i];
    if (std::from_chars(pair, pair + 2, digest.bytes[i], 16).ptr != pair + 2) return std::nullopt;
  }
  return digest;
}

std::string Digest::Hex() const { return fmt::format("{:02x}", fmt::join(bytes, "")); }

Hasher::Hasher() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  // Looking the algorithm up costs more than hashing a key, so it is done once.
  static const EVP_MD* const kSha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  EVP_DigestInit_ex(context_.get(), kSha256, nullptr);
}

void Hasher::Update(std::string_view data) {
  EVP_DigestUpdate(context_.get(), data.data(), data.size());
}

void Hasher::Field(std::string_view data) {
  Update(fmt::format("{}:", data.size()));
  Update(data);
}

Digest Hasher::Finish() {
  Digest digest;
  EVP_DigestFinal_ex(context_.get(), digest.bytes.data(), nullptr);
  return digest;
}

}  // namespace ingot
