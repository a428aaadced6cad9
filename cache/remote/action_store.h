#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "cache/blob.h"
#include "cache/key.h"
#include "wire/endpoint.h"

namespace ingot::cache {

struct RemoteSettings {
  wire::EndpointSettings server;
  std::string instance;
  Path secret_file;  // The key of the MAC, which all replicas share.
  // For one call, plus a second for each 4 MiB that it moves.
  std::chrono::milliseconds timeout{2000};
};

// Cache entries in a server of Bazel's Remote Execution API. Thread-safe.
//
// An entry is an Action whose Command is `ingot-cache FORMAT KIND DIGEST`. Its result has two
// files: "value", and "mac", an HMAC-SHA-256 of the command and the value's digest. So whoever can
// write to the server but lacks the secret can neither forge a value nor move one to another key.
class ActionStore {
 public:
  enum class Found { kYes, kNo, kForged };

  // Throws if the settings are wrong. Does not connect.
  explicit ActionStore(const RemoteSettings& settings);
  ~ActionStore();

  // Both throw `unavailable` if the server fails or is late. What Read has passed to `append` is
  // the value only if it returns kYes.
  Found Read(const Key& key, const Append& append) const;
  void Write(const Key& key, const Blob& value) const;

 private:
  class Client;
  std::unique_ptr<const Client> client_;
  std::string secret_;
};

}  // namespace ingot::cache
