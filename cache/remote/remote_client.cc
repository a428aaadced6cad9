#include "cache/remote/remote_client.h"

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/support/channel_arguments.h>
#include <openssl/rand.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <utility>

#include "support/diagnostic.h"
#include "wire/convert.h"

namespace ingot::cache {
namespace {

namespace bytestream = google::bytestream;

constexpr int64_t kMostBatchBytes = 3 << 20;  // gRPC's servers take messages of 4 MiB.
constexpr int64_t kBatchBytesPerBlob = 256;   // Some servers count a blob's name and framing too.
constexpr int64_t kStreamPieceBytes = 1 << 20;
constexpr int64_t kLeastBytesPerSecond = 4 << 20;
constexpr int kSha256Function = 1;
constexpr int kExecutingStage = 3;

std::string RandomUuid() {
  Digest random;
  RAND_bytes(random.bytes.data(), random.bytes.size());
  const std::string hex = random.Hex();
  return fmt::format("{}-{}-4{}-8{}-{}", hex.substr(0, 8), hex.substr(8, 4), hex.substr(12, 3),
                     hex.substr(15, 3), hex.substr(18, 12));
}

std::shared_ptr<grpc::Channel> DialRemoteServer(const wire::Endpoint& endpoint) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
  arguments.SetMaxReceiveMessageSize(16 << 20);
  return endpoint.Dial(arguments);
}

}  // namespace

Content::Content(uint64_t size, ReadRange reader) : read(std::move(reader)) {
  Hasher hasher;
  read(0, size, [&](std::string_view piece) { hasher.Update(piece); });
  digest.set_hash(hasher.Finish().Hex());
  digest.set_size_bytes(static_cast<int64_t>(size));
}

RemoteClient::RemoteClient(const wire::EndpointSettings& server, std::string instance,
                           std::chrono::milliseconds timeout)
    : endpoint_(server),
      instance_(std::move(instance)),
      timeout_(timeout),
      channel_(DialRemoteServer(endpoint_)),
      actions_(channel_),
      contents_(channel_),
      streams_(channel_) {}

template <typename Request>
Request RemoteClient::NewRequest() const {
  Request request;
  request.set_instance_name(instance_);
  return request;
}

std::unique_ptr<grpc::ClientContext> RemoteClient::Context(int64_t bytes) const {
  auto context = endpoint_.NewContext();
  context->set_deadline(std::chrono::system_clock::now() + timeout_ +
                        std::chrono::milliseconds(bytes * 1000 / kLeastBytesPerSecond));
  return context;
}

bool RemoteClient::Exists(int status, const std::string& message) {
  if (status == grpc::OK || status == grpc::NOT_FOUND) return status == grpc::OK;
  {
    const Lock lock(mutex_);
    abilities_.reset();
  }
  const bool is_denied = status == grpc::PERMISSION_DENIED || status == grpc::UNAUTHENTICATED ||
                         status == grpc::UNIMPLEMENTED;
  const bool is_refused = status == grpc::INVALID_ARGUMENT || status == grpc::FAILED_PRECONDITION ||
                          status == grpc::RESOURCE_EXHAUSTED;
  const char* kind = is_refused ? code::kInvalidInput : code::kUnavailable;
  Fail(is_denied ? wire::kAccessDenied : kind, "gRPC status {}: {}", status, Printable(message));
}

void RemoteClient::Require(int status, const std::string& message) {
  if (!Exists(status, message)) Fail(code::kUnavailable, "not found: {}", Printable(message));
}

void RemoteClient::Require(const grpc::Status& status) {
  Require(status.error_code(), status.error_message());
}

RemoteClient::Abilities RemoteClient::AskAbilities() {
  if (const Lock lock(mutex_); abilities_) return *abilities_;
  reapi::ServerCapabilities answer;
  const grpc::Status status = reapi::Capabilities::Stub(channel_).GetCapabilities(
      Context().get(), NewRequest<reapi::GetCapabilitiesRequest>(), &answer);
  Abilities abilities{.batch_bytes = kStreamPieceBytes};
  if (status.error_code() != grpc::UNIMPLEMENTED) {
    Require(status);
    const auto& cache = answer.cache_capabilities();
    const auto& functions = cache.digest_functions();
    if (!functions.empty() && std::ranges::count(functions, kSha256Function) == 0) {
      Fail(code::kUnavailable, "the server does not take SHA-256 digests");
    }
    const int64_t stated = cache.max_batch_total_size_bytes();
    abilities = {stated > 0 ? std::min(stated, kMostBatchBytes) : kMostBatchBytes,
                 !cache.has_action_cache_update_capabilities() ||
                     cache.action_cache_update_capabilities().update_enabled()};
  }
  const Lock lock(mutex_);
  return abilities_.emplace(abilities);
}

bool RemoteClient::TakesResults() { return AskAbilities().takes_results; }

std::optional<reapi::ActionResult> RemoteClient::GetResult(const Content& action) {
  auto request = NewRequest<reapi::GetActionResultRequest>();
  *request.mutable_action_digest() = action.digest;
  reapi::ActionResult result;
  const grpc::Status status = actions_.GetActionResult(Context().get(), request, &result);
  if (!Exists(status.error_code(), status.error_message())) return std::nullopt;
  return result;
}

void RemoteClient::PutResult(const Content& action, reapi::ActionResult result) {
  auto request = NewRequest<reapi::UpdateActionResultRequest>();
  *request.mutable_action_digest() = action.digest;
  *request.mutable_action_result() = result;
  Require(actions_.UpdateActionResult(Context().get(), request, &result));
}

bool RemoteClient::Download(const reapi::Digest& digest, const Append& append) {
  if (digest.size_bytes() <= 0) return true;
  if (digest.size_bytes() > AskAbilities().batch_bytes - kBatchBytesPerBlob) {
    return StreamDown(digest, append);
  }
  auto request = NewRequest<reapi::BatchReadBlobsRequest>();
  *request.add_digests() = digest;
  reapi::BatchReadBlobsResponse response;
  Require(contents_.BatchReadBlobs(Context(digest.size_bytes()).get(), request, &response));
  if (response.responses().empty()) return false;
  const auto& blob = response.responses(0);
  if (!Exists(blob.status().code(), blob.status().message())) return false;
  append(std::string_view(blob.data()).substr(0, digest.size_bytes()));
  return true;
}

void RemoteClient::Upload(const std::vector<const Content*>& blobs) {
  const int64_t limit = AskAbilities().batch_bytes;
  std::set<std::string> missing = FindMissing(blobs);
  auto batch = NewRequest<reapi::BatchUpdateBlobsRequest>();
  int64_t bytes = 0;
  for (const Content* content : blobs) {
    if (missing.erase(content->digest.hash()) == 0) continue;
    const int64_t cost = content->digest.size_bytes() + kBatchBytesPerBlob;
    if (cost > limit) {
      StreamUp(*content);
      continue;
    }
    if (bytes + cost > limit) SendBatch(batch, std::exchange(bytes, 0));
    bytes += cost;
    auto& item = *batch.add_requests();
    *item.mutable_digest() = content->digest;
    content->read(0, content->digest.size_bytes(),
                  [&](std::string_view piece) { item.mutable_data()->append(piece); });
  }
  if (bytes > 0) SendBatch(batch, bytes);
}

void RemoteClient::SendBatch(reapi::BatchUpdateBlobsRequest& batch, int64_t bytes) {
  reapi::BatchUpdateBlobsResponse response;
  Require(contents_.BatchUpdateBlobs(Context(bytes).get(), batch, &response));
  for (const auto& item : response.responses())
    Require(item.status().code(), item.status().message());
  batch.clear_requests();
}

std::string RemoteClient::ResourceName(std::string_view middle, const reapi::Digest& digest) const {
  return fmt::format("{}{}{}blobs/{}/{}", instance_, instance_.empty() ? "" : "/", middle,
                     digest.hash(), digest.size_bytes());
}

std::set<std::string> RemoteClient::FindMissing(const std::vector<const Content*>& blobs) {
  auto request = NewRequest<reapi::FindMissingBlobsRequest>();
  for (const Content* content : blobs) *request.add_blob_digests() = content->digest;
  reapi::FindMissingBlobsResponse response;
  Require(contents_.FindMissingBlobs(Context().get(), request, &response));
  std::set<std::string> hashes;
  for (const reapi::Digest& digest : response.missing_blob_digests()) hashes.insert(digest.hash());
  return hashes;
}

bool RemoteClient::StreamDown(const reapi::Digest& digest, const Append& append) {
  bytestream::ReadRequest request;
  request.set_resource_name(ResourceName("", digest));
  const auto context = Context(digest.size_bytes());
  const auto stream = streams_.Read(context.get(), request);
  int64_t left = digest.size_bytes();
  for (bytestream::ReadResponse piece; stream->Read(&piece);) {
    left -= static_cast<int64_t>(piece.data().size());
    if (left < 0) Fail(code::kUnavailable, "a blob is longer than its digest says");
    append(piece.data());
  }
  const grpc::Status status = stream->Finish();
  return Exists(status.error_code(), status.error_message());
}

void RemoteClient::StreamUp(const Content& content) {
  const int64_t size = content.digest.size_bytes();
  const int64_t step = std::clamp<int64_t>(AskAbilities().batch_bytes / 2, 4096, kStreamPieceBytes);
  const auto context = Context(size);
  bytestream::WriteResponse response;
  const auto stream = streams_.Write(context.get(), &response);
  bytestream::WriteRequest request;
  request.set_resource_name(ResourceName("uploads/" + RandomUuid() + "/", content.digest));
  for (int64_t offset = 0; offset < size; offset += step) {
    request.set_write_offset(offset);
    request.set_finish_write(offset + step >= size);
    request.clear_data();
    content.read(offset, std::min(step, size - offset),
                 [&](std::string_view piece) { request.mutable_data()->append(piece); });
    if (!stream->Write(request)) break;
  }
  stream->WritesDone();
  Require(stream->Finish());
  if (response.committed_size() != size) Fail(code::kUnavailable, "an upload was cut short");
}

reapi::ActionResult RemoteClient::Execute(const Content& action,
                                          const std::function<void(bool)>& waiting) {
  auto request = NewRequest<reapi::ExecuteRequest>();
  *request.mutable_action_digest() = action.digest;
  request.set_skip_cache_lookup(true);
  const auto context = endpoint_.NewContext();
  std::atomic<bool> has_worker = false;
  reapi::Operation operation;
  std::future<grpc::Status> call = std::async(std::launch::async, [&] {
    const auto stream = reapi::Execution::Stub(channel_).Execute(context.get(), request);
    for (reapi::Operation next; stream->Read(&next); operation = next) {
      has_worker = next.metadata().value().stage() >= kExecutingStage;
    }
    return stream->Finish();
  });
  try {
    while (call.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
      waiting(has_worker);
    }
  } catch (...) {
    context->TryCancel();
    throw;
  }
  const grpc::Status status = call.get();
  if (!operation.done()) {
    Require(status);
    Fail(code::kUnavailable, "the server ended the call before its action");
  }
  const auto& response = operation.response().value();
  Require(operation.error().code(), operation.error().message());
  Require(response.status().code(), response.status().message());
  return response.result();
}

}  // namespace ingot::cache
