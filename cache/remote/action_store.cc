#include "cache/remote/action_store.h"

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/support/channel_arguments.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include <algorithm>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "cache/remote/bytestream.grpc.pb.h"
#include "cache/remote/remote_execution.grpc.pb.h"
#include "support/diagnostic.h"

namespace ingot::cache {
namespace {

namespace reapi = build::bazel::remote::execution::v2;
namespace bytestream = google::bytestream;

constexpr char kEntryFormat[] = "1";
constexpr int64_t kMostBatchBytes = 3 << 20;  // gRPC's servers take messages of 4 MiB.
constexpr int64_t kStreamPieceBytes = 1 << 20;
constexpr int64_t kLeastBytesPerSecond = 4 << 20;
constexpr size_t kLeastSecretBytes = 32;

// A blob, and its name in the content store.
struct Content {
  explicit Content(Blob bytes) : blob(std::move(bytes)) {
    Hasher hasher;
    blob.Read([&](std::string_view piece) { hasher.Update(piece); });
    digest.set_hash(hasher.Finish().Hex());
    digest.set_size_bytes(static_cast<int64_t>(blob.size()));
  }
  explicit Content(std::string bytes) : Content(Blob(Bytes(std::move(bytes)))) {}

  Blob blob;
  reapi::Digest digest;
};

Content CommandFor(const Key& key) {
  reapi::Command command;
  for (const char* word : {"ingot-cache", kEntryFormat}) command.add_arguments(word);
  command.add_arguments(key.kind);
  command.add_arguments(key.digest.Hex());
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
  Digest mac;
  HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
       reinterpret_cast<const unsigned char*>(text.data()), text.size(), mac.bytes.data(), nullptr);
  return Content(mac.Hex());
}

reapi::Digest OutputNamed(const reapi::ActionResult& result, std::string_view path) {
  for (const reapi::OutputFile& file : result.output_files()) {
    if (file.path() == path) return file.digest();
  }
  return {};
}

std::string RandomUuid() {
  Digest random;
  RAND_bytes(random.bytes.data(), random.bytes.size());
  const std::string hex = random.Hex();
  return fmt::format("{}-{}-4{}-8{}-{}", hex.substr(0, 8), hex.substr(8, 4), hex.substr(12, 3),
                     hex.substr(15, 3), hex.substr(18, 12));
}

// False for NOT_FOUND. Throws for any other failure.
bool Exists(int status, const std::string& message) {
  if (status != grpc::OK && status != grpc::NOT_FOUND) {
    Fail(code::kUnavailable, "gRPC status {}: {}", status, message);
  }
  return status == grpc::OK;
}

bool Exists(const grpc::Status& status) {
  return Exists(status.error_code(), status.error_message());
}

void Require(const grpc::Status& status) {
  if (!Exists(status)) Fail(code::kUnavailable, "not found: {}", status.error_message());
}

}  // namespace

// The API's calls, each with a deadline.
class ActionStore::Client {
 public:
  explicit Client(const RemoteSettings& settings)
      : endpoint_(settings.server), instance_(settings.instance), timeout_(settings.timeout) {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
    arguments.SetMaxReceiveMessageSize(16 << 20);
    const std::shared_ptr<grpc::Channel> channel = endpoint_.Dial(arguments);
    actions_ = reapi::ActionCache::NewStub(channel);
    contents_ = reapi::ContentAddressableStorage::NewStub(channel);
    streams_ = bytestream::ByteStream::NewStub(channel);
  }

  std::optional<reapi::ActionResult> GetResult(const Content& action) const {
    auto request = NewRequest<reapi::GetActionResultRequest>();
    *request.mutable_action_digest() = action.digest;
    reapi::ActionResult result;
    if (!Exists(actions_->GetActionResult(Context().get(), request, &result))) return std::nullopt;
    return result;
  }

  void PutResult(const Content& action, reapi::ActionResult result) const {
    auto request = NewRequest<reapi::UpdateActionResultRequest>();
    *request.mutable_action_digest() = action.digest;
    *request.mutable_action_result() = result;
    Require(actions_->UpdateActionResult(Context().get(), request, &result));
  }

  // False if the blob is gone. Passes on no more than its size.
  bool Download(const reapi::Digest& digest, const Append& append) const {
    if (digest.size_bytes() == 0) return true;
    if (digest.size_bytes() > kMostBatchBytes) return StreamDown(digest, append);
    auto request = NewRequest<reapi::BatchReadBlobsRequest>();
    *request.add_digests() = digest;
    reapi::BatchReadBlobsResponse response;
    Require(contents_->BatchReadBlobs(Context(digest.size_bytes()).get(), request, &response));
    if (response.responses().empty()) return false;
    const auto& blob = response.responses(0);
    if (!Exists(blob.status().code(), blob.status().message())) return false;
    append(std::string_view(blob.data()).substr(0, digest.size_bytes()));
    return true;
  }

  // Sends those that the server lacks. At most one may be large.
  void Upload(const std::vector<const Content*>& blobs) const {
    std::set<std::string> missing = FindMissing(blobs);
    auto batch = NewRequest<reapi::BatchUpdateBlobsRequest>();
    for (const Content* content : blobs) {
      if (missing.erase(content->digest.hash()) == 0) continue;
      if (content->digest.size_bytes() > kMostBatchBytes) {
        StreamUp(*content);
        continue;
      }
      auto& item = *batch.add_requests();
      *item.mutable_digest() = content->digest;
      content->blob.Read([&](std::string_view piece) { item.mutable_data()->append(piece); });
    }
    if (batch.requests().empty()) return;
    reapi::BatchUpdateBlobsResponse response;
    Require(contents_->BatchUpdateBlobs(Context(kMostBatchBytes).get(), batch, &response));
    for (const auto& item : response.responses()) {
      Require({static_cast<grpc::StatusCode>(item.status().code()), item.status().message()});
    }
  }

 private:
  template <typename Request>
  Request NewRequest() const {
    Request request;
    request.set_instance_name(instance_);
    return request;
  }

  std::unique_ptr<grpc::ClientContext> Context(int64_t bytes = 0) const {
    auto context = endpoint_.NewContext();
    context->set_deadline(std::chrono::system_clock::now() + timeout_ +
                          std::chrono::milliseconds(bytes * 1000 / kLeastBytesPerSecond));
    return context;
  }

  std::string ResourceName(std::string_view middle, const reapi::Digest& digest) const {
    return fmt::format("{}{}{}blobs/{}/{}", instance_, instance_.empty() ? "" : "/", middle,
                       digest.hash(), digest.size_bytes());
  }

  std::set<std::string> FindMissing(const std::vector<const Content*>& blobs) const {
    auto request = NewRequest<reapi::FindMissingBlobsRequest>();
    for (const Content* content : blobs) *request.add_blob_digests() = content->digest;
    reapi::FindMissingBlobsResponse response;
    Require(contents_->FindMissingBlobs(Context().get(), request, &response));
    std::set<std::string> hashes;
    for (const reapi::Digest& digest : response.missing_blob_digests())
      hashes.insert(digest.hash());
    return hashes;
  }

  bool StreamDown(const reapi::Digest& digest, const Append& append) const {
    bytestream::ReadRequest request;
    request.set_resource_name(ResourceName("", digest));
    const auto context = Context(digest.size_bytes());
    const auto stream = streams_->Read(context.get(), request);
    int64_t left = digest.size_bytes();
    for (bytestream::ReadResponse piece; stream->Read(&piece);) {
      left -= static_cast<int64_t>(piece.data().size());
      if (left < 0) Fail(code::kUnavailable, "a blob is longer than its digest says");
      append(piece.data());
    }
    return Exists(stream->Finish());
  }

  void StreamUp(const Content& content) const {
    const int64_t size = content.digest.size_bytes();
    const auto context = Context(size);
    bytestream::WriteResponse response;
    const auto stream = streams_->Write(context.get(), &response);
    bytestream::WriteRequest request;
    request.set_resource_name(ResourceName("uploads/" + RandomUuid() + "/", content.digest));
    for (int64_t offset = 0; offset < size; offset += kStreamPieceBytes) {
      request.set_write_offset(offset);
      request.set_finish_write(offset + kStreamPieceBytes >= size);
      request.clear_data();
      content.blob.Read(offset, std::min(kStreamPieceBytes, size - offset),
                        [&](std::string_view piece) { request.mutable_data()->append(piece); });
      if (!stream->Write(request)) break;
    }
    stream->WritesDone();
    Require(stream->Finish());
    if (response.committed_size() != size) Fail(code::kUnavailable, "an upload was cut short");
  }

  const wire::Endpoint endpoint_;
  const std::string instance_;
  const std::chrono::milliseconds timeout_;
  std::unique_ptr<reapi::ActionCache::Stub> actions_;
  std::unique_ptr<reapi::ContentAddressableStorage::Stub> contents_;
  std::unique_ptr<bytestream::ByteStream::Stub> streams_;
};

ActionStore::ActionStore(const RemoteSettings& settings) {
  if (!settings.secret_file.empty()) secret_ = wire::ReadSecretFile(settings.secret_file);
  if (secret_.size() < kLeastSecretBytes) {
    throw Error(Diagnostic{
        .code = code::kInvalidOption,
        .message = fmt::format("--remote-cache needs a --remote-cache-secret of {} bytes or more",
                               kLeastSecretBytes),
        .hint = "make the file with `openssl rand -hex 32`, and give every replica the same"});
  }
  client_ = std::make_unique<Client>(settings);
}

ActionStore::~ActionStore() = default;

ActionStore::Found ActionStore::Read(const Key& key, const Append& append) const {
  const Content command = CommandFor(key);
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
  const bool present = client_->Download(value, [&](std::string_view piece) {
    hasher.Update(piece);
    append(piece);
  });
  if (!present) return Found::kNo;
  return hasher.Finish().Hex() == value.hash() ? Found::kYes : Found::kForged;
}

void ActionStore::Write(const Key& key, const Blob& value) const {
  const Content content(value);
  if (!value.IsIntact()) return;  // The MAC must not vouch for a damaged file.
  const Content command = CommandFor(key);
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
