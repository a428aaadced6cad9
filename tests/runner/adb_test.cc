#include "client/runner/adb.h"

#include <gmock/gmock.h>

#include "client/runner/runner.h"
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

TEST_F(Adb, ArgumentsStayText) {
  EXPECT_EQ(AdbFolder("adb").Run({"echo", "it's $HOME; `id`"}), "it's $HOME; `id`\n");
}

}  // namespace
}  // namespace ingot
