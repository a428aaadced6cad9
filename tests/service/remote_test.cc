#include "cache/remote/remote_tier.h"
#include "support/diagnostic.h"
#include "tests/onnx_writer/onnx_writer.h"
#include "tests/service/remote_stand_in.h"
#include "tests/service/service.h"

namespace ingot::test {
namespace {

using cache::ActionStore;
using Found = ActionStore::Found;
using StandInState = RemoteStandIn::State;

class Remote : public Service {
 protected:
  Remote() { Put("secret", std::string(32, 's')); }

  cache::RemoteSettings Settings() const {
    return {.server = {.address = server_->address()},
            .instance = "team/ingot",
            .secret_file = At("secret"),
            .timeout = std::chrono::minutes(1)};
  }
  Arguments TierFlags() const {
    return {"--remote-cache", server_->address(), "--remote-cache-secret", "secret"};
  }

  static cache::Key KeyNamed(std::string_view name) { return cache::Key::Of("kernel", {name}); }
  static cache::Blob BlobOf(std::string value) { return cache::Blob(Bytes(std::move(value))); }
  static Found Look(const ActionStore& store, std::string_view name) {
    return store.Read(KeyNamed(name), [](std::string_view) {});
  }

  std::optional<RemoteStandIn> server_{std::in_place, At("tier")};
};

TEST_F(Remote, ValuesComeBackWholeAndOnlyLargeOnesAreStreamed) {
  const ActionStore store(Settings());
  for (const size_t size : {0, 1, (2 << 20) - 300, 2 << 20, 3 << 20}) {
    SCOPED_TRACE(size);
    std::string value(size, '\0');
    for (size_t i = 0; i < size; i += 997) value[i] = static_cast<char>(i / 997);
    const std::string name = std::to_string(size);
    server_->Change([](StandInState& state) { state.streams = 0; });
    EXPECT_EQ(Look(store, name), Found::kNo);
    store.Write(KeyNamed(name), BlobOf(value));
    std::string read;
    EXPECT_EQ(store.Read(KeyNamed(name), [&](std::string_view piece) { read += piece; }),
              Found::kYes);
    EXPECT_TRUE(read == value);
    EXPECT_EQ(server_->state().streams, size >= 2 << 20 ? 2 : 0);
  }
}

TEST_F(Remote, AnEntryThatWasChangedMovedOrSignedByAnotherIsNotBelieved) {
  const ActionStore store(Settings());
  for (const char* name : {"one", "two"}) store.Write(KeyNamed(name), BlobOf(name));
  const auto swap_results = [](StandInState& state) {
    std::swap(state.results.begin()->second, state.results.rbegin()->second);
  };
  server_->Change(swap_results);
  EXPECT_EQ(Look(store, "one"), Found::kForged);
  server_->Change(swap_results);
  EXPECT_EQ(Look(store, "one"), Found::kYes);

  const auto is_value = [](const auto& blob) { return blob.second.size() == sizeof(Digest) + 3; };
  server_->Change([&](StandInState& state) {
    for (auto& blob : state.blobs) {
      if (is_value(blob)) blob.second.back() ^= 1;
    }
  });
  EXPECT_EQ(Look(store, "one"), Found::kForged);
  server_->Change([&](StandInState& state) { std::erase_if(state.blobs, is_value); });
  EXPECT_EQ(Look(store, "one"), Found::kNo);

  Put("secret", std::string(32, 't'));
  EXPECT_EQ(Look(ActionStore(Settings()), "two"), Found::kNo);
  Put("secret", "short");
  EXPECT_THROW(ActionStore{Settings()}, Error);
}

TEST_F(Remote, WritesWaitForAServerThatIsDown) {
  cache::RemoteTier tier(Settings(), {});
  server_.reset();
  EXPECT_FALSE(tier.Fetch(KeyNamed("one"), [](std::string_view) {}));
  EXPECT_FALSE(tier.counts().up);
  tier.Offer(KeyNamed("one"), BlobOf("value"));
  server_.emplace(At("tier"));
  EXPECT_TRUE(Eventually([&] { return tier.counts().writes["written"] == 1; }));
  EXPECT_TRUE(tier.Fetch(KeyNamed("one"), [](std::string_view) {}));
}

TEST_F(Remote, WhatOneDaemonCompiledIsAHitOnAnother) {
  const Arguments flags = TierFlags() + Arguments{"--remote-cache-timeout", "60"};
  const auto other = StartDaemon("other", flags);
  Start(flags);
  const std::string model = WriteSmallCnn();
  Compile(model);
  const auto compiled = Snapshot(At("out"));
  ASSERT_TRUE(Eventually([&] { return MetricValue("ingot_remote_cache_queued_writes") == 0; }));

  std::filesystem::remove_all(At("out"));
  const Arguments elsewhere = {"--server", other->address()};
  const Reply hit = Compile(model, elsewhere);
  EXPECT_EQ(hit.lowered(), 0);
  EXPECT_LT(hit.json.at("uploaded_bytes"), model.size());
  EXPECT_EQ(Snapshot(At("out")), compiled);

  const int reads = server_->state().reads;
  Compile(model, elsewhere);
  EXPECT_EQ(server_->state().reads, reads) << "a local hit asks nobody";
}

TEST_F(Remote, WhatOneDaemonPackedAnotherNeedNot) {
  const auto model = [](double last) {
    OnnxWriter writer(
        "net (float[1,512] x) => (float[1,1] y) { a = MatMul(x, w)  b = Relu(a)  y = MatMul(b, v) "
        "}");
    writer.Weights("w",
                   Tensor::FromDoubles({DType::kF32, {512, 512}}, std::vector(512 * 512, 0.5)));
    return writer.Weights("v", Tensor::FromDoubles({DType::kF32, {512, 1}}, std::vector(512, last)))
        .Serialize();
  };
  const Arguments flags = TierFlags() + Arguments{"--remote-cache-timeout", "60"};
  const Arguments target = {"-t", "x86-64-v3"};
  {
    const auto other = StartDaemon("other", flags);
    Compile(model(1), target + Arguments{"--server", other->address()});
    Ingot({"daemon", "stop", "--server", other->address()});
    ASSERT_TRUE(other->process().Finish(DeadlineAfter(std::chrono::minutes(2))).ok());
  }
  Start(flags);
  for (const double last : {2, 1}) {
    std::filesystem::remove_all(At("out"));
    Compile(model(last), target);
    EXPECT_EQ(Snapshot(At("out")), ColdBuild(target));
    EXPECT_EQ(MetricValue(R"(ingot_cache_lookups_total{kind="packed",outcome="hit"})"), 1);
    EXPECT_EQ(MetricValue(R"(ingot_cache_lookups_total{kind="packed",outcome="miss"})"), 0);
  }
}

TEST_F(Remote, ATierThatHangsOrDiesFailsNoBuild) {
  Start(TierFlags() + Arguments{"--remote-cache-timeout", "1"});
  server_->Change([](StandInState& state) { state.hangs = true; });
  Compile(TinyModel(1));
  EXPECT_EQ(MetricValue("ingot_remote_cache_up"), 0);
  EXPECT_GT(MetricValue(R"(ingot_remote_cache_reads_total{outcome="skipped"})"), 0);
  server_.reset();
  Compile(TinyModel(2));
  EXPECT_THAT(Stop(), testing::HasSubstr("going on without the remote cache"));
}

TEST_F(Remote, TheTierHoldsNeitherAValueNorItsKeyInTheClear) {
  const ActionStore store(Settings());
  const std::string weights = "the weights of a model that nobody else may read";
  for (const size_t padding : {0, 3 << 20}) {
    store.Write(KeyNamed(std::to_string(padding)), BlobOf(std::string(padding, '\0') + weights));
  }
  const StandInState state = server_->state();
  ASSERT_EQ(state.results.size(), 2);
  for (const auto& [hash, blob] : state.blobs) {
    for (const std::string& secret : {weights, std::string(32, '\0'), KeyNamed("0").digest.Hex()}) {
      EXPECT_EQ(blob.find(secret), std::string::npos);
    }
  }
}

TEST_F(Remote, AReadOnlyTierIsNotDown) {
  ActionStore(Settings()).Write(KeyNamed("one"), BlobOf("value"));
  for (const bool says_so : {true, false}) {
    server_->Change([&](StandInState& state) {
      state.says_read_only = says_so;
      state.denies_results = true;
    });
    cache::RemoteTier tier(Settings(), {});
    tier.Offer(KeyNamed("two"), BlobOf("value"));
    ASSERT_TRUE(Eventually([&] { return tier.counts().writes["refused"] == 1; }));
    EXPECT_TRUE(tier.counts().up);
    EXPECT_TRUE(tier.Fetch(KeyNamed("one"), [](std::string_view) {}));
  }
}

TEST_F(Remote, AnExecutorThatRunsNothingIsSentNoModelAndFailsNoBuild) {
  Start({"--executor", server_->address()});
  const Arguments flags = {"--emit", "lib", "-t", "c"};
  Compile(TinyModel(), flags);
  EXPECT_EQ(MetricValue(R"(ingot_executor_actions_total{kind="kernel",outcome="failed"})"), 1);
  const StandInState state = server_->state();
  EXPECT_FALSE(state.blobs.empty());
  for (const auto& [hash, blob] : state.blobs) EXPECT_EQ(blob.find("net_run"), std::string::npos);
  EXPECT_EQ(Snapshot(At("out")), ColdBuild(flags));
}

}  // namespace
}  // namespace ingot::test
