#include "cache/store.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <latch>
#include <thread>

#include "support/diagnostic.h"
#include "tests/cache/random_bytes.h"

namespace ingot::cache {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr int64_t kMiB = 1 << 20;
constexpr size_t kFileSized = 400'000;

Key NumberedKey(int number) { return Key::Of("test", {std::to_string(number)}); }

std::string ValueAt(Store& store, int number) {
  const std::optional<Bytes> value = store.Get(NumberedKey(number));
  return value ? std::string(value->view()) : "<miss>";
}

int64_t DiskUsage(const Path& folder) {
  int64_t bytes = 0;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    struct stat status = {};
    if (stat(entry.path().c_str(), &status) == 0) bytes += status.st_blocks * 512;
  }
  return bytes;
}

void FlipByte(const Path& path, size_t offset) {
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  const int byte = file.seekg(offset).get();
  file.seekp(offset).put(static_cast<char>(~byte));
}

class StoreTest : public testing::Test {
 protected:
  Path FileOfEntry(int number) const {
    return folder_ / "files" / NumberedKey(number).digest.Hex();
  }

  TempDir temp_;
  Path folder_ = temp_ / "store";
};

TEST_F(StoreTest, AMappedValueWhoseFileIsCutReadsAsZerosAndIsThenAMiss) {
  Store store(folder_, 100 * kMiB);
  const std::string value(17 * kMiB, 'x');
  store.Put(NumberedKey(1), value);
  const Bytes copy = store.Get(NumberedKey(1)).value();
  const Blob blob = store.Open(NumberedKey(1)).value();
  const Bytes mapped = blob.Load();
  EXPECT_EQ(mapped.view().back(), 'x');
  EXPECT_TRUE(blob.IsIntact());

  fs::resize_file(FileOfEntry(1), kMiB);
  EXPECT_EQ(mapped.view().back(), '\0');
  EXPECT_FALSE(blob.IsIntact());
  EXPECT_TRUE(copy.view() == value);
  EXPECT_EQ(ValueAt(store, 1), "<miss>");

  // Any other bus error still ends the process.
  WriteFile(temp_ / "other", std::string(kMiB, 'x'));
  const Bytes unguarded = MapFile(temp_ / "other");
  fs::resize_file(temp_ / "other", 0);
  EXPECT_DEATH(std::putchar(unguarded.view().back()), "");
}

TEST_F(StoreTest, ValuesOfEverySizeSurviveARestart) {
  const size_t sizes[] = {0, 1, BlobWriter::kMostInMemory, BlobWriter::kMostInMemory + 1, 3 * kMiB};
  {
    Store store(folder_, 64 * kMiB);
    for (const size_t size : sizes) store.Put(NumberedKey(size), RandomBytes(size, 1));
  }
  Store store(folder_, 64 * kMiB);
  for (const size_t size : sizes) EXPECT_TRUE(ValueAt(store, size) == RandomBytes(size, 1)) << size;
  EXPECT_EQ(store.stats().kinds["test"].entries, std::size(sizes));
}

TEST_F(StoreTest, EvictsWhatWasUnusedForLongest) {
  Store store(folder_, 4 * kMiB);
  for (int i = 0; i < 30; ++i) {
    store.Put(NumberedKey(i), RandomBytes(kFileSized, i));
    ASSERT_TRUE(store.Get(NumberedKey(0)));
  }
  EXPECT_FALSE(store.Get(NumberedKey(1)));
  EXPECT_TRUE(store.Get(NumberedKey(29)));
}

TEST_F(StoreTest, TheFolderStaysNearItsLimitAfterFiveTimesAsMuch) {
  constexpr int64_t kLimit = 4 * kMiB;
  for (const size_t largest : {size_t{4'000}, size_t{250'000}, size_t{900'000}}) {
    const TempDir folder;
    Store store(folder.path(), kLimit);
    std::mt19937 random(largest);
    for (int64_t written = 0, i = 0; written < 5 * kLimit; ++i) {
      const size_t size = random() % largest;
      store.Put(NumberedKey(i), RandomBytes(size, i));
      written += size;
    }
    EXPECT_LE(DiskUsage(folder.path()), kLimit * 1.2) << largest;
    EXPECT_GE(DiskUsage(folder.path()), kLimit * 0.5) << largest;
  }
}

TEST_F(StoreTest, AValueInUseOutlivesItsEviction) {
  Store store(folder_, 8 * kMiB);
  store.Put(NumberedKey(0), RandomBytes(kFileSized, 0));
  const Blob blob = store.Open(NumberedKey(0)).value();
  EXPECT_EQ(store.Collect(0).removed_entries, 1);
  EXPECT_FALSE(store.Get(NumberedKey(0)));
  EXPECT_TRUE(blob.Load().view() == RandomBytes(kFileSized, 0));
  EXPECT_TRUE(blob.IsIntact());
}

TEST_F(StoreTest, AValueAboveTheLimitIsReturnedAndEvictsNothing) {
  Store store(folder_, kMiB);
  store.Put(NumberedKey(0), "small");
  BlobWriter writer = store.NewWriter();
  writer.Append(RandomBytes(2 * kMiB, 1));
  EXPECT_TRUE(store.Put(NumberedKey(1), writer).Load().view() == RandomBytes(2 * kMiB, 1));
  EXPECT_EQ(ValueAt(store, 0), "small");
  EXPECT_FALSE(store.Get(NumberedKey(1)));
}

TEST_F(StoreTest, AFlippedCutOrMissingFileIsAMiss) {
  Store store(folder_, 8 * kMiB);
  for (int i = 0; i < 5; ++i) store.Put(NumberedKey(i), RandomBytes(kFileSized, i));
  FlipByte(FileOfEntry(0), kFileSized / 2);
  fs::resize_file(FileOfEntry(1), 100);
  fs::remove(FileOfEntry(2));
  FlipByte(FileOfEntry(3), 0);
  for (int i = 0; i < 3; ++i) EXPECT_FALSE(store.Get(NumberedKey(i))) << i;

  const Sweep sweep = store.Verify({});
  EXPECT_EQ(sweep.removed_entries, 1);
  EXPECT_EQ(sweep.kept_entries, 1);
  EXPECT_EQ(store.stats().damaged, 4);
}

TEST_F(StoreTest, DamageToAnyFileOfTheIndexGivesOnlyMissesAndHeals) {
  {
    Store store(folder_, 8 * kMiB);
    for (int i = 0; i < 200; ++i) store.Put(NumberedKey(i), RandomBytes(2000, i));
  }
  for (const auto& file : fs::directory_iterator(folder_ / "index")) {
    if (file.file_size() == 0) continue;
    for (const bool remove : {false, true}) {
      SCOPED_TRACE(file.path().filename().string() + (remove ? " removed" : " flipped"));
      const TempDir copy;
      fs::copy(folder_, copy.path(), fs::copy_options::recursive);
      const Path victim = copy / "index" / file.path().filename();
      remove ? static_cast<void>(fs::remove(victim)) : FlipByte(victim, file.file_size() / 2);

      Store store(copy.path(), 8 * kMiB);
      for (int i = 0; i < 200; ++i) {
        const std::string value = ValueAt(store, i);
        ASSERT_TRUE(value == "<miss>" || value == RandomBytes(2000, i));
      }
      store.Put(NumberedKey(-1), "fresh");
      EXPECT_EQ(ValueAt(store, -1), "fresh");
    }
  }
}

TEST_F(StoreTest, ANewerFormatIsLeftUntouched) {
  WriteFile(folder_ / "FORMAT", "ingot cache 3\n");
  WriteFile(folder_ / "files/precious", "x");
  EXPECT_THAT([&] { Store(folder_, kMiB); }, ThrowsMessage<Error>(HasSubstr("a newer Ingot")));
  EXPECT_EQ(std::distance(fs::recursive_directory_iterator(folder_), {}), 3);
}

TEST_F(StoreTest, CollectRemovesStrayFiles) {
  Store store(folder_, 8 * kMiB);
  store.Put(NumberedKey(0), RandomBytes(kFileSized, 0));
  WriteFile(folder_ / "files" / Digest::Of("stray").Hex(), "12345");
  WriteFile(folder_ / "files/notes.txt", "not ours");
  EXPECT_EQ(store.Collect(8 * kMiB).removed_bytes, 5);
  EXPECT_TRUE(store.Get(NumberedKey(0)));
}

TEST_F(StoreTest, WritesThatTheDiskRefusesAreDroppedAndHitsGoOn) {
  Store store(folder_, 64 * kMiB);
  store.Put(NumberedKey(0), "earlier");

  // No file can grow, which is how a full disk looks to a writer.
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit usual = {};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit none = {0, usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &none);
  const Bytes small = store.GetOrCompute(NumberedKey(1), {}, [] { return "small"; });
  const Bytes large = store.GetOrCompute(NumberedKey(2), {}, [] { return RandomBytes(kMiB, 2); });
  const std::string earlier = ValueAt(store, 0);
  setrlimit(RLIMIT_FSIZE, &usual);

  EXPECT_EQ(small.view(), "small");
  EXPECT_TRUE(large.view() == RandomBytes(kMiB, 2));
  EXPECT_EQ(earlier, "earlier");
  EXPECT_EQ(store.stats().failed_writes, 2);

  // It stores again by itself once there is room.
  while (!store.Get(NumberedKey(3))) {
    store.Put(NumberedKey(3), "later");
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  EXPECT_EQ(ValueAt(store, 0), "earlier");
}

TEST_F(StoreTest, ConcurrentCallersShareOneComputationAndSurviveItsFailure) {
  Store store(folder_, 8 * kMiB);
  constexpr int kCallers = 8;
  std::atomic<int> runs = 0;
  std::atomic<int> answers = 0;
  std::latch start(kCallers);
  const auto compute = [&] {
    if (++runs == 1) Fail(code::kCancelled, "the first caller gives up");
    return std::string("value");
  };
  std::vector<std::jthread> callers;
  for (int i = 0; i < kCallers; ++i) {
    callers.emplace_back([&] {
      start.arrive_and_wait();
      try {
        answers += store.GetOrCompute(NumberedKey(0), {}, compute).view() == "value";
      } catch (const Error& error) {
        EXPECT_EQ(error.diagnostic().code, code::kCancelled);
      }
    });
  }
  callers.clear();
  EXPECT_EQ(runs, 2);
  EXPECT_EQ(answers, kCallers - 1);
}

TEST_F(StoreTest, RandomConcurrentUseUnderEvictionNeverGivesAWrongValue) {
  Store store(folder_, 2 * kMiB);
  std::vector<std::string> values;
  for (int i = 0; i < 24; ++i) values.push_back(RandomBytes(i % 2 ? kFileSized : 20'000, i));
  std::vector<std::jthread> users;
  for (int seed = 0; seed < 4; ++seed) {
    users.emplace_back([&, seed] {
      std::mt19937 random(seed);
      for (int step = 0; step < 100; ++step) {
        const int number = random() % values.size();
        if (random() % 40 == 0) store.Collect(kMiB);
        if (random() % 2 == 0) store.Put(NumberedKey(number), values[number]);
        const std::string value = ValueAt(store, number);
        EXPECT_TRUE(value == "<miss>" || value == values[number]);
      }
    });
  }
  users.clear();
  EXPECT_EQ(store.stats().damaged, 0);
}

TEST_F(StoreTest, OneOwnerCannotEvictAllOfAnothers) {
  Store store(folder_, 8 * kMiB);
  for (int i = 0; i < 4; ++i)
    store.Put(NumberedKey(i).ChargedTo("quiet"), RandomBytes(kMiB / 2, i));
  for (int i = 4; i < 24; ++i) store.Put(NumberedKey(i).ChargedTo("busy"), RandomBytes(kMiB, i));
  EXPECT_FALSE(store.Get(NumberedKey(0))) << "it is above its share";
  for (const int kept : {1, 2, 3, 23}) EXPECT_TRUE(store.Get(NumberedKey(kept))) << kept;
}

}  // namespace
}  // namespace ingot::cache
