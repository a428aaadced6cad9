#include "devices/runner/adb.h"

#include <gmock/gmock.h>

#include "devices/load/load.h"
#include "devices/runner/qnn.h"
#include "support/diagnostic.h"
#include "tests/runner/scripted_model.h"
#include "tests/runner/stand_ins.h"

namespace ingot {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Adb : public testing::Test {
 protected:
  std::unique_ptr<Runner> Load(const std::string& device) {
    return LoadRunner({WriteScriptedModel(model_.path(), "y[0] = x[1]; y[1] = x[0];", "aarch64")},
                      {.device = device});
  }

  const TempDir model_;
  const TempDir phone_;
  const ScopedVariable path_ = UseStandIns();
  const ScopedVariable root_{"FAKE_ANDROID", phone_.path()};
};

TEST_F(Adb, RunsTheAarch64ProgramAndCleansUp) {
  EXPECT_THAT(Load("adb:phone1")->Infer({IntPair(10, 13)}), ElementsAre(IntPair(13, 10)));
  EXPECT_TRUE(is_empty(phone_.path()));
}

TEST_F(Adb, ChecksEveryStep) {
  EXPECT_THAT([&] { Load("adb:other"); }, ThrowsMessage<Error>(HasSubstr("cannot reach")));
  const ScopedVariable failing("FAKE_ANDROID_FAILS", "push");
  EXPECT_THAT([&] { Load("adb"); }, ThrowsMessage<Error>(HasSubstr("cannot copy 'harness'")));
  EXPECT_TRUE(is_empty(phone_.path()));
}

TEST_F(Adb, RunsAQnnContextWithTheUsersRuntime) {
  const TempDir runtime;
  WriteFile(runtime / "libQnnHtp.so", "");
  // Stands in for Qualcomm's program: the answer is the input, unless the context says to fail.
  WriteFile(runtime / "qnn-net-run", R"sh(#!/bin/sh
    [ "$(cat context.bin)" = good ] || exit 9
    mkdir -p output/Result_0 && cp "$(cat input_list.txt)" "output/Result_0/$(cat name).raw")sh");
  WriteFile(runtime / "name", "y____");
  CompiledModel model = WriteScriptedModel(model_.path(), "", "aarch64");
  const auto infer = [&] {
    return LoadOnQnn(model, runtime.path(), {.device = "adb"})->Infer({IntPair(3, 4)});
  };
  EXPECT_THAT(infer, ThrowsMessage<Error>(HasSubstr("no net.qnn.bin")));
  WriteFile(model_ / "net.qnn.bin", "good");
  EXPECT_THAT(infer(), ElementsAre(IntPair(3, 4)));
  model.outputs[0].name = "470::sum";
  EXPECT_THAT(infer, ThrowsMessage<Error>(HasSubstr("no file of its own for output '470::sum'")));
  for (const char* name : {"_470__sum", "_470_sum", "470::sum"}) {
    WriteFile(runtime / "name", name);
    EXPECT_THAT(infer(), ElementsAre(IntPair(3, 4))) << name;
  }
  model.inputs[0].scale = 0.5;
  model.outputs[0].scale = 0.25;
  model.outputs[0].zero_point = 1;
  EXPECT_THAT(infer(), ElementsAre(IntPair(7, 9)));
  WriteFile(model_ / "net.qnn.bin", "bad");
  EXPECT_THAT(infer, ThrowsMessage<Error>(HasSubstr("status 9")));
  EXPECT_TRUE(is_empty(phone_.path()));
}

TEST_F(Adb, ArgumentsStayText) {
  EXPECT_EQ(AdbFolder("adb").Run({"echo", "it's $HOME; `id`"}), "it's $HOME; `id`\n");
}

}  // namespace
}  // namespace ingot
