#include <fmt/format.h>

#include <random>

#include "driver/compiler.h"
#include "driver/options.h"
#include "tests/onnx_writer/onnx_writer.h"
#include "tests/service/service.h"

namespace ingot::test {
namespace {

// Two layers, the first with a scale that is folded into its weights.
std::string ScaledModel(uint32_t body, uint32_t scale, uint32_t head) {
  const auto values = [](uint32_t seed, int count) {
    std::minstd_rand random(seed);
    std::vector<int> numbers(count);
    for (int& number : numbers) number = static_cast<int>(random() % 999) + 1;
    return fmt::format("{{{}.0}}", fmt::join(numbers, ".0, "));
  };
  return OnnxWriter(fmt::format(R"(net (float[4,160] x) => (float[4,128] y) {{
      w = Constant <value = float[160,144] {}> ()
      s = Constant <value = float[144] {}> ()
      v = Constant <value = float[144,128] {}> ()
      a = MatMul(x, w)  b = Mul(a, s)  c = Relu(b)  y = MatMul(c, v) }})",
                                values(body, 160 * 144), values(scale, 144),
                                values(head, 144 * 128)))
      .Serialize();
}

// Notes the keys of blocks, and counts those that a compile did not pack.
class KeptBlocks final : public BlockWriter, public FileSink {
 public:
  KeptBlocks() : BlockWriter([](std::string_view) {}) {}

  int ReusedLayers(const std::string& model) {
    const CompilerOptions options{.target = "x86-64-v3", .api = {.weights = WeightsForm::kIncbin}};
    CompilerHost host;
    repeats_ = 0;
    CompileModel(Bytes(model), options, host, *this);
    return repeats_;
  }

 private:
  void Write(const std::string&, const std::function<void(const Append&)>& produce) override {
    produce([](std::string_view) {});
  }
  void WriteBlocks(const std::string&, const std::function<void(BlockWriter&)>& produce) override {
    produce(*this);
  }
  bool keeps_blocks() const override { return true; }
  void EndBlock(const std::string& key, const std::string& note) override { notes_[key] = note; }
  std::vector<std::string> Recall(const std::vector<std::string>& keys) override {
    std::vector<std::string> notes(keys.size());
    std::ranges::transform(keys, notes.begin(),
                           [&](const std::string& key) { return notes_[key]; });
    return notes;
  }
  void Repeat(const std::string&) override { ++repeats_; }

  std::map<std::string, std::string> notes_;
  int repeats_ = 0;
};

using Rebuilds = Service;

TEST_F(Rebuilds, PackOnlyTheLayersThatChanged) {
  KeptBlocks host;
  EXPECT_EQ(host.ReusedLayers(ScaledModel(1, 1, 1)), 0);
  EXPECT_EQ(host.ReusedLayers(ScaledModel(1, 1, 1)), 2);
  EXPECT_EQ(host.ReusedLayers(ScaledModel(1, 1, 2)), 1);
  EXPECT_EQ(host.ReusedLayers(ScaledModel(1, 2, 2)), 1);
  EXPECT_EQ(host.ReusedLayers(ScaledModel(2, 2, 3)), 0);
  EXPECT_EQ(host.ReusedLayers(ScaledModel(1, 1, 3)), 2) << "each from another compile";
}

TEST_F(Rebuilds, GiveAColdBuildsBytesFromEarlierWeights) {
  const Arguments flags = {"-t", "x86-64-v3", "--emit", "lib"};
  Start();
  Compile(ScaledModel(1, 1, 1), flags);
  for (const std::string& model : {ScaledModel(1, 1, 2), ScaledModel(1, 2, 2)}) {
    Compile(model, flags);
    EXPECT_EQ(Snapshot(At("out")), ColdBuild(flags));
  }
  EXPECT_EQ(MetricValue(R"(ingot_cache_lookups_total{kind="packed",outcome="hit"})"), 2);
  RunTool(CommandOf({"cc", "-c", "-Iout", "out/net_weights.c"}));
}

TEST_F(Rebuilds, KeepNoBlocksForAnotherTeam) {
  const std::string first = Grant("first", "compile"), second = Grant("second", "compile");
  const std::string admin = Grant("first", "admin");
  Start();
  for (const std::string& token : {first, second}) {
    ActAs(token);
    Compile(ScaledModel(1, 1, 1), {"-t", "x86-64-v3"});
  }
  const auto lookups = [&](std::string_view outcome) {
    return MetricValue(
        fmt::format(R"(ingot_cache_lookups_total{{kind="packed",outcome="{}"}})", outcome), admin);
  };
  EXPECT_EQ(lookups("hit"), 0);
  EXPECT_EQ(lookups("miss"), 4);
}

TEST_F(Rebuilds, TellNarrowWeightsOfEqualValuesApart) {
  // Eight times the scale and an eighth of the integers: the same floats, but other bytes.
  const auto model = [](int factor) {
    std::vector<int64_t> levels(512 * 256);
    for (size_t i = 0; i < levels.size(); ++i)
      levels[i] = (static_cast<int>(i * i % 29) - 14) * factor;
    OnnxWriter writer(
        "net (float[1,512] x) => (float[1,256] y) { w = DequantizeLinear(q, s)  y = MatMul(x, w) "
        "}");
    writer.Weights("q", Tensor::FromInts({DType::kI8, {512, 256}}, levels));
    writer.Weights("s", Tensor::FromDoubles({DType::kF32, {}}, {1.0 / factor}));
    return writer.Serialize();
  };
  const Arguments flags = {"-t", "x86-64-v3"};
  Start();
  Compile(model(1), flags);
  EXPECT_LT(Compile(model(8), flags).json["weight_bytes"], 2 * 512 * 256);
  EXPECT_EQ(Snapshot(At("out")), ColdBuild(flags));
  Compile(model(1), flags + Arguments{"--name", "other"});
  EXPECT_EQ(MetricValue(R"(ingot_cache_lookups_total{kind="packed",outcome="hit"})"), 1);
}

TEST_F(Rebuilds, ChooseKernelsByTheNewWeightsAndForTheNewBoard) {
  const auto model = [](double first) {
    std::vector<double> weights(64 * 64 * 9, 0.5);
    weights[0] = first;
    OnnxWriter writer(R"(net (float[1,30,30,64] x) => (float[1,28,28,64] y) {
        a = Transpose <perm = [0,3,1,2]> (x)  b = Conv(a, w)  y = Transpose <perm = [0,2,3,1]> (b) })");
    return writer.Weights("w", Tensor::FromDoubles({DType::kF32, {64, 64, 3, 3}}, weights))
        .Serialize();
  };
  const Arguments flags = {"-t", "x86-64-v3"};
  Start();
  // Winograd's transform of so large a weight would overflow.
  const int64_t transformed = Compile(model(1), flags).json["weight_bytes"];
  EXPECT_LT(Compile(model(1e37), flags).json["weight_bytes"], transformed);
  EXPECT_EQ(Snapshot(At("out")), ColdBuild(flags));

  std::filesystem::remove_all(At("out"));
  for (const char* target : {"cortex-m4", "nucleo_l4r5zi"})
    Compile(WriteSmallCnn(), {"-t", target});
  EXPECT_EQ(Snapshot(At("out")), ColdBuild({"-t", "nucleo_l4r5zi"}));
}

}  // namespace
}  // namespace ingot::test
