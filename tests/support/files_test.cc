#include "support/files.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/diagnostic.h"

namespace ingot {
namespace {

TEST(Files, WrittenBytesReadAndMapBack) {
  const TempDir folder;
  for (const std::string& data : {std::string(), std::string(10000, '\0')}) {
    WriteFile(folder / "a/b", data);
    EXPECT_EQ(ReadFile(folder / "a/b"), data);
    EXPECT_EQ(MapFile(folder / "a/b").view(), data);
  }
}

TEST(Files, AnErrorNamesThePathAndTheCause) {
  EXPECT_THAT([] { ReadFile("/no/such"); },
              testing::ThrowsMessage<Error>("cannot read '/no/such': No such file or directory"));
}

TEST(Files, AnAbandonedWriteLeavesOnlyTheOldFile) {
  const TempDir folder;
  WriteFile(folder / "f", "old");
  AtomicFile(folder / "f").Append("new");
  EXPECT_EQ(ReadFile(folder / "f"), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(Files, WritesGoThroughSymbolicLinksAndSkipEqualBytes) {
  const TempDir folder;
  std::filesystem::create_symlink("target", folder / "link");
  EXPECT_TRUE(WriteFileIfChanged(folder / "link", "x"));
  EXPECT_FALSE(WriteFileIfChanged(folder / "link", "x"));
  EXPECT_EQ(ReadFile(folder / "target"), "x");
}

TEST(Files, PlainRelativePathsCannotLeaveTheirFolder) {
  EXPECT_TRUE(IsPlainRelativePath("a/..b/c.d"));
  for (const char* name : {"", "/a", "a/", "a//b", "..", "a/../b", "./a", "a\\b"}) {
    EXPECT_FALSE(IsPlainRelativePath(name)) << name;
  }
}

}  // namespace
}  // namespace ingot
