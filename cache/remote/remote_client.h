#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cache/blob.h"
#include "cache/remote/bytestream.grpc.pb.h"
#include "cache/remote/remote_execution.grpc.pb.h"
#include "support/mutex.h"
#include "wire/endpoint.h"

namespace ingot::cache {

namespace reapi = build::bazel::remote::execution::v2;

// Bytes, and their name in a content store.
struct Content {
  Content(uint64_t size, ReadRange reader);
  explicit Content(const Blob& blob) : Content(blob.size(), blob.Reader()) {}
  explicit Content(std::string bytes) : Content(Blob(Bytes(std::move(bytes)))) {}

  ReadRange read;
  reapi::Digest digest;
};

// The calls of Bazel's Remote Execution API, within what the server says that it can take. Each
// throws `access-denied` if it is forbidden, `invalid-input` if the server refuses that one call,
// and `unavailable` if the server fails or is late. Thread-safe.
class RemoteClient {
 public:
  // `timeout` is for one call, plus a second for each 4 MiB that it moves. Does not connect.
  RemoteClient(const wire::EndpointSettings& server, std::string instance,
               std::chrono::milliseconds timeout);

  bool TakesResults();
  std::optional<reapi::ActionResult> GetResult(const Content& action);
  void PutResult(const Content& action, reapi::ActionResult result);

  // False if the blob is gone. Passes on no more than its size.
  bool Download(const reapi::Digest& digest, const Append& append);
  // Sends those that the server lacks.
  void Upload(const std::vector<const Content*>& blobs);

  // Runs an action that has been uploaded, and takes no result from the server's cache. `waiting`
  // is called many times a second with whether a worker has it, and throws to give up.
  reapi::ActionResult Execute(const Content& action, const std::function<void(bool)>& waiting);

 private:
  struct Abilities {
    int64_t batch_bytes = 0;
    bool takes_results = true;
  };

  // Asks the server, once and then after each failure: it may have been replaced.
  Abilities AskAbilities();
  template <typename Request>
  Request NewRequest() const;
  std::unique_ptr<grpc::ClientContext> Context(int64_t bytes = 0) const;
  // False for NOT_FOUND. Both throw for any other failure.
  bool Exists(int status, const std::string& message);
  void Require(int status, const std::string& message);
  void Require(const grpc::Status& status);

  std::string ResourceName(std::string_view middle, const reapi::Digest& digest) const;
  std::set<std::string> FindMissing(const std::vector<const Content*>& blobs);
  void SendBatch(reapi::BatchUpdateBlobsRequest& batch, int64_t bytes);
  bool StreamDown(const reapi::Digest& digest, const Append& append);
  void StreamUp(const Content& content);

  const wire::Endpoint endpoint_;
  const std::string instance_;
  const std::chrono::milliseconds timeout_;
  const std::shared_ptr<grpc::Channel> channel_;
  reapi::ActionCache::Stub actions_;
  reapi::ContentAddressableStorage::Stub contents_;
  google::bytestream::ByteStream::Stub streams_;

  absl::Mutex mutex_;
  std::optional<Abilities> abilities_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ingot::cache
