// Outputs that are named by their pieces, and put together from those that the folder has.

#include <gmock/gmock.h>

#include <fstream>

#include "support/locations.h"
#include "tests/e2e/models.h"
#include "tests/workspace/workspace.h"

namespace ingot::test {
namespace {

constexpr int kBodyBytes = 8 << 20;

// A layer of any size, which moves the large one after it.
std::string FrontAndBody(int inputs, uint32_t seed) {
  OnnxWriter writer(fmt::format(R"(net (float[1, {}] x) => (float[1, 2048] y) {{
      a = MatMul(x, front)  b = Relu(a)  y = MatMul(b, body) }})",
                                inputs));
  writer.Weights("front", RandomFloats({inputs, 1024}, seed));
  writer.Weights("body", RandomFloats({1024, 2048}, 0));
  return writer.Serialize();
}

class LargeOutputs : public Workspace {
 protected:
  int64_t Downloaded(int inputs, uint32_t seed) {
    return Compile(FrontAndBody(inputs, seed), flags_).json["downloaded_bytes"];
  }
  void ForgetPieces() const { ASSERT_GT(remove_all(cache_ / "ingot-pieces-1"), 0); }
  void Overwrite(const Path& path, int64_t offset) const {
    std::fstream(path, std::ios::in | std::ios::out).seekp(offset) << "damage";
  }

  const Arguments flags_ = {"-t", "x86-64-v3", "--emit", "lib"};
  const Path cache_ = At("cache");
};

TEST_F(LargeOutputs, ComeOnceThoughTwoFilesHoldThem) {
  EXPECT_THAT(Downloaded(20, 1),
              testing::AllOf(testing::Gt(kBodyBytes), testing::Lt(kBodyBytes + 500'000)));
  EXPECT_GT(file_size(At("out/libnet.a")), kBodyBytes);
  EXPECT_GT(file_size(At("out/net_weights.bin")), kBodyBytes);
}

TEST_F(LargeOutputs, KeepTheirPiecesWhenAnEditMovesThem) {
  Downloaded(20, 1);
  create_hard_link(At("out/net_weights.bin"), At("kept.bin"));
  const std::string before = ReadFile(At("kept.bin"));
  // The link changed that file's times, so the pieces come from the library.
  EXPECT_LT(Downloaded(23, 2), 500'000);
  EXPECT_EQ(Snapshot(At("out")), ColdBuild(flags_));
  EXPECT_TRUE(ReadFile(At("kept.bin")) == before);
}

TEST_F(LargeOutputs, AreComparedIfTheirPiecesAreForgotten) {
  Downloaded(20, 1);
  const std::string identity = FileIdentity(At("out/libnet.a"));
  ForgetPieces();
  EXPECT_LT(Downloaded(20, 1), 50'000);
  EXPECT_EQ(FileIdentity(At("out/libnet.a")), identity);
  ForgetPieces();
  EXPECT_LT(Downloaded(20, 2), 500'000);
  EXPECT_EQ(Snapshot(At("out")), ColdBuild(flags_));
}

TEST_F(LargeOutputs, AreMendedAfterAnyChangeToThem) {
  Downloaded(20, 1);
  const std::function<void(const Path&)> changes[] = {
      [&](const Path& path) { Overwrite(path, kBodyBytes / 2); },
      [&](const Path& path) { Overwrite(path, static_cast<int64_t>(file_size(path))); },
      [&](const Path& path) { resize_file(path, kBodyBytes / 2); },
      [&](const Path& path) { remove(path); }};
  for (const uint32_t seed : {1, 2}) {
    for (const auto& change : changes) {
      for (const char* name : {"out/libnet.a", "out/net_weights.bin"}) change(At(name));
      Downloaded(20, seed);
      EXPECT_EQ(Snapshot(At("out")), ColdBuild(flags_));
    }
  }
}

TEST_F(LargeOutputs, NeverTakeADamagedBlockOrUploadFromTheCache) {
  Downloaded(20, 1);
  for (const auto& file : std::filesystem::directory_iterator(cache_ / "store/files"))
    Overwrite(file.path(), static_cast<int64_t>(file.file_size() / 2));
  remove_all(At("out"));
  Downloaded(20, 2);
  EXPECT_EQ(Snapshot(At("out")), ColdBuild(flags_));
}

TEST_F(LargeOutputs, AreNewerThanTheModel) {
  for (const uint32_t seed : {1, 2, 1}) {
    Downloaded(20, seed);
    EXPECT_GE(last_write_time(At("out/libnet.a")), last_write_time(At("model")));
  }
}

TEST_F(LargeOutputs, NeedNoRoomInTheCache) {
  environment_["INGOT_CACHE_SIZE"] = "4M";
  Downloaded(20, 1);
  remove_all(At("out"));
  Downloaded(20, 1);
  EXPECT_EQ(Snapshot(At("out")), ColdBuild(flags_));
}

}  // namespace
}  // namespace ingot::test
