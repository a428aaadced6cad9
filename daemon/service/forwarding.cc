#include "daemon/service/forwarding.h"

#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/support/method_handler.h>
#include <grpcpp/support/sync_stream.h>

#include <algorithm>
#include <future>
#include <list>

#include "daemon/service/conversation.h"
#include "daemon/service/gate.h"
#include "ingot/v1/farm.pb.h"
#include "support/mutex.h"
#include "support/ticker.h"
#include "wire/convert.h"

namespace ingot {
namespace {

constexpr char kForwardedHeader[] = "ingot-forwarded";
constexpr auto kRelayWatchInterval = std::chrono::milliseconds(200);
constexpr auto kHangUpTime = std::chrono::seconds(1);

// One forwarded call. On the wire every kind of call is a stream both ways.
template <typename Request, typename Reply>
class Relay {
 public:
  using Stream = grpc::ServerReaderWriter<Reply, Request>;
  // Tells the caller of a failure by a message, where its protocol has one for that.
  using Explain = std::function<void(const Error&)>;

  Relay(const CoordinatorLink& link, const Gate& gate, grpc::ServerContext& context, Stream& stream,
        const char* method)
      : link_(link),
        context_(context),
        caller_(stream),
        onward_context_(OnwardContext(context)),
        onward_(grpc::internal::ClientReaderWriterFactory<Request, Reply>::Create(
            link.channel().get(), {method, grpc::internal::RpcMethod::BIDI_STREAMING},
            onward_context_.get())),
        watchdog_(kRelayWatchInterval, [this, &gate] {
          if (gate.is_closed() || context_.IsCancelled()) onward_context_->TryCancel();
        }) {}

  void Run(const Request& first, const Explain& explain) {
    onward_->Write(first);
    const std::future<void> requests = std::async(std::launch::async, [this] { PassRequests(); });
    for (Reply reply; onward_->Read(&reply);) {
      if (!caller_.Write(reply)) onward_context_->TryCancel();
    }
    const grpc::Status status = Finish();
    if (!status.ok()) explain(ErrorFrom(status));
    // A status goes out only once no read is pending, and only a cancellation ends a read.
    if (requests.wait_for(kHangUpTime) != std::future_status::ready) {
      grpc_call_cancel_with_status(
          context_.c_call(),
          static_cast<grpc_status_code>(status.ok() ? grpc::CANCELLED : status.error_code()),
          status.error_message().c_str(), nullptr);
    }
    if (!status.ok()) throw ErrorFrom(status);
  }

 private:
  static std::unique_ptr<grpc::ClientContext> OnwardContext(const grpc::ServerContext& context) {
    const auto& headers = context.client_metadata();
    if (headers.contains(kForwardedHeader)) {
      Fail(code::kInvalidOption, "a daemon's --coordinator names one that follows another itself");
    }
    auto onward = std::make_unique<grpc::ClientContext>();
    onward->AddMetadata(kForwardedHeader, "1");
    if (const auto token = headers.find("authorization"); token != headers.end()) {
      const std::string value(token->second.begin(), token->second.end());
      // gRPC aborts on a header that it cannot send.
      const auto is_plain = [](char c) { return c >= ' ' && c <= '~'; };
      if (std::all_of(value.begin(), value.end(), is_plain))
        onward->AddMetadata("authorization", value);
    }
    return onward;
  }

  void PassRequests() {
    for (Request request; caller_.Read(&request);) {
      const Lock lock(write_mutex_);
      if (finished_ || !onward_->Write(request)) return;
    }
    const Lock lock(write_mutex_);
    if (!finished_) onward_->WritesDone();
  }

  grpc::Status Finish() {
    const Lock lock(write_mutex_);
    finished_ = true;
    return onward_->Finish();
  }

  Error ErrorFrom(const grpc::Status& status) const {
    if (!status.error_details().empty()) return wire::ErrorOf(status);
    return Error(
        Diagnostic{.code = code::kUnavailable,
                   .message = fmt::format("lost the coordinator at {}: {}",
                                          link_.endpoint().address(), status.error_message())});
  }

  const CoordinatorLink& link_;
  grpc::ServerContext& context_;
  Stream& caller_;
  const std::unique_ptr<grpc::ClientContext> onward_context_;
  const std::unique_ptr<grpc::ClientReaderWriter<Request, Reply>> onward_;
  absl::Mutex write_mutex_;
  bool finished_ ABSL_GUARDED_BY(write_mutex_) = false;
  const Ticker watchdog_;
};

// Registers methods as generated code does, but for bytes.
class StandInService final : public grpc::Service {
 public:
  StandInService(const CoordinatorLink& link, Gate& gate,
                 const google::protobuf::ServiceDescriptor& service)
      : link_(link), gate_(gate) {
    using Handler =
        grpc::internal::BidiStreamingHandler<StandInService, grpc::ByteBuffer, grpc::ByteBuffer>;
    for (int i = 0; i < service.method_count(); ++i) {
      const std::string& method = methods_.emplace_back(
          fmt::format("/{}/{}", service.full_name(), service.method(i)->name()));
      const auto forward = [&method](StandInService* self, grpc::ServerContext* context,
                                     RawRelay::Stream* stream) {
        return self->gate_.Serve(*context,
                                 [&](const Caller&) { self->Forward(method, *context, *stream); });
      };
      AddMethod(new grpc::internal::RpcServiceMethod(
          method.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING, new Handler(forward, this)));
    }
  }

 private:
  using RawRelay = Relay<grpc::ByteBuffer, grpc::ByteBuffer>;

  static void SendDeviceFailure(const Error& error, RawRelay::Stream& stream) {
    v1::DeviceReply reply;
    wire::AddDiagnostics(error.diagnostics(), *reply.mutable_failure()->mutable_diagnostics());
    const grpc::Slice bytes(reply.SerializeAsString());
    stream.Write(grpc::ByteBuffer(&bytes, 1));
  }

  void Forward(const std::string& method, grpc::ServerContext& context,
               RawRelay::Stream& stream) const {
    grpc::ByteBuffer first;
    if (!stream.Read(&first)) Fail(wire::kProtocolError, "the call has no request");
    RawRelay(link_, gate_, context, stream, method.c_str()).Run(first, [&](const Error& error) {
      if (method == "/ingot.v1.Farm/Session") SendDeviceFailure(error, stream);
    });
  }

  const CoordinatorLink& link_;
  Gate& gate_;
  std::list<std::string> methods_;
};

}  // namespace

CoordinatorLink::CoordinatorLink(const wire::EndpointSettings& settings) : endpoint_(settings) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
  arguments.SetMaxReceiveMessageSize(64 << 20);
  channel_ = endpoint_.Dial(arguments);
}

std::unique_ptr<grpc::Service> CoordinatorLink::StandIn(const std::string& service,
                                                        Gate& gate) const {
  const auto* descriptor =
      google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(service);
  if (descriptor == nullptr) Fail(code::kInternal, "there is no service {}", service);
  return std::make_unique<StandInService>(*this, gate, *descriptor);
}

void CoordinatorLink::ForwardCompile(
    const Gate& gate, grpc::ServerContext& context,
    grpc::ServerReaderWriter<v1::DaemonMessage, v1::ClientMessage>& stream,
    const v1::ClientMessage& first) const {
  Relay<v1::ClientMessage, v1::DaemonMessage>(*this, gate, context, stream,
                                              "/ingot.v1.Compiler/Compile")
      .Run(first,
           [&](const Error& error) { stream.Write(RefusalMessage(first.version(), error)); });
}

}  // namespace ingot
