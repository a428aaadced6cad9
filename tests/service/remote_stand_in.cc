#include "tests/service/remote_stand_in.h"

#include <grpcpp/grpcpp.h>

#include <mutex>
#include <thread>

#include "cache/remote/bytestream.grpc.pb.h"
#include "cache/remote/remote_execution.grpc.pb.h"
#include "support/digest.h"

namespace ingot::test {
namespace stand_in {

namespace reapi = build::bazel::remote::execution::v2;
namespace bytestream = google::bytestream;
using grpc::ServerContext;
using grpc::Status;

struct Data : RemoteStandIn::State {
  std::mutex mutex;

  std::unique_lock<std::mutex> Enter(const ServerContext& context) {
    std::unique_lock lock(mutex);
    while (hangs && !context.IsCancelled()) {
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      lock.lock();
    }
    return lock;
  }

  Status Put(const std::string& hash, const std::string& data) {
    if (Digest::Of(data).Hex() != hash) return {grpc::INVALID_ARGUMENT, "wrong digest"};
    blobs[hash] = data;
    return {};
  }
};

std::string HashInName(const std::string& name) { return name.substr(name.find("blobs/") + 6, 64); }

struct Abilities final : reapi::Capabilities::Service {
  explicit Abilities(Data& shared) : data(shared) {}

  Status GetCapabilities(ServerContext* context, const reapi::GetCapabilitiesRequest*,
                         reapi::ServerCapabilities* answer) override {
    const auto lock = data.Enter(*context);
    auto& cache = *answer->mutable_cache_capabilities();
    cache.set_max_batch_total_size_bytes(data.batch_limit);
    cache.mutable_action_cache_update_capabilities()->set_update_enabled(!data.says_read_only);
    return {};
  }

  Data& data;
};

struct Actions final : reapi::ActionCache::Service {
  explicit Actions(Data& shared) : data(shared) {}

  Status GetActionResult(ServerContext* context, const reapi::GetActionResultRequest* request,
                         reapi::ActionResult* result) override {
    const auto lock = data.Enter(*context);
    ++data.reads;
    const auto found = data.results.find(request->action_digest().hash());
    if (found == data.results.end()) return {grpc::NOT_FOUND, ""};
    result->ParseFromString(found->second);
    return {};
  }

  Status UpdateActionResult(ServerContext* context, const reapi::UpdateActionResultRequest* request,
                            reapi::ActionResult*) override {
    const auto lock = data.Enter(*context);
    if (data.denies_results) return {grpc::PERMISSION_DENIED, "read-only"};
    const auto has = [&](const reapi::Digest& digest) {
      return data.blobs.contains(digest.hash());
    };
    reapi::Action action;
    bool complete = has(request->action_digest()) &&
                    action.ParseFromString(data.blobs[request->action_digest().hash()]) &&
                    has(action.command_digest()) && has(action.input_root_digest());
    for (const auto& file : request->action_result().output_files()) complete &= has(file.digest());
    if (!complete) return {grpc::FAILED_PRECONDITION, "a blob is missing"};
    data.results[request->action_digest().hash()] = request->action_result().SerializeAsString();
    return {};
  }

  Data& data;
};

struct Contents final : reapi::ContentAddressableStorage::Service {
  explicit Contents(Data& shared) : data(shared) {}

  Status FindMissingBlobs(ServerContext* context, const reapi::FindMissingBlobsRequest* request,
                          reapi::FindMissingBlobsResponse* response) override {
    const auto lock = data.Enter(*context);
    for (const reapi::Digest& digest : request->blob_digests()) {
      if (!data.blobs.contains(digest.hash())) *response->add_missing_blob_digests() = digest;
    }
    return {};
  }

  Status BatchUpdateBlobs(ServerContext* context, const reapi::BatchUpdateBlobsRequest* request,
                          reapi::BatchUpdateBlobsResponse* response) override {
    const auto lock = data.Enter(*context);
    if (request->ByteSizeLong() > data.batch_limit) return {grpc::INVALID_ARGUMENT, "too large"};
    for (const auto& item : request->requests()) {
      const Status status = data.Put(item.digest().hash(), item.data());
      response->add_responses()->mutable_status()->set_code(status.error_code());
    }
    return {};
  }

  Status BatchReadBlobs(ServerContext* context, const reapi::BatchReadBlobsRequest* request,
                        reapi::BatchReadBlobsResponse* response) override {
    const auto lock = data.Enter(*context);
    for (const reapi::Digest& digest : request->digests()) {
      if (digest.size_bytes() > data.batch_limit) return {grpc::INVALID_ARGUMENT, "too large"};
      auto& item = *response->add_responses();
      if (data.blobs.contains(digest.hash())) {
        item.set_data(data.blobs[digest.hash()]);
      } else {
        item.mutable_status()->set_code(grpc::NOT_FOUND);
      }
    }
    return {};
  }

  Data& data;
};

struct Streams final : bytestream::ByteStream::Service {
  explicit Streams(Data& shared) : data(shared) {}

  Status Read(ServerContext* context, const bytestream::ReadRequest* request,
              grpc::ServerWriter<bytestream::ReadResponse>* stream) override {
    const auto lock = data.Enter(*context);
    ++data.streams;
    const auto found = data.blobs.find(HashInName(request->resource_name()));
    if (found == data.blobs.end()) return {grpc::NOT_FOUND, ""};
    constexpr size_t kPiece = 700'000;
    for (size_t offset = 0; offset < found->second.size(); offset += kPiece) {
      bytestream::ReadResponse piece;
      piece.set_data(found->second.substr(offset, kPiece));
      stream->Write(piece);
    }
    return {};
  }

  Status Write(ServerContext* context, grpc::ServerReader<bytestream::WriteRequest>* stream,
               bytestream::WriteResponse* response) override {
    const auto lock = data.Enter(*context);
    ++data.streams;
    std::string whole;
    for (bytestream::WriteRequest piece; stream->Read(&piece);) {
      if (piece.write_offset() != whole.size()) break;
      whole += piece.data();
      response->set_committed_size(std::ssize(whole));
      if (piece.finish_write()) return data.Put(HashInName(piece.resource_name()), whole);
    }
    return {grpc::INVALID_ARGUMENT, "a gap, or no end"};
  }

  Data& data;
};

}  // namespace stand_in

struct RemoteStandIn::Server {
  stand_in::Data data;
  stand_in::Abilities abilities{data};
  stand_in::Actions actions{data};
  stand_in::Contents contents{data};
  stand_in::Streams streams{data};
  std::unique_ptr<grpc::Server> grpc;
};

RemoteStandIn::RemoteStandIn(const Path& socket)
    : address_("unix:" + socket.string()), server_(std::make_unique<Server>()) {
  server_->grpc = grpc::ServerBuilder()
                      .AddListeningPort(address_, grpc::InsecureServerCredentials())
                      .RegisterService(&server_->abilities)
                      .RegisterService(&server_->actions)
                      .RegisterService(&server_->contents)
                      .RegisterService(&server_->streams)
                      .BuildAndStart();
}

RemoteStandIn::~RemoteStandIn() { server_->grpc->Shutdown(std::chrono::system_clock::now()); }

void RemoteStandIn::Change(const std::function<void(State&)>& change) {
  const std::lock_guard lock(server_->data.mutex);
  change(server_->data);
}

RemoteStandIn::State RemoteStandIn::state() {
  const std::lock_guard lock(server_->data.mutex);
  return static_cast<const State&>(server_->data);
}

}  // namespace ingot::test
