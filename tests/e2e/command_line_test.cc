// What the client promises about its arguments, its exit status and the output folder.

#include <gmock/gmock.h>

#include "tests/e2e/models.h"
#include "tests/workspace/workspace.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using CommandLine = Workspace;

TEST_F(CommandLine, NamesComeFromTheFileAndTheSummaryGoesToStandardError) {
  Put("3 little pigs é.tflite", WriteSmallCnn());
  const Reply reply = Ingot({"compile", "3 little pigs é.tflite", "-t", "c", "-o", "new folder"});
  EXPECT_EQ(reply.json["name"], "model_3_little_pigs_");
  EXPECT_THAT(reply.log, HasSubstr("of RAM"));
  EXPECT_EQ(Snapshot(At("new folder")).size(), 5);
}

TEST_F(CommandLine, BadFilesAreRefusedAndTheDaemonServesOn) {
  const std::string model = WriteSmallCnn();
  Compile(model);
  const auto earlier = Snapshot(At("out"));
  const int pid = Ingot({"daemon", "status"}).json["pid"];
  const std::pair<std::string, std::string> cases[] = {
      {"", "empty"},
      {model.substr(0, model.size() / 2), "cut short"},
      {"Dear reader, this is a letter.", "ONNX"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "LFS"}};
  for (const auto& [content, word] : cases) {
    Put("model", content);
    const Reply reply = Ingot({"compile", "model", "--name", "net", "-o", "out"});
    EXPECT_EQ(reply.status, 1);
    EXPECT_EQ(reply.code(), "invalid-model");
    EXPECT_THAT(reply.log, HasSubstr(word));
  }
  EXPECT_EQ(Ingot({"compile", "absent"}).code(), "missing-file");
  EXPECT_EQ(Ingot({"compile", "out"}).code(), "io-error");
  EXPECT_EQ(Snapshot(At("out")), earlier);
  EXPECT_EQ(Ingot({"daemon", "status"}).json["pid"], pid);
}

TEST_F(CommandLine, APathThatCannotBeExaminedIsNotCalledABug) {
  std::filesystem::create_symlink("loop", At("loop"));
  for (const char* command : {"run", "build"}) {
    const Reply reply = Ingot({command, "loop"});
    EXPECT_EQ(reply.code(), "io-error");
    EXPECT_THAT(reply.log, HasSubstr("'loop'"));
  }
}

TEST_F(CommandLine, ExitStatusTellsUsageFromRefusalFromNoService) {
  Put("model", WriteSmallCnn());
  for (const Arguments& flags : std::vector<Arguments>{{"--nonsense"},
                                                       {"--optimize", "fast"},
                                                       {"--ram-limit", "lots"},
                                                       {"--input-shape", "x=1,-2"},
                                                       {"--bind", "x"},
                                                       {"--opt-level", "4"},
                                                       {"--cut-at", "\xff"},
                                                       {"--server", "nowhere"}}) {
    EXPECT_EQ(Ingot(Arguments{"compile", "model"} + flags).status, 2) << flags[0];
  }
  for (const Arguments& flags : std::vector<Arguments>{
           {"-t", "z80"}, {"--emit", "exe"}, {"--name", "../up"}, {"--disable-pass", "none"}}) {
    const Reply reply = Ingot(Arguments{"compile", "model"} + flags);
    EXPECT_EQ(reply.status, 1) << flags[0];
    EXPECT_EQ(reply.code(), "invalid-option") << flags[0];
  }
  EXPECT_EQ(Ingot({"compile", "model", "--server", "unix:" + At("none").string()}).status, 3);
}

TEST_F(CommandLine, OnlyChangedFilesAreWrittenAndOnlyItsOwnAreRemoved) {
  Put("out/net_notes.txt", "mine");
  Compile(WriteSmallCnn(), {"-t", "c", "--weights", "incbin", "--dump-passes", "--stamp", "stamp"});
  EXPECT_FALSE(Snapshot(At("out/net.passes")).empty());
  Compile(WriteSmallCnn(), {"-t", "c", "--name", "net_two"});
  const auto long_ago = std::filesystem::last_write_time(At("stamp")) - std::chrono::hours(1);
  for (const char* file : {"stamp", "out/net_kernels.c"})
    std::filesystem::last_write_time(At(file), long_ago);

  Compile(WriteSmallCnn({.seed = 2}), {"-t", "c", "--stamp", "stamp"});
  EXPECT_EQ(std::filesystem::last_write_time(At("out/net_kernels.c")), long_ago);
  EXPECT_GT(std::filesystem::last_write_time(At("stamp")), long_ago);
  EXPECT_THAT(
      Snapshot(At("out")),
      ElementsAre(Key("net.c"), Key("net.h"), Key("net.json"), Key("net_kernels.c"),
                  Key("net_notes.txt"), Key("net_two.c"), Key("net_two.h"), Key("net_two.json"),
                  Key("net_two_kernels.c"), Key("net_two_weights.c"), Key("net_weights.c")));
}

TEST_F(CommandLine, AnEarlierOutputThatIsNowTheModelIsKept) {
  Put("samples/a.bin", RandomFloats({4}, 1).bytes().view());
  Compile(TwoLayerModel(4, 4, 1).Serialize(),
          {"--quantize", "8a8w", "--calibration", "samples", "--emit", "qdq"});
  const Reply reply = Ingot({"compile", "./out/net.qdq.onnx", "--name", "net", "-o", "out"});
  EXPECT_EQ(reply.status, 0) << reply.log;
  EXPECT_TRUE(std::filesystem::exists(At("out/net.qdq.onnx")));
}

TEST_F(CommandLine, AnEditedOrDeletedOutputIsRestored) {
  const std::string model = TwoLayerModel(256, 256, 1).Serialize();
  Compile(model, {"--weights", "incbin"});
  const auto whole = Snapshot(At("out"));
  std::string weights = ReadFile(At("out/net_weights.bin"));
  weights[1000] ^= 1;
  Put("out/net_weights.bin", weights);
  std::filesystem::remove(At("out/net.h"));
  EXPECT_THAT(Compile(model, {"--weights", "incbin"}).json["changed_files"],
              ElementsAre("net.h", "net_weights.bin"));
  EXPECT_EQ(Snapshot(At("out")), whole);
}

TEST_F(CommandLine, ExternalDataAndBindingsAreInTheKeyAndInTheDepfile) {
  OnnxWriter writer(R"(net (float[4] x, float[4] gain) => (float[4] y) {
                         shifted = Add(x, bias)
                         y = Mul(shifted, gain)
                       })");
  Put("my models/model",
      writer.ExternalWeights("bias", {DType::kF32, {4}}, "data/b#1.bin").Serialize());
  Put("gain.bin", RandomFloats({4}, 1).bytes().view());
  const Arguments command = {"compile",       "my models/model", "-o",   "out",     "--bind",
                             "gain=gain.bin", "--depfile",       "deps", "--stamp", "stamp"};
  EXPECT_EQ(Ingot(command).code(), "missing-file");

  Put("my models/data/b#1.bin", RandomFloats({4}, 2).bytes().view());
  ASSERT_EQ(Ingot(command).status, 0);
  EXPECT_THAT(
      ReadFile(At("deps")),
      testing::StartsWith(
          "stamp: \\\n  gain.bin \\\n  my\\ models/data/b\\#1.bin \\\n  my\\ models/model\n"));
  EXPECT_EQ(Ingot(command).json["result_cached"], true);
  for (const char* file : {"my models/data/b#1.bin", "gain.bin"}) {
    const auto before = Snapshot(At("out"));
    Put(file, RandomFloats({4}, 3).bytes().view());
    EXPECT_EQ(Ingot(command).json["result_cached"], false);
    EXPECT_NE(Snapshot(At("out")), before);
  }
}

TEST_F(CommandLine, InspectListsLayersAndWritesNothing) {
  Put("folder/model", WriteSmallCnn());
  const Reply reply = Ingot({"inspect", "folder/model", "-t", "c"});
  ASSERT_GE(reply.json["layers"].size(), 8);
  EXPECT_EQ(reply.json["layers"][0]["macs"], 8 * 8 * 8 * 3 * 3 * 3);
  EXPECT_EQ(reply.json["layers"][0]["outputs"][0], "int8[1,8,8,8]");
  EXPECT_FALSE(std::filesystem::exists(At("model.h")));
  EXPECT_THAT(RunTool(CommandOf({"ingot", "inspect", "folder/model"})), HasSubstr("whole model"));
}

TEST_F(CommandLine, LabelsTellFilesOfOneNameApartByTheirFolders) {
  Put("net.onnx", OnnxWriter("net (float[1, 2] x) => (float[1, 2] y) { y = Neg(x) }").Serialize());
  Put("set/cats/1.bin", Tensor::FromDoubles({DType::kF32, {2}}, {0, 1}).bytes().view());
  Put("set/dogs/1.bin", Tensor::FromDoubles({DType::kF32, {2}}, {1, 0}).bytes().view());
  Put("set/input_list.txt", "cats/1.bin\ndogs/1.bin\n");
  const Arguments command = {"eval", "net.onnx", "--inputs", "set", "--labels", "labels"};
  Put("labels", "cats/1.bin 0\ndogs/1.bin 1\n");
  EXPECT_EQ(Ingot(command).json["metrics"]["top1"], 1.0);
  Put("labels", "1.bin 0\n1.bin 1\n");
  EXPECT_THAT(Ingot(command).log, HasSubstr("has several labels"));
}

TEST_F(CommandLine, AVendorsCompilerTakesAQuantisedModelAtOneShape) {
  PutScript("backends/npu/backend", "exit 1");
  Put("backends/npu/version", "1");
  environment_["INGOT_BACKENDS_DIR"] = At("backends");
  Put("model", TwoLayerModel(4, 4, 1).Serialize());
  Put("samples/a.bin", RandomFloats({4}, 1).bytes().view());
  const Reply reply = Ingot({"compile", "model", "--emit", "npu", "--quantize", "8a8w",
                             "--calibration", "samples", "--shape", "one=x=1,4"});
  EXPECT_EQ(reply.code(), "invalid-option");
  EXPECT_THAT(reply.log, HasSubstr("at one shape"));
}

TEST_F(CommandLine, AModelRunsUnderTheNameOfAnotherHeader) {
  for (const char* file : {"features", "platform"}) {
    Put(file, TwoLayerModel(4, 4, 1).Serialize());
    const Reply reply = Ingot({"run", file, "--weights", "incbin", "--input", "1"});
    EXPECT_EQ(reply.status, 0) << reply.log;
  }
}

TEST_F(CommandLine, EveryListedTargetCompiles) {
  Put("model", TwoLayerModel(4, 4, 1).Serialize());
  Arguments command = {"compile", "model", "-o", "out"};
  const Reply list = Ingot({"targets"});
  for (const auto& target : list.json["targets"]) {
    if (target["core"].get<std::string>().empty())
      command = command + Arguments{"-t", target["name"]};
  }
  const Reply reply = Ingot(command);
  EXPECT_EQ(reply.status, 0) << reply.log;
  EXPECT_TRUE(std::filesystem::exists(At("out/cortex-m4/model.c")));
  EXPECT_EQ(reply.json["results"].size(), (command.size() - 4) / 2);
}

TEST_F(CommandLine, BuildReadsAManifestWithDefaultsFromAnotherFolder) {
  Put("project/cnn.tflite", WriteSmallCnn());
  Put("project/dense.onnx", TwoLayerModel(4, 4, 1).Serialize());
  Put("project/ingot.toml",
      "\xef\xbb\xbftarget = ['c', 'cortex-m4']\r\noutput = 'made'\r\n"
      "[[model]]\r\nfile = 'cnn.tflite'\r\nram_limit = '64K'\r\n"
      "[[model]]\r\nfile = 'dense.onnx'\r\nname = 'other'\r\ntarget = 'c'\r\n");
  const Reply reply = Ingot({"build", "project/ingot.toml", "--depfile", "deps"});
  ASSERT_EQ(reply.json["results"].size(), 3) << reply.log;
  for (const char* file : {"c/cnn.h", "cortex-m4/cnn.h", "c/other.h"}) {
    EXPECT_TRUE(std::filesystem::exists(At("project/made") / file)) << file;
  }
  EXPECT_THAT(ReadFile(At("deps")), HasSubstr("project/ingot.toml"));
}

TEST_F(CommandLine, MistakesInAManifestAreNamedByLine) {
  const std::pair<std::string, std::string> cases[] = {
      {"[[model]]\nfile = 'a'\noptimise = 'ram'\n", "ingot.toml:3: unknown key 'optimise'"},
      {"[[model]]\nfile = 'a'\n\nthreads = 'many'\n", "ingot.toml:4: threads:"},
      {"[[model]]\nfile = 'a'\n[[model]]\nfile = 'b/a'\n", "would both write"},
      {"[[model]]\nname = 'a'\n", "has no 'file'"},
      {"\n[[model]\n", "ingot.toml:2:"},
      {"", "there is no model"}};
  for (const auto& [text, message] : cases) {
    Put("ingot.toml", text);
    const Reply reply = Ingot({"build"});
    EXPECT_EQ(reply.status, 1);
    EXPECT_THAT(reply.log, HasSubstr(message));
  }
}

}  // namespace
}  // namespace ingot::test
