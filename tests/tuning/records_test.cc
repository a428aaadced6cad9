#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>
#include <thread>

#include "daemon/records/store.h"
#include "daemon/tuning/jobs/compare.h"
#include "passes/ir/build.h"
#include "passes/ir/windows.h"
#include "wire/tuning_log.h"

namespace ingot::tuning {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// A final record, against a default that costs 1000.
Record SampleRecord(int64_t tile, const std::vector<int64_t>& costs, int64_t width = 16) {
  Record record;
  v1::KernelDescription& kernel = *record.mutable_kernel();
  kernel.set_emitter("conv");
  kernel.set_target("cortex-m4");
  kernel.set_optimize("speed");
  kernel.set_threads(1);
  kernel.add_operations(fmt::format("inputs %0:int8[1,{}]", width));
  (*kernel.mutable_facts())["clamp"] = 1;
  kernel.add_operands()->set_dtype("int8");
  kernel.mutable_operands(0)->add_shape(width);
  record.set_device_class("board");
  (*record.mutable_schedule())["tile"] = tile;
  (*record.mutable_default_schedule())["tile"] = 1;
  record.set_unit(v1::COST_UNIT_NANOSECONDS);
  for (const int64_t cost : costs) {
    record.add_costs(cost);
    record.add_default_costs(1000);
  }
  record.set_final(true);
  record.set_spent_milliseconds(301);
  record.set_unix_milliseconds(1'700'000'000'123);
  return record;
}

std::vector<int64_t> WinningTiles(const ScheduleBook& book) {
  std::vector<int64_t> tiles;
  for (const Record& record : book.Winners(wire::KernelId(SampleRecord(1, {}).kernel()))) {
    tiles.push_back(record.schedule().at("tile"));
  }
  return tiles;
}

TEST(KernelIdentity, OfTheFirstReleaseIsTodays) {
  Builder b;
  const Value x = MoveAxis(b.Input({DType::kF32, {1, 4, 6, 6}}), 1, -1);
  const Value y = Tanh(Pool(x, Window::Of({3, 3}), Combine::kMax));
  const KernelIdentity identity =
      IdentifyKernel("pool", {b.Finish({y}), ParseTarget("cortex-m4")}, /*threads=*/1);
  // Stored records hold these words, so they change only with the version.
  EXPECT_THAT(
      identity.operations,
      ElementsAre("version 2", "other -> float32[1,6,6,4]",
                  "pool size=[3,3] stride=[1,1] dilation=[1,1] pad=[0,0][0,0] -> float32[1,4,4,4]",
                  "tanh -> float32[1,4,4,4]"));
  const v1::KernelDescription today = DescribeKernel(identity);
  v1::KernelDescription old = today;
  old.clear_operations();
  for (const char* line :
       {"inputs %0:float32[1,4,6,6]", "%1:float32[1,6,6,4] = transpose [0,2,3,1] (%0)",
        "%2:float32[1,4,4,4] = pool max size=[3,3] stride=[1,1] dilation=[1,1] pad=[0,0][0,0] (%1)",
        "%3:float32[1,4,4,4] = tanh (%2)", "outputs %3"}) {
    old.add_operations(line);
  }
  EXPECT_EQ(wire::KernelId(old), wire::KernelId(today));
  old.mutable_operands(0)->set_shape(1, 5);
  EXPECT_NE(wire::KernelId(old), wire::KernelId(today));
}

TEST(TuningLog, HasAutoTvmsFields) {
  const auto json = nlohmann::json::parse(wire::FormatRecord(SampleRecord(4, {500, 750})));
  EXPECT_EQ(json["input"][0], "c -keys=cpu -model=cortex-m4");
  EXPECT_EQ(json["input"][1], "ingot.conv");
  EXPECT_EQ(json["input"][2][0].dump(), R"(["TENSOR",[16],"int8"])");
  EXPECT_EQ(json["input"][3].dump(), "{}");
  EXPECT_EQ(json["config"].dump(), R"({"code_hash":null,"entity":[["tile","ot",4]],"index":0})");
  EXPECT_EQ(json["result"].dump(), "[[5e-07,7.5e-07],0,0.301,1700000000.123]");
  EXPECT_EQ(json["version"], 0.2);

  Record hung = SampleRecord(4, {});
  hung.set_outcome(Record::OUTCOME_HUNG);
  const auto failure = nlohmann::json::parse(wire::FormatRecord(hung))["result"];
  EXPECT_EQ(failure[0][0], 1e9);
  EXPECT_EQ(failure[1], 7);
}

TEST(TuningLog, ReadsBackExactly) {
  std::mt19937_64 random(3);
  for (int i = 0; i < 100; ++i) {
    const int64_t cost = 1 + static_cast<int64_t>(random() >> (14 + i % 50));
    const std::string line = wire::FormatRecord(SampleRecord(i, {cost}));
    const wire::TuningLog log = wire::ParseTuningLog(line + "\r\n", "log");
    ASSERT_EQ(log.records.size(), 1);
    EXPECT_EQ(log.records[0].costs(0), cost);
    EXPECT_EQ(wire::FormatRecord(log.records[0]), line);
  }
}

TEST(TuningLog, NamesEachBadLineAndKeepsTheRest) {
  const std::string good = wire::FormatRecord(SampleRecord(4, {500}));
  const auto edited = [&](const std::string& from, const std::string& to) {
    return std::string(good).replace(good.find(from), from.size(), to);
  };
  const std::vector<std::string> lines = {
      "# a comment",
      good.substr(0, 90),
      R"({"input": ["llvm", "conv2d", [], {}], "config": {}, "result": [], "version": 0.2})",
      "",
      edited(R"("format":1)", R"("format":2)"),
      edited("5e-07", "-1"),
      edited(R"("ot",4)", R"("sp",[-1,4])"),
      std::string(100'000, '['),
      good};
  const wire::TuningLog log =
      wire::ParseTuningLog(fmt::format("{}", fmt::join(lines, "\n")), "log");
  EXPECT_EQ(log.records.size(), 1);
  std::vector<std::string> messages;
  for (const Diagnostic& warning : log.warnings) messages.push_back(warning.message);
  EXPECT_THAT(messages,
              ElementsAre(HasSubstr("line 2 of log: it is not a whole JSON object"),
                          HasSubstr("line 3 of log: it is another tuner's"),
                          HasSubstr("line 5 of log: it has format 2"), HasSubstr("line 6 "),
                          HasSubstr("line 7 "), HasSubstr("line 8 ")));
}

TEST(TuningLog, SurvivesAnyOneDamagedByte) {
  const std::string good = wire::FormatRecord(SampleRecord(4, {500}));
  std::mt19937 random(5);
  for (size_t at = 0; at < good.size(); ++at) {
    std::string line = good;
    line[at] = "0-9e\"[]{},:x\xff"[random() % 13];
    const wire::TuningLog log = wire::ParseTuningLog(line, "log");
    ASSERT_EQ(log.records.size() + log.skipped_lines, 1) << line;
    const ScheduleBook usable(log.records, "cortex-m4", "");
  }
}

TEST(Record, OutlivesAnUpgradeWhereItsKnobsExist) {
  const Record record = SampleRecord(4, {500});
  EXPECT_EQ(ScheduleUnder({{"tile", {1, 4}, 1}, {"new", {2, 3}, 3}}, record),
            (Settings{{"tile", 4}, {"new", 3}}));
  EXPECT_EQ(ScheduleUnder({{"tile", {1, 2}, 1}}, record), std::nullopt);
  EXPECT_EQ(ScheduleUnder({{"other", {1, 4}, 1}}, record), std::nullopt);
}

TEST(Record, WinsOnlyByMoreThanNoise) {
  EXPECT_TRUE(IsWin(SampleRecord(2, {950, 960, 1100, 955})));
  EXPECT_FALSE(IsWin(SampleRecord(2, {700, 1010, 1020, 990})));
  Record slight = SampleRecord(2, {999});
  EXPECT_FALSE(IsWin(slight));
  slight.set_unit(v1::COST_UNIT_INSTRUCTIONS);
  EXPECT_TRUE(IsWin(slight));
}

TEST(ScheduleBook, TakesTheNewestFinalRecordOfEachScheduleInAnyOrder) {
  std::vector<Record> records = {SampleRecord(2, {900}), SampleRecord(3, {800}),
                                 SampleRecord(4, {100}), SampleRecord(5, {200}),
                                 SampleRecord(5, {}),    SampleRecord(6, {800})};
  records[2].set_final(false);
  records[4].set_outcome(Record::OUTCOME_WRONG_ANSWER);
  records[4].set_unix_milliseconds(records[3].unix_milliseconds() + 1);
  std::mt19937 random(1);
  for (int i = 0; i < 10; ++i) {
    std::shuffle(records.begin(), records.end(), random);
    EXPECT_THAT(WinningTiles(ScheduleBook(records, "cortex-m4", "")), ElementsAre(3, 6, 2));
  }
  EXPECT_THAT(WinningTiles(ScheduleBook(records, "cortex-m7", "")), ElementsAre());
}

TEST(ScheduleBook, PrefersARealDeviceToAnEmulator) {
  std::vector<Record> records = {SampleRecord(2, {900}), SampleRecord(3, {10}),
                                 SampleRecord(3, {10}, 32)};
  for (const int emulated : {1, 2}) {
    records[emulated].set_device_class("a qemu");
    records[emulated].set_unit(v1::COST_UNIT_INSTRUCTIONS);
  }
  EXPECT_THAT(WinningTiles(ScheduleBook(records, "cortex-m4", "")), ElementsAre(2));
  EXPECT_THAT(WinningTiles(ScheduleBook(records, "cortex-m4", "a qemu")), ElementsAre(3));
}

TEST(ScheduleBook, DigestCountsAKernelThatNothingSpedUp) {
  std::vector<Record> records = {SampleRecord(2, {900})};
  const Digest before = ScheduleBook(records, "cortex-m4", "").digest();
  records.push_back(SampleRecord(1, {1000}, 32));
  EXPECT_NE(ScheduleBook(records, "cortex-m4", "").digest(), before);
}

TEST(ScheduleBook, FindsTheMostSimilarKernels) {
  const ScheduleBook book(
      {SampleRecord(2, {900}, 8), SampleRecord(3, {900}, 64), SampleRecord(4, {900}, 512)},
      "cortex-m4", "");
  const std::vector<Record> near = book.WinnersNear(SampleRecord(1, {}, 48).kernel(), 2);
  ASSERT_EQ(near.size(), 2);
  EXPECT_EQ(near[0].schedule().at("tile"), 3);
  EXPECT_EQ(near[1].schedule().at("tile"), 2);
}

TEST(RecordStore, KeepsEachRecordOncePerTeamAcrossRestarts) {
  const TempDir folder;
  const Record a = SampleRecord(2, {900}), b = SampleRecord(3, {800});
  {
    RecordStore store(folder / "data");
    EXPECT_THAT(WinningTiles(*store.Book("red", "cortex-m4", "")), ElementsAre());
    EXPECT_FALSE(exists(folder / "data"));
    EXPECT_EQ(store.Append("red", {a, a}), 1);
    EXPECT_THAT(WinningTiles(*store.Book("red", "cortex-m4", "")), ElementsAre(2));
    EXPECT_THROW(store.Append("red", {b, Record()}), Error);
  }
  RecordStore store(folder / "data");
  EXPECT_THAT(WinningTiles(*store.Book("red", "cortex-m4", "")), ElementsAre(2));
  EXPECT_EQ(store.Append("red", {a, b}), 1);
  EXPECT_EQ(store.Append("blue", {a}), 1);
  EXPECT_THAT(WinningTiles(*store.Book("red", "cortex-m4", "")), ElementsAre(3, 2));
  EXPECT_THAT(WinningTiles(*store.Book("blue", "cortex-m4", "")), ElementsAre(2));
  EXPECT_EQ(store.History("red", wire::KernelId(a.kernel()), "board").size(), 2);

  EXPECT_THROW(RecordStore(folder / "data").last_sequence(), Error);
  EXPECT_EQ(RecordStore(folder / "data", /*read_only=*/true).last_sequence(), 3);
}

TEST(RecordStore, NumbersConcurrentRecordsWithoutGaps) {
  const TempDir folder;
  RecordStore store(folder.path());
  {
    std::vector<std::jthread> writers;
    for (int job = 1; job <= 4; ++job) {
      writers.emplace_back([&store, job] {
        for (int i = 1; i <= 10; ++i) store.Append("red", {SampleRecord(job, {i})}, job);
      });
    }
  }
  uint64_t last = 5;
  store.Scan(last, [&](const v1::StoredRecord& stored) { return stored.sequence() == ++last; });
  EXPECT_EQ(last, 40);
  int64_t cost = 0;
  store.ScanJob(3, 0, [&](const auto& stored) { return stored.record().costs(0) == ++cost; });
  EXPECT_EQ(cost, 10);
}

TEST(OutputsAgree, AllowsOnlyRoundingOfFloats) {
  const auto floats = [](double a, double b) {
    return Tensor::FromDoubles({DType::kF32, {2}}, {a, b});
  };
  EXPECT_TRUE(OutputsAgree(floats(10.001, 1e-5), floats(10, -1e-5)));
  EXPECT_FALSE(OutputsAgree(floats(10, 0.1), floats(10, 0)));
  EXPECT_FALSE(OutputsAgree(floats(10, NAN), floats(10, 0)));
  EXPECT_FALSE(OutputsAgree(floats(3, HUGE_VAL), floats(1, HUGE_VAL)));
  EXPECT_FALSE(OutputsAgree(Tensor::FromInts({DType::kI32, {1}}, {100001}),
                            Tensor::FromInts({DType::kI32, {1}}, {100000})));
}

}  // namespace
}  // namespace ingot::tuning
