#include "client/cli/compile_stream.h"

#include <grpcpp/grpcpp.h>

#include <utility>

#include "ingot/v1/compiler.grpc.pb.h"

namespace ingot::cli {

struct CompileStream::Call {
  // An operation's address is its tag in the completion queue.
  struct Operation {
    bool pending = false;
    bool ok = true;

    void* Begin() {
      pending = true;
      return this;
    }
  };
  using Clock = std::chrono::system_clock;

  // A daemon that takes no byte for this long is frozen, or its network is gone.
  static constexpr auto kWriteTime = std::chrono::minutes(5);

  explicit Call(Connection& owner)
      : connection(owner), stub(owner.channel()), context(owner.NewContext()) {}

  // Handles events until `operation` is done. Returns false if it is not by the deadline.
  bool Await(const Operation& operation, Clock::time_point deadline) {
    while (operation.pending) {
      void* tag = nullptr;
      bool ok = false;
      if (queue.AsyncNext(&tag, &ok, deadline) != grpc::CompletionQueue::GOT_EVENT) return false;
      *static_cast<Operation*>(tag) = {.pending = false, .ok = ok};
    }
    return true;
  }

  // The status comes after the last message, so those that are left are read and dropped.
  grpc::Status Finish(Clock::time_point deadline) {
    if (finished) return status;
    finished = true;
    const auto await = [&](const Operation& operation) {
      if (Await(operation, deadline)) return;
      context->TryCancel();
      Await(operation, Clock::time_point::max());
    };
    await(write);
    for (await(read); read.ok; await(read)) stream->Read(&incoming, read.Begin());
    stream->Finish(&status, write.Begin());
    await(write);
    return status;
  }

  [[noreturn]] void FailByStatus() {
    connection.Check(Finish(Clock::now() + std::chrono::seconds(1)));
    Fail(code::kUnavailable, "the daemon ended the call early");
  }

  Connection& connection;
  v1::Compiler::Stub stub;
  grpc::CompletionQueue queue;
  std::unique_ptr<grpc::ClientContext> context;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::ClientMessage, v1::DaemonMessage>> stream;
  Operation read;
  Operation write;  // Also starts and finishes the call.
  v1::DaemonMessage incoming;
  grpc::Status status;
  bool finished = false;
};

CompileStream::CompileStream(Connection& connection, bool session)
    : call_(std::make_unique<Call>(connection)) {
  Call& call = *call_;
  call.stream = session
                    ? call.stub.AsyncSession(call.context.get(), &call.queue, call.write.Begin())
                    : call.stub.AsyncCompile(call.context.get(), &call.queue, call.write.Begin());
  call.stream->Read(&call.incoming, call.read.Begin());
}

CompileStream::~CompileStream() {
  call_->Finish(Call::Clock::now());
  call_->queue.Shutdown();
  void* tag = nullptr;
  bool ok = false;
  while (call_->queue.Next(&tag, &ok)) continue;
}

void CompileStream::Send(const v1::ClientMessage& message) {
  Call& call = *call_;
  const auto await_write = [&] {
    if (call.finished || !call.Await(call.write, Call::Clock::now() + Call::kWriteTime) ||
        !call.write.ok) {
      call.FailByStatus();
    }
  };
  await_write();
  call.stream->Write(message, call.write.Begin());
  await_write();
}

std::optional<v1::DaemonMessage> CompileStream::Receive(std::chrono::milliseconds wait) {
  Call& call = *call_;
  if (!call.Await(call.read, Call::Clock::now() + wait)) return std::nullopt;
  if (!call.read.ok) call.FailByStatus();
  v1::DaemonMessage message = std::exchange(call.incoming, {});
  call.stream->Read(&call.incoming, call.read.Begin());
  return message;
}

void CompileStream::Close() {
  Call& call = *call_;
  if (call.finished || call.write.pending) return;
  call.stream->WritesDone(call.write.Begin());
  call.Finish(Call::Clock::now() + std::chrono::seconds(1));
}

}  // namespace ingot::cli
