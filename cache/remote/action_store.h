#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "cache/blob.h"
#include "cache/key.h"
#include "wire/endpoint.h"

namespace ingot::cache {

class RemoteClient;

struct RemoteSettings {
  wire::EndpointSettings server;
  std::string instance;
  Path secret_file;  // The root of the keys, which all replicas share.
  // For one call, plus a second for each 4 MiB that it moves.
  std::chrono::milliseconds timeout{2000};
};

// Cache entries in a server of Bazel's Remote Execution API. Thread-safe.
//
// An entry is an Action whose Command is `ingot-cache FORMAT KIND NAME`, where NAME is an HMAC of
// its key. Its result has two files: "value", encrypted with AES-256-CTR, and "mac", an HMAC of the
// command and that file's digest. So whoever lacks the secret can neither read a value, nor confirm
// a guess at one, nor forge or move one.
class ActionStore {
 public:
  enum class Found { kYes, kNo, kForged };

  // Throws if the settings are wrong. Does not connect.
  explicit ActionStore(const RemoteSettings& settings);
  ~ActionStore();

  // Both throw as RemoteClient does. What Read has passed to `append` is the value
  // only if it returns kYes.
  Found Read(const Key& key, const Append& append) const;
  void Write(const Key& key, const Blob& value) const;

 private:
  std::unique_ptr<RemoteClient> client_;
  std::string secret_;
};

}  // namespace ingot::cache
