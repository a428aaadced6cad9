#include "cache/block_files.h"

#include <gmock/gmock.h>
#include <sys/resource.h>

#include "support/diagnostic.h"
#include "tests/cache/random_bytes.h"

namespace ingot::cache {
namespace {

class FilesOfBlocks : public testing::Test {
 protected:
  StoredFile AddFirst() {
    return files_.Add([&](BlockWriter& writer) {
      writer.append("head");
      writer.EndBlock("", "");
      writer.append(body_.substr(0, 1000));
      writer.append(body_.substr(1000));
      writer.EndBlock("key", "note");
      writer.append("tail");
    });
  }

  const TempDir folder_;
  Store store_{folder_ / "store", 64 << 20};
  const BlockFiles files_{store_, "a"};
  const std::string body_ = RandomBytes(2 * kMostPieceBytes + 7, 1);
};

TEST_F(FilesOfBlocks, AreNamedByTheirPiecesAndFoundByTheirTeamOnly) {
  const StoredFile added = AddFirst();
  const FilePieces pieces = {FilePiece::Of("head"), FilePiece::Of(body_.substr(0, kMostPieceBytes)),
                             FilePiece::Of(body_.substr(kMostPieceBytes, kMostPieceBytes)),
                             FilePiece::Of(body_.substr(2 * size_t{kMostPieceBytes})),
                             FilePiece::Of("tail")};
  EXPECT_TRUE(added.Pieces() == pieces);
  const StoredFile found = files_.Find(NameOfPieces(pieces)).value();
  EXPECT_TRUE(found.blob.Load().view() == "head" + body_ + "tail");
  EXPECT_FALSE(BlockFiles(store_, "b").Find(added.digest));

  EXPECT_FALSE(files_.KnownWholeDigest(added.digest));
  EXPECT_EQ(files_.HashWhole(found), Digest::Of("head" + body_ + "tail"));
  EXPECT_EQ(files_.KnownWholeDigest(added.digest), Digest::Of("head" + body_ + "tail"));
}

TEST_F(FilesOfBlocks, ShareAKeptBlock) {
  AddFirst();
  const StoredFile second = files_.Add([&](BlockWriter& writer) {
    EXPECT_THROW(writer.Repeat("key"), Error);
    EXPECT_THAT(writer.Recall({"other", "key"}), testing::ElementsAre("", "note"));
    writer.append("longer head");
    writer.Repeat("key");
  });
  EXPECT_TRUE(second.blob.Load().view() == "longer head" + body_);
  EXPECT_LT(store_.stats().kinds["block"].bytes, body_.size() + 8000);
}

TEST_F(FilesOfBlocks, HaveFewBlocksAndOneNameWhateverWasKept) {
  AddFirst();
  const auto add = [&](bool repeats) {
    return files_.Add([&](BlockWriter& writer) {
      for (int i = 0; i < 2000; ++i) {
        writer.append("x");
        writer.EndBlock("", "");
      }
      writer.Recall({"key"});
      if (repeats) return writer.Repeat("key");
      writer.append(body_);
      writer.EndBlock("key", "note");
    });
  };
  const StoredFile file = add(true);
  EXPECT_LT(file.blocks.size(), 1000);
  EXPECT_TRUE(file.blob.Load().view() == std::string(2000, 'x') + body_);
  EXPECT_EQ(file.digest, add(false).digest);
}

TEST_F(FilesOfBlocks, OutlastALackOfDescriptors) {
  const StoredFile added = AddFirst();
  rlimit usual = {};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit none = {0, usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none);
  EXPECT_THROW(files_.Find(added.digest), Error);
  setrlimit(RLIMIT_NOFILE, &usual);
  EXPECT_TRUE(files_.Find(added.digest));
}

TEST_F(FilesOfBlocks, LoseADamagedBlock) {
  const StoredFile added = AddFirst();
  for (const auto& file : std::filesystem::directory_iterator(folder_ / "store/files"))
    WriteFile(file.path(), RandomBytes(body_.size(), 2));
  files_.Add(
      [&](BlockWriter& writer) { EXPECT_THAT(writer.Recall({"key"}), testing::ElementsAre("")); });
  EXPECT_FALSE(files_.Find(added.digest));
}

}  // namespace
}  // namespace ingot::cache
