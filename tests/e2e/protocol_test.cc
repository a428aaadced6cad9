// The gRPC API, as another client would use it.

#include <gmock/gmock.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include "ingot/v1/compiler.grpc.pb.h"
#include "tests/e2e/models.h"
#include "tests/workspace/workspace.h"
#include "wire/convert.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;
using ApiStream = grpc::ClientReaderWriter<v1::ClientMessage, v1::DaemonMessage>;

v1::ClientMessage RequestFor(uint64_t version, const std::string& model,
                             const std::string& emit = "c") {
  v1::ClientMessage message;
  message.set_version(version);
  message.mutable_request()->mutable_model()->set_content(model);
  message.mutable_request()->add_options()->add_emit(emit);
  return message;
}

// The next message that is not a heartbeat.
v1::DaemonMessage NextOf(ApiStream& stream) {
  v1::DaemonMessage message;
  while (stream.Read(&message) && message.has_progress()) message.Clear();
  return message;
}

class Protocol : public Workspace {
 protected:
  int ActiveCalls() {
    return Ingot({"daemon", "status", "--server", daemon_->address()}).json["active_calls"];
  }

  // For the standard services, whose messages are not among ours.
  std::string CallRaw(const std::string& method, const std::string& request) {
    const grpc::Slice slice(request);
    const grpc::ByteBuffer input(&slice, 1);
    grpc::ByteBuffer output;
    grpc::ClientContext context;
    grpc::CompletionQueue queue;
    grpc::Status status;
    const auto call = grpc::GenericStub(channel_).PrepareUnaryCall(&context, method, input, &queue);
    call->StartCall();
    call->Finish(&output, &status, nullptr);
    void* tag = nullptr;
    bool finished = false;
    EXPECT_TRUE(queue.Next(&tag, &finished) && finished && status.ok());
    queue.Shutdown();
    grpc::Slice whole;
    if (!output.DumpToSingleSlice(&whole).ok()) return "<failed>";
    return {whole.begin(), whole.end()};
  }

  std::unique_ptr<TestDaemon> daemon_ = StartDaemon(
      "shared", {"--toolchain",
                 "gated=" + PutScript("gated-cc", GatedCompiler(At("hold"), At("runs"))).string()});
  std::shared_ptr<grpc::Channel> channel_ =
      grpc::CreateChannel(daemon_->address(), grpc::InsecureChannelCredentials());
  v1::Compiler::Stub stub_{channel_};
  grpc::ClientContext context_;
};

TEST_F(Protocol, HealthAndReflectionAnswer) {
  EXPECT_EQ(CallRaw("/grpc.health.v1.Health/Check", ""), "\x08\x01");  // status: SERVING
  const std::string list_services = "\x3a\x01*";
  EXPECT_THAT(
      CallRaw("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", list_services),
      HasSubstr("ingot.v1.Compiler"));
}

TEST_F(Protocol, OneInlineCallGivesTheFilesOfTheClient) {
  OnnxWriter writer("net (float[4] x) => (float[4] y) { y = Add(x, bias) }");
  v1::InlineRequest request;
  request.set_model(writer.ExternalWeights("bias", {DType::kF32, {4}}, "bias.bin").Serialize());
  (*request.mutable_external_files())["bias.bin"] = RandomFloats({4}, 1).bytes().view();
  request.mutable_options()->set_name("net");
  v1::CompileResult result;
  ASSERT_TRUE(stub_.CompileInline(&context_, request, &result).ok());
  for (const v1::Output& output : result.outputs())
    Put("inline/" + output.path(), output.file().content());

  Put("bias.bin", request.external_files().at("bias.bin"));
  Compile(request.model(), {"-t", "c"});
  EXPECT_EQ(Snapshot(At("inline")), Snapshot(At("out")));
}

TEST_F(Protocol, AnOptionFromTheFutureIsRefusedNotIgnored) {
  v1::InlineRequest request;
  request.set_model(WriteSmallCnn());
  v1::CompileOptions::GetReflection()
      ->MutableUnknownFields(request.mutable_options())
      ->AddVarint(999, 1);
  v1::CompileResult result;
  ASSERT_TRUE(stub_.CompileInline(&context_, request, &result).ok());
  EXPECT_THAT(result.diagnostics(0).hint(), HasSubstr("upgrade the daemon"));
}

TEST_F(Protocol, AnUploadIsCheckedAgainstItsDigest) {
  const auto stream = stub_.Compile(&context_);
  v1::ClientMessage message = RequestFor(0, "");
  *message.mutable_request()->mutable_model() = wire::FileMessage(Digest::Of("right"), 5);
  stream->Write(message);
  *message.mutable_transfer() = NextOf(*stream).transfer();
  ASSERT_TRUE(message.transfer().has_want_ranges());
  message.mutable_transfer()->set_data("wrong");
  stream->Write(message);
  EXPECT_EQ(NextOf(*stream).result().part().diagnostics(0).code(), "file-changed");
}

TEST_F(Protocol, OnlyThisRequestsOutputsCanBeRead) {
  const std::string cached = WriteSmallCnn();
  Compile(cached, {"--server", daemon_->address()});
  const auto stream = stub_.Compile(&context_);
  stream->Write(RequestFor(0, TwoLayerModel(4, 4, 1).Serialize()));
  ASSERT_TRUE(NextOf(*stream).result().part().ok());
  v1::ClientMessage message;
  message.mutable_transfer()->set_sha256(Digest::Of(cached).Hex());
  message.mutable_transfer()->mutable_want_chunk_list();
  stream->Write(message);
  EXPECT_THAT(NextOf(*stream).transfer().failure(), HasSubstr("not an output"));
}

TEST_F(Protocol, WeightsAreNamedByTheirPiecesOnlyForAClientThatTakesThem) {
  v1::ClientMessage request = RequestFor(0, TwoLayerModel(512, 512, 1).Serialize());
  request.mutable_request()->mutable_options(0)->set_target("x86-64-v3");
  std::string whole;
  for (const bool takes_pieces : {false, true}) {
    grpc::ClientContext context;
    const auto stream = stub_.Compile(&context);
    request.mutable_request()->set_takes_pieces(takes_pieces);
    stream->Write(request);
    const v1::CompileResult result = NextOf(*stream).result().part();
    ASSERT_TRUE(result.ok());
    const v1::File file = std::ranges::max(result.outputs(), {}, [](const v1::Output& output) {
                            return output.file().size();
                          }).file();
    v1::ClientMessage question;
    question.mutable_transfer()->set_sha256(file.sha256());
    const auto answer = [&](size_t size) {
      stream->Write(question);
      std::string data;
      for (size_t before = -1; data.size() < size && data.size() != before;) {
        before = data.size();
        data += NextOf(*stream).transfer().data();
      }
      return data;
    };
    if (!takes_pieces) {
      EXPECT_EQ(file.pieces(), 0);
      question.mutable_transfer()->mutable_want_ranges()->add_offsets(0);
      question.mutable_transfer()->mutable_want_ranges()->add_sizes(file.size());
      whole = answer(file.size());
      EXPECT_EQ(Digest::Of(whole).Hex(), file.sha256());
      continue;
    }
    question.mutable_transfer()->mutable_want_pieces();
    const std::string list = answer(size_t{36} * file.pieces());
    EXPECT_EQ(Digest::Of(list).Hex(), file.sha256());
    size_t offset = 0;
    for (size_t at = 0; at < list.size(); at += 36) {
      size_t size = 0;
      for (int byte = 35; byte >= 32; --byte)
        size = size << 8 | static_cast<uint8_t>(list[at + byte]);
      EXPECT_EQ(Digest::Of(whole.substr(offset, size)).raw(), list.substr(at, 32));
      offset += size;
    }
    EXPECT_GT(offset, 1 << 20);
    EXPECT_EQ(offset, whole.size());
  }
}

TEST_F(Protocol, AStreamMustStartWithARequest) {
  const auto stream = stub_.Compile(&context_);
  stream->Write({});
  EXPECT_EQ(stream->Finish().error_code(), grpc::INVALID_ARGUMENT);
}

TEST_F(Protocol, ALongResultComesInPagesUnderOneMebibyte) {
  constexpr int kLayers = 150;
  std::string graph = fmt::format("net (float[2, 2] t0) => (float[2, 2] t{}) {{\n", kLayers);
  for (int i = 0; i < kLayers; ++i) {
    graph += fmt::format("t{} = Unknown{}{}(t{})\n", i + 1, i, std::string(8000, 'x'), i);
  }
  const auto stream = stub_.Compile(&context_);
  stream->Write(RequestFor(0, OnnxWriter(graph + "}").Serialize()));
  v1::CompileResult result;
  for (bool last = false; !last;) {
    const v1::DaemonMessage message = NextOf(*stream);
    ASSERT_TRUE(message.has_result());
    EXPECT_LE(message.ByteSizeLong(), 1 << 20);
    result.MergeFrom(message.result().part());
    last = message.result().last();
  }
  EXPECT_GT(result.ByteSizeLong(), 1 << 20);
  EXPECT_EQ(result.diagnostics_size(), kLayers);
}

TEST_F(Protocol, ANewerVersionCancelsTheOlder) {
  Put("hold", "");
  const auto session = stub_.Session(&context_);
  session->Write(RequestFor(1, TwoLayerModel(4, 4, 1).Serialize(), "lib"));
  ASSERT_TRUE(Eventually([&] { return CountLines(At("runs")) > 0; }));

  v1::ClientMessage second = RequestFor(2, WriteSmallCnn());
  second.mutable_request()->add_options()->set_target("cortex-m4");
  session->Write(second);
  for (const char* target : {"\"c\"", "\"cortex-m4\""}) {
    const v1::DaemonMessage message = NextOf(*session);
    EXPECT_EQ(message.version(), 2);
    EXPECT_THAT(message.result().part().report(), HasSubstr(target));
  }
  session->Write(RequestFor(3, "not a model"));
  session->WritesDone();
  EXPECT_EQ(NextOf(*session).result().part().diagnostics(0).code(), "invalid-model");
  EXPECT_TRUE(session->Finish().ok());
}

TEST_F(Protocol, ADroppedClientFreesItsWork) {
  Put("hold", "");
  const auto session = stub_.Session(&context_);
  session->Write(RequestFor(1, TwoLayerModel(4, 4, 1).Serialize(), "lib"));
  v1::DaemonMessage heartbeat;
  do {
    ASSERT_TRUE(session->Read(&heartbeat));
  } while (!heartbeat.progress().stage().starts_with("compiling C"));
  EXPECT_EQ(ActiveCalls(), 1);
  context_.TryCancel();
  EXPECT_TRUE(Eventually([&] { return ActiveCalls() == 0; }));
}

TEST_F(Protocol, AnIdleSessionDoesNotKeepTheDaemonFromStopping) {
  const auto session = stub_.Session(&context_);
  session->Write(RequestFor(1, WriteSmallCnn()));
  ASSERT_TRUE(NextOf(*session).result().part().ok());
  Ingot({"daemon", "stop", "--server", daemon_->address()});
  EXPECT_FALSE(session->Finish().ok());
  EXPECT_TRUE(daemon_->process().Finish(kNoDeadline).ok());
}

}  // namespace
}  // namespace ingot::test
