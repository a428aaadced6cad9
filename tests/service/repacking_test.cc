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
  return OnnxWriter(fmt::format(R"(net (float[4,96] x) => (float[4,64] y) {{
      w = Constant <value = float[96,80] {}> ()
      s = Constant <value = float[80] {}> ()
      v = Constant <value = float[80,64] {}> ()
      a = MatMul(x, w)  b = Mul(a, s)  c = Relu(b)  y = MatMul(c, v) }})",
                                values(body, 96 * 80), values(scale, 80), values(head, 80 * 64)))
      .Serialize();
}

// Offers the last compile's index with a file of zeros, so that what is reused shows.
class ZeroedWeights final : public CompilerHost, public FileSink {
 public:
  std::optional<EarlierWeights> FindWeights() override {
    return EarlierWeights{index_, Bytes(std::string(weights_.size(), '\0'))};
  }
  void Write(const std::string& name, const std::function<void(const Append&)>& produce) override {
    std::string data;
    produce([&](std::string_view piece) { data += piece; });
    if (name.ends_with(".bin")) weights_ = std::move(data);
  }

  int ReusedLayers(const std::string& model) {
    const CompilerOptions options{.target = "x86-64-v3", .api = {.weights = WeightsForm::kIncbin}};
    index_ = CompileModel(Bytes(model), options, *this, *this).packing;
    EXPECT_EQ(index_.size(), 2);
    int reused = 0;
    for (const auto& [key, offsets] : index_) {
      if (weights_.substr(offsets.at(0), 64) == std::string(64, '\0')) ++reused;
    }
    return reused;
  }

 private:
  PackingIndex index_;
  std::string weights_;
};

using Rebuilds = Service;

TEST_F(Rebuilds, PackOnlyTheLayersThatChanged) {
  ZeroedWeights host;
  EXPECT_EQ(host.ReusedLayers(ScaledModel(1, 1, 1)), 0);
  EXPECT_EQ(host.ReusedLayers(ScaledModel(1, 1, 1)), 2);
  EXPECT_EQ(host.ReusedLayers(ScaledModel(1, 1, 2)), 1);
  EXPECT_EQ(host.ReusedLayers(ScaledModel(1, 2, 2)), 1);
  EXPECT_EQ(host.ReusedLayers(ScaledModel(2, 2, 3)), 0);
}

TEST_F(Rebuilds, GiveAColdBuildsBytesFromEarlierWeights) {
  const Arguments flags = {"-t", "x86-64-v3", "--weights", "incbin"};
  Start();
  Compile(ScaledModel(1, 1, 1), flags);
  for (const std::string& model : {ScaledModel(1, 1, 2), ScaledModel(1, 2, 2)}) {
    Compile(model, flags);
    EXPECT_EQ(Snapshot(At("out")), ColdBuild(flags));
  }
  EXPECT_EQ(MetricValue(R"(ingot_cache_lookups_total{kind="packing",outcome="hit"})"), 2);
  RunTool(CommandOf({"cc", "-c", "-Iout", "out/net_weights.c"}));
}

}  // namespace
}  // namespace ingot::test
