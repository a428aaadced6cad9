#include <thread>

#include "codegen/target/target.h"
#include "daemon/requests/build.h"
#include "daemon/service/conversation.h"
#include "daemon/service/daemon.h"
#include "daemon/service/session_inbox.h"
#include "ingot/v1/compiler.grpc.pb.h"
#include "wire/convert.h"

namespace ingot {
namespace {

using CompileStream = grpc::ServerReaderWriter<v1::DaemonMessage, v1::ClientMessage>;

constexpr uint64_t kMostInlineOutputBytes = 32 << 20;

class CompileLink : public ClientLink {
 public:
  CompileLink(grpc::ServerContext& context, CompileStream& stream)
      : context_(context), stream_(stream) {}

  std::optional<v1::ClientMessage> Receive() override {
    v1::ClientMessage message;
    if (!stream_.Read(&message)) return std::nullopt;
    return message;
  }
  bool Send(const v1::DaemonMessage& message) override { return stream_.Write(message); }
  bool IsCancelled() override { return context_.IsCancelled(); }

 protected:
  grpc::ServerContext& context_;
  CompileStream& stream_;
};

// The call's own thread reads the stream, and another works on one version after the other.
class SessionLink final : public CompileLink {
 public:
  SessionLink(Daemon& daemon, grpc::ServerContext& context, CompileStream& stream)
      : CompileLink(context, stream), daemon_(daemon) {}

  void Run(const Caller& caller) {
    const std::jthread worker([&] { Work(caller); });
    try {
      while (auto message = CompileLink::Receive()) inbox_.Push(std::move(*message));
    } catch (const std::exception&) {
      context_.TryCancel();
    }
    inbox_.Close();
  }

  std::optional<v1::ClientMessage> Receive() override {
    return inbox_.NextMessage([&] { return daemon_.gate.is_closed(); });
  }
  bool IsCancelled() override {
    return inbox_.HasNewerVersion() || daemon_.gate.is_closed() || context_.IsCancelled();
  }

 private:
  void Work(const Caller& caller) {
    while (!inbox_.IsDrained()) {
      const auto request = inbox_.NextRequest(std::chrono::milliseconds(200));
      if (daemon_.gate.is_closed() || (request && !TryVersion(caller, *request))) {
        context_.TryCancel();
        inbox_.Close();
        return;
      }
    }
  }

  // Returns whether the session can go on.
  bool TryVersion(const Caller& caller, const v1::ClientMessage& request) {
    try {
      if (daemon_.coordinator && ConcernsFarm(request.request())) {
        const Error error(
            Diagnostic{.code = code::kInvalidOption,
                       .message = "this daemon takes work for the farm only by Compile"});
        return Send(RefusalMessage(request.version(), error));
      }
      Converse(daemon_.resources, caller.team, request, *this);
      return true;
    } catch (const std::exception&) {
      const Error error = wire::CurrentError();
      if (error.diagnostic().code == wire::kOverloaded)
        return Send(RefusalMessage(request.version(), error));
      return error.diagnostic().code == code::kCancelled;
    }
  }

  Daemon& daemon_;
  SessionInbox inbox_;
};

// A request that brought all of its files along.
class InlineRequester final : public Requester {
 public:
  InlineRequester(const Caller& caller, grpc::ServerContext& context,
                  const v1::InlineRequest& request)
      : caller_(caller), context_(context), request_(request) {}

  const std::string& team() const override { return caller_.team; }

  LocatedFiles Locate(const std::vector<std::string>& paths) override {
    LocatedFiles result;
    for (const std::string& path : paths) {
      std::optional<v1::File>& file = result[path];
      const auto found = request_.external_files().find(path);
      if (found != request_.external_files().end()) file.emplace().set_content(found->second);
    }
    return result;
  }

  cache::StoredFile Fetch(const v1::File& file) override {
    if (!file.sha256().empty()) {
      Fail(wire::kProtocolError, "CompileInline takes files by content, not by sha256");
    }
    return {wire::DigestOf(file), cache::Blob(Bytes(file.content()))};
  }

  void Checkpoint(std::string_view) override {
    if (context_.IsCancelled()) Fail(code::kCancelled, "the call was cancelled");
  }

 private:
  const Caller& caller_;
  grpc::ServerContext& context_;
  const v1::InlineRequest& request_;
};

void InlineOutputs(Build& build, v1::CompileResult& result) {
  uint64_t total = 0;
  for (const v1::Output& output : result.outputs()) total += output.file().size();
  if (total > kMostInlineOutputBytes) {
    Fail(wire::kProtocolError,
         "the outputs hold {} bytes, and CompileInline returns {}: use Compile", total,
         kMostInlineOutputBytes);
  }
  build.NameWhole(result);
  for (v1::Output& output : *result.mutable_outputs()) {
    std::string& content = *output.mutable_file()->mutable_content();
    build.Output(output.file().sha256())->blob.Read([&](std::string_view piece) {
      content += piece;
    });
    if (Digest::Of(content).Hex() != output.file().sha256()) {
      Fail(code::kUnavailable, "a cached output was damaged while in use");
    }
  }
}

class CompilerService final : public v1::Compiler::Service {
 public:
  explicit CompilerService(Daemon& daemon) : daemon_(daemon) {}

  grpc::Status Compile(grpc::ServerContext* context, CompileStream* stream) override {
    return daemon_.gate.Serve(*context, [&](const Caller& caller) {
      CompileLink link(*context, *stream);
      const v1::ClientMessage first = link.Receive().value_or(v1::ClientMessage());
      if (daemon_.coordinator && ConcernsFarm(first.request())) {
        daemon_.coordinator->ForwardCompile(daemon_.gate, *context, *stream, first);
      } else {
        Converse(daemon_.resources, caller.team, first, link);
      }
    });
  }

  grpc::Status Session(grpc::ServerContext* context, CompileStream* stream) override {
    return daemon_.gate.Serve(*context, [&](const Caller& caller) {
      SessionLink(daemon_, *context, *stream).Run(caller);
    });
  }

  grpc::Status CompileInline(grpc::ServerContext* context, const v1::InlineRequest* request,
                             v1::CompileResult* result) override {
    return daemon_.gate.Serve(*context, [&](const Caller& caller) {
      InlineRequester requester(caller, *context, *request);
      v1::File model;
      model.set_content(request->model());
      Build build(daemon_.resources, requester, std::move(model), request->options());
      *result = build.Run(request->details());
      InlineOutputs(build, *result);
    });
  }

  grpc::Status ListTargets(grpc::ServerContext* context, const v1::ListTargetsRequest*,
                           v1::ListTargetsResponse* response) override {
    return daemon_.gate.Serve(*context, [&](const Caller&) {
      for (const TargetInfo& info : ingot::ListTargets()) {
        v1::Target& target = *response->add_targets();
        target.set_name(info.name);
        target.set_description(info.description);
        target.set_core(info.core);
        target.mutable_features()->Assign(info.features.begin(), info.features.end());
        target.set_ram_bytes(info.ram_bytes);
        target.set_flash_bytes(info.flash_bytes);
      }
    });
  }

 private:
  Daemon& daemon_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeCompilerService(Daemon& daemon) {
  return std::make_unique<CompilerService>(daemon);
}

}  // namespace ingot
