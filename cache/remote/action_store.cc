#include "cache/remote/action_store.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "cache/remote/remote_client.h"
#include "support/diagnostic.h"
#include "wire/convert.h"

namespace ingot::cache {
namespace {

constexpr char kEntryFormat[] = "2";
constexpr size_t kLeastSecretBytes = 32;
constexpr size_t kCipherBlockBytes = 16;

// `purpose` keeps the uses of the one secret apart.
Digest KeyedDigest(const std::string& secret, std::string_view purpose, std::string_view data) {
  const std::string text = fmt::format("{} {}", purpose, data);
  Digest mac;
  HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
       reinterpret_cast<const unsigned char*>(text.data()), text.size(), mac.bytes.data(), nullptr);
  return mac;
}

// Encrypts or decrypts a value from `offset` on. A stored value is its salt, and then this.
class ValueCipher {
 public:
  // The salt is an HMAC of the entry's name and bytes, so no two values share a key, and daemons
  // that store the same entry store one blob.
  ValueCipher(const std::string& secret, std::string_view salt, uint64_t offset) {
    unsigned char counter[kCipherBlockBytes] = {};
    for (int i = 0; i < 8; ++i) counter[15 - i] = (offset / kCipherBlockBytes) >> (8 * i) & 0xFF;
    if (EVP_EncryptInit_ex(context_.get(), EVP_aes_256_ctr(), nullptr,
                           KeyedDigest(secret, "key", salt).bytes.data(), counter) != 1) {
      Fail(code::kInternal, "OpenSSL has no AES");
    }
    Apply(std::string(offset % kCipherBlockBytes, '\0'));
  }

  // The result lasts until the next call.
  std::string_view Apply(std::string_view data) {
    buffer_.resize(data.size());
    int size = 0;
    if (EVP_EncryptUpdate(context_.get(), reinterpret_cast<unsigned char*>(buffer_.data()), &size,
                          reinterpret_cast<const unsigned char*>(data.data()),
                          static_cast<int>(data.size())) != 1) {
      Fail(code::kInternal, "AES failed");
    }
    return buffer_;
  }

 private:
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> context_{EVP_CIPHER_CTX_new(),
                                                                            EVP_CIPHER_CTX_free};
  std::string buffer_;
};

Content Encrypted(const std::string& secret, const Content& command, const Blob& value) {
  const std::string salt(
      KeyedDigest(secret, "salt", command.digest.hash() + Content(value).digest.hash()).raw());
  const auto read = [&secret, salt, value](uint64_t offset, uint64_t size, const Append& append) {
    const std::string_view head =
        std::string_view(salt).substr(std::min(offset, salt.size()), size);
    append(head);
    if (size == head.size()) return;
    offset += head.size() - salt.size();
    ValueCipher cipher(secret, salt, offset);
    value.Read(offset, size - head.size(),
               [&](std::string_view piece) { append(cipher.Apply(piece)); });
  };
  return {salt.size() + value.size(), read};
}

Content CommandFor(const std::string& secret, const Key& key) {
  reapi::Command command;
  for (const char* word : {"ingot-cache", kEntryFormat}) command.add_arguments(word);
  command.add_arguments(key.kind);
  command.add_arguments(KeyedDigest(secret, "name", key.digest.raw()).Hex());
  command.add_output_paths("mac");
  command.add_output_paths("value");
  return Content(command.SerializeAsString());
}

// An empty Directory has no bytes.
Content EmptyInputRoot() { return Content(std::string()); }

Content ActionFor(const Content& command) {
  reapi::Action action;
  *action.mutable_command_digest() = command.digest;
  *action.mutable_input_root_digest() = EmptyInputRoot().digest;
  return Content(action.SerializeAsString());
}

Content MacFor(const std::string& secret, const Content& command, const reapi::Digest& value) {
  const std::string text =
      fmt::format("{} {} {}", command.digest.hash(), value.size_bytes(), value.hash());
  return Content(KeyedDigest(secret, "mac", text).Hex());
}

reapi::Digest OutputNamed(const reapi::ActionResult& result, std::string_view path) {
  for (const reapi::OutputFile& file : result.output_files()) {
    if (file.path() == path) return file.digest();
  }
  return {};
}

}  // namespace

ActionStore::ActionStore(const RemoteSettings& settings) {
  if (!settings.secret_file.empty()) secret_ = wire::ReadSecretFile(settings.secret_file);
  if (secret_.size() < kLeastSecretBytes) {
    throw Error(Diagnostic{
        .code = code::kInvalidOption,
        .message = fmt::format("--remote-cache needs a --remote-cache-secret of {} bytes or more",
                               kLeastSecretBytes),
        .hint = "make the file with `openssl rand -hex 32`, and give every replica the same"});
  }
  client_ = std::make_unique<RemoteClient>(settings.server, settings.instance, settings.timeout);
}

ActionStore::~ActionStore() = default;

ActionStore::Found ActionStore::Read(const Key& key, const Append& append) const {
  const Content command = CommandFor(secret_, key);
  const std::optional<reapi::ActionResult> result = client_->GetResult(ActionFor(command));
  if (!result) return Found::kNo;

  // The MAC's digest is as good as the MAC, and saves fetching it.
  const reapi::Digest value = OutputNamed(*result, "value");
  const std::string stated = OutputNamed(*result, "mac").hash();
  const std::string expected = MacFor(secret_, command, value).digest.hash();
  if (stated.size() != expected.size() ||
      CRYPTO_memcmp(stated.data(), expected.data(), expected.size()) != 0) {
    return Found::kForged;
  }
  Hasher hasher;
  std::string salt;
  std::optional<ValueCipher> cipher;
  const bool present = client_->Download(value, [&](std::string_view piece) {
    hasher.Update(piece);
    const size_t of_salt = std::min(sizeof(Digest) - salt.size(), piece.size());
    salt += piece.substr(0, of_salt);
    if (salt.size() < sizeof(Digest)) return;
    if (!cipher) cipher.emplace(secret_, salt, 0);
    append(cipher->Apply(piece.substr(of_salt)));
  });
  if (!present) return Found::kNo;
  return hasher.Finish().Hex() == value.hash() ? Found::kYes : Found::kForged;
}

void ActionStore::Write(const Key& key, const Blob& value) const {
  if (!client_->TakesResults()) Fail(wire::kAccessDenied, "it is read-only");
  const Content command = CommandFor(secret_, key);
  const Content content = Encrypted(secret_, command, value);
  if (!value.IsIntact()) return;  // The MAC must not vouch for a damaged file.
  const Content action = ActionFor(command);
  const Content root = EmptyInputRoot();
  const Content mac = MacFor(secret_, command, content.digest);
  client_->Upload({&content, &command, &action, &root, &mac});

  reapi::ActionResult result;
  for (const auto& [path, output] : {std::pair("mac", &mac), std::pair("value", &content)}) {
    reapi::OutputFile& file = *result.add_output_files();
    file.set_path(path);
    *file.mutable_digest() = output->digest;
  }
  client_->PutResult(action, std::move(result));
}

}  // namespace ingot::cache
