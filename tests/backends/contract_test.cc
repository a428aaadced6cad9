// The contract with external back ends, against stand-ins. They say nothing about a vendor's tool.

#include <gmock/gmock.h>
#include <signal.h>

#include "daemon/backends/backend.h"
#include "tests/onnx_writer/onnx_writer.h"
#include "tests/workspace/workspace.h"

namespace ingot::test {
namespace {

using testing::Contains;
using testing::HasSubstr;

class Contract : public Workspace, public FileSink {
 protected:
  void Install(std::string_view script, std::string_view version = "1") {
    PutScript("backends/npu/backend", script);
    Put("backends/npu/version", version);
  }

  void Write(const std::string& name, const std::function<void(const Append&)>& produce) override {
    produce([&](std::string_view data) { files_[name] += data; });
  }

  BackendResult Run(const std::function<void(std::string_view)>& checkpoint = [](std::string_view) {
  }) {
    return Backend::Find(settings_, "npu")
        ->Run({"net", "{}", [](const Path&) {}, checkpoint}, *this);
  }

  std::vector<Diagnostic> FailureOf(std::string_view script) {
    Install(script);
    try {
      Run();
    } catch (const Error& error) {
      EXPECT_TRUE(files_.empty());
      return error.diagnostics();
    }
    ADD_FAILURE() << "it succeeded";
    return {{}};
  }

  BackendSettings settings_{.folder = At("backends"), .output_limit = 100'000};
  std::map<std::string, std::string> files_;
};

TEST_F(Contract, PassesOnFilesDiagnosticsAndTheReport) {
  Install(R"(echo '{"diagnostic": {"severity": "warning", "message": "slow"}}' >&4
             echo '{"report": {"cores": 1}}' >&4
             echo chatter; printf data >out/net.npu)");
  const BackendResult result = Run();
  EXPECT_EQ(files_, (std::map<std::string, std::string>{{"net.npu", "data"}}));
  EXPECT_EQ(result.report, R"({"cores":1})");
  EXPECT_EQ(result.diagnostics.at(0).message, "slow");
}

TEST_F(Contract, ACrashComesWithItsLog) {
  const std::vector<Diagnostic> failure = FailureOf("echo last words; kill -SEGV $$");
  EXPECT_THAT(failure.front().message, HasSubstr("signal 11"));
  EXPECT_THAT(failure.back().notes, Contains("last words"));
}

TEST_F(Contract, AHangEndsAtTheTimeLimit) {
  settings_.timeout = std::chrono::seconds(1);
  EXPECT_THAT(FailureOf("sleep 600")[0].message, HasSubstr("more than 1 seconds"));
}

TEST_F(Contract, GarbageAndFloodsAreRefused) {
  EXPECT_THAT(FailureOf("echo nonsense >&4")[0].message, HasSubstr("not an event"));
  EXPECT_THAT(FailureOf("echo '{\"progress\": 5}' >&4")[0].message, HasSubstr("not an event"));
  EXPECT_THAT(FailureOf("cat /dev/zero >&4")[0].message, HasSubstr("bytes of events"));
  EXPECT_THAT(FailureOf("head -c 200000 /dev/zero >out/net.npu")[0].message,
              HasSubstr("more than 100000 bytes"));
}

TEST_F(Contract, OnlyItsOwnPlainFilesAreTaken) {
  EXPECT_THAT(FailureOf("true")[0].message, HasSubstr("made no file"));
  EXPECT_THAT(FailureOf("touch out/net.c")[0].message, HasSubstr("'net.c'"));
  EXPECT_THAT(FailureOf("ln -s ../request.json out/net.npu")[0].message, HasSubstr("plain files"));
  EXPECT_FALSE(Backend::Find(settings_, "../backends/npu"));
}

TEST_F(Contract, ItCannotPassForACancellation) {
  EXPECT_EQ(
      FailureOf(R"(echo '{"diagnostic": {"code": "cancelled", "message": "no"}}' >&4)")[0].code,
      code::kToolFailed);
}

TEST_F(Contract, CancellingEndsTheProgram) {
  Install(R"(echo "{\"progress\": \"$$\"}" >&4; exec sleep 600)");
  int pid = 0;
  const auto cancel_once_started = [&](std::string_view stage) {
    if (stage == "npu: starting") return;
    pid = std::stoi(std::string(stage.substr(5)));
    Fail(code::kCancelled, "no longer wanted");
  };
  EXPECT_THROW(Run(cancel_once_started), Error);
  EXPECT_TRUE(Eventually([&] { return kill(pid, 0) != 0; }));
}

TEST_F(Contract, TheDaemonChecksFirstAndCachesByVersion) {
  environment_["INGOT_BACKENDS_DIR"] = At("backends");
  const std::string script = fmt::format(
      "printf x >>'{}'; cat request.json model/w.bin >out/net.npu", At("runs").string());
  Install(script);
  Put("w.bin", "abcd");
  Put("model", OnnxWriter("net (float[N] x) => (float[N] y) { y = Add(x, w) }")
                   .ExternalWeights("w", {DType::kF32, {1}}, "w.bin")
                   .Serialize());
  const Arguments compile = {"compile", "model",  "-o",     "out", "--name",           "net",
                             "-t",      "rk3588", "--emit", "npu", "--backend-option", "level=2"};
  EXPECT_EQ(Ingot(compile + Arguments{"--input-shape", "z=3"}).code(), code::kInvalidOption);
  EXPECT_FALSE(exists(At("runs")));

  const Arguments good = compile + Arguments{"--input-shape", "x=37"};
  ASSERT_EQ(Ingot(good).status, 0);
  const std::string made = ReadFile(At("out/net.npu"));
  ASSERT_TRUE(made.ends_with("abcd"));
  const auto request = nlohmann::json::parse(made.substr(0, made.size() - 4));
  EXPECT_EQ(request["shapes"][0]["inputs"][0]["shape"][0], 37);
  EXPECT_EQ(request["options"]["level"], "2");
  EXPECT_EQ(request["target"], "rk3588");

  EXPECT_EQ(Ingot(good).status, 0);
  EXPECT_EQ(ReadFile(At("runs")), "x");
  Install(script, "2");
  EXPECT_EQ(Ingot(good).status, 0);
  EXPECT_EQ(ReadFile(At("runs")), "xx");

  const Reply missing = Ingot({"compile", "model", "--emit", "rknn"});
  EXPECT_THAT(missing.json.dump(), HasSubstr("deploy/install-backend rknn"));
}

TEST_F(Contract, AVendorGetsAModelThatIngotCannotImport) {
  environment_["INGOT_BACKENDS_DIR"] = At("backends");
  Install("cat request.json >out/net.npu");
  Put("model", OnnxWriter("net (float[N] x) => (float[N] y) { y = acme.Mystery(x) }").Serialize());
  const Arguments compile = {"compile", "model",         "-o", "out", "--name",
                             "net",     "--input-shape", "x=5"};
  const Reply reply = Ingot(compile + Arguments{"--emit", "npu"});
  ASSERT_EQ(reply.status, 0) << reply.log;
  EXPECT_THAT(reply.json["diagnostics"].dump(),
              testing::AllOf(HasSubstr("no-cpu-code"), HasSubstr("Mystery")));
  EXPECT_EQ(
      nlohmann::json::parse(ReadFile(At("out/net.npu")))["shapes"][0]["inputs"][0]["shape"][0], 5);
  EXPECT_FALSE(exists(At("out/net.c")));
  EXPECT_EQ(Ingot(compile + Arguments{"--emit", "npu,lib"}).code(), code::kUnsupportedOperator);
}

TEST_F(Contract, TheStableDiffusionExamplePutsWidthAndHeightOnTheirAxes) {
  Put("sd/vae_decoder/model.onnx", OnnxWriter("net (float[1, 4, H, W] latent_sample) => (float[1, "
                                              "4, H, W] y) { y = Relu(latent_sample) }")
                                       .Serialize());
  environment_["INGOT"] = BuildFolder() / "bin/ingot";
  const Arguments convert = {"python3",     SourceFolder() / "examples/stable-diffusion/convert.py",
                             "sd",          "--components",
                             "vae_decoder", "--emit",
                             "c",           "--sizes"};
  ASSERT_TRUE(RunProcess(CommandOf(convert + Arguments{"64x32", "16x16"})).ok());
  const auto report = nlohmann::json::parse(ReadFile(At("models/rk3588/vae_decoder.json")));
  EXPECT_THAT(report["shapes"].dump(), HasSubstr("[1,4,4,8]"));
  EXPECT_THAT(RunProcess(CommandOf(convert + Arguments{"100x64"})).log, HasSubstr("8 must divide"));
}

}  // namespace
}  // namespace ingot::test
