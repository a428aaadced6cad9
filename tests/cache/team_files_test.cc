#include "cache/team_files.h"

#include <gtest/gtest.h>

#include "tests/cache/random_bytes.h"

namespace ingot::cache {
namespace {

std::vector<Chunk> ChunksOfText(std::string_view text) {
  Chunker chunker;
  chunker.Update(text);
  return chunker.Finish();
}

std::optional<StoredFile> UploadText(const TeamFiles& files, const Digest& claimed,
                                     const std::string& text) {
  return files.AddUpload(claimed, ChunksOfText(text), [&](const Append& append) { append(text); });
}

TEST(TeamFiles, AnUploadThatDoesNotMatchItsDigestIsNotStored) {
  const TempDir folder;
  Store store(folder.path(), 64 << 20);
  const TeamFiles files(store, "a");
  EXPECT_FALSE(UploadText(files, Digest::Of("genuine"), "other"));
  EXPECT_FALSE(files.Find(Digest::Of("genuine")));
}

TEST(TeamFiles, AnEditedFileFindsItsOriginalInItsOwnTeamOnly) {
  const TempDir folder;
  Store store(folder.path(), 64 << 20);
  const TeamFiles ours(store, "a");
  const TeamFiles theirs(store, "b");
  const std::string original = RandomBytes(3 << 20, 1);
  ASSERT_TRUE(UploadText(ours, Digest::Of(original), original));
  const std::vector<Chunk> edited = ChunksOfText("a new header" + original);

  ASSERT_EQ(ours.Similar(edited).size(), 1);
  EXPECT_EQ(ours.Similar(edited)[0].chunks, ChunksOfText(original));
  EXPECT_TRUE(ours.Similar(ChunksOfText(RandomBytes(1 << 20, 2))).empty());
  EXPECT_TRUE(theirs.Similar(edited).empty());
  EXPECT_FALSE(theirs.Find(Digest::Of(original)));
}

}  // namespace
}  // namespace ingot::cache
