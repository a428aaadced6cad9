#include "tests/compiler/c_api.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

// Its ports' scales, like its weights, depend on the seed.
Model TrainedNetwork(uint32_t seed, int64_t width = 24) {
  Random random(seed);
  Builder b;
  Value x = b.Input({DType::kI8, {1, 12, 10, 3}});
  x = RandomLayer(random, x, {.outputs = width, .size = 3});
  x = RandomLayer(random, x, {.outputs = 16, .size = 3});
  x = RandomLayer(random, Reshape(x, {1, 1, 1, -1}), {.outputs = 20, .size = 1});
  Model model = ModelOf(b, {x});
  model.outputs[0].quantization = {{0.25 * seed, seed}};
  return model;
}

// A recurrent layer, with its state.
Model Accumulator(uint32_t seed) {
  Random random(seed);
  Builder b;
  const Value x = b.Input({DType::kF32, {6, 32}}), state = b.Input({DType::kF32, {6, 32}});
  const auto dense = [&](Value v, int64_t outputs) {
    return Tanh(MatMul(v, b.Const(random.Values({DType::kF32, {v.dim(1), outputs}}, -0.2, 0.2))));
  };
  const Value next = dense(dense(x + state, 200), 32);
  return ModelOf(b, {dense(next, 5), next}, {Constant(random.Values(state.type(), -1, 1))});
}

// Every kind of run is held to a plain build of the same model, which other tests check.
constexpr std::string_view kHelpers = R"(
    #include <cstdint>
    #include <string>
    #include <fstream>
    #include <sstream>
    template <typename T> void Fill(T* to, int count, int seed) {
      for (int i = 0; i < count; ++i) to[i] = sizeof(T) == 1 ? T(i * 37 + seed) : T((i * 37 + seed) % 19 / 19.0f);
    }
    std::string Contents(const char* path) {
      return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
    }
    #define SAME(a, at, b, bt, bytes) (memcmp(a##_output(at, 0), b##_output(bt, 0), bytes) == 0)
)";

class FirmwareApi : public CApi {
 protected:
  // Compiles `model` as the first was, and keeps only its weights.
  void AddWeights(const char* file, const Model& model, const CompilerOptions& options) {
    MemoryHost host;
    Compile(model, options, host);
    WriteFile(folder_ / file, host.files.at("net_weights.bin"));
  }
  void ExpectRuns(std::string_view main) { ExpectSucceeds(std::string(kHelpers).append(main)); }
};

TEST_F(FirmwareApi, OldCodeRunsANewTrainingsBlobAndRefusesAnyOther) {
  const CompilerOptions options{.name = "net",
                                .api = {.weights = WeightsForm::kBlob, .self_test = true}};
  Add(TrainedNetwork(1), options);
  Add(TrainedNetwork(2), {.name = "plain"});
  AddWeights("new.bin", TrainedNetwork(2), options);
  AddWeights("foreign.bin", TrainedNetwork(2, /*width=*/28), options);
  EXPECT_THAT(ReadFile(folder_ / "net.h"), testing::Not(HasSubstr("_SCALE")));
  ExpectRuns(R"(
    #include "net.h"
    #include "plain.h"
    alignas(16) char a[NET_ARENA_BYTES], b[PLAIN_ARENA_BYTES], flash[2 * NET_WEIGHTS_BYTES];
    int32_t Adopt(const char* path, int damaged = -1, int missing = 0) {
      const std::string blob = Contents(path);
      memcpy(flash, blob.data(), blob.size());
      if (damaged >= 0) flash[damaged] ^= 4;
      const net_config config = {0, 0, 0, flash, uint32_t(blob.size() - missing)};
      return net_init_with(a, &config);
    }
    int main() {
      net_quantization q;
      CHECK(net_init(a) == NET_OK && net_output_quantization(a, 0, &q) == NET_OK && q.scale == 0.25f);
      CHECK(Adopt("new.bin") == NET_OK && net_self_test(a) == NET_OK && plain_init(b) == 0);
      CHECK(net_output_quantization(a, 0, &q) == NET_OK && q.scale == 0.5f && q.zero_point == 2);
      Fill(net_input_input0(a), NET_INPUT_0_ELEMENTS, 1), Fill(plain_input_input0(b), NET_INPUT_0_ELEMENTS, 1);
      CHECK(net_run(a) == NET_OK && plain_run(b) == 0 && SAME(net, a, plain, b, NET_OUTPUT_0_BYTES));
      CHECK(Adopt("foreign.bin") == NET_ERROR_WEIGHTS && net_run(a) == NET_ERROR_WEIGHTS);
      CHECK(Adopt("new.bin", 100) == NET_ERROR_WEIGHTS && net_run(a) == NET_ERROR_WEIGHTS);
      CHECK(Adopt("new.bin", -1, 1) == NET_ERROR_WEIGHTS);
    })");
}

TEST_F(FirmwareApi, AnUpdateThatTheOldCodeCannotRunIsRefusedWithTheLayer) {
  CompilerOptions options{.target = "cortex-m4", .api = {.weights = WeightsForm::kBlob}};
  MemoryHost host;
  const Report old = Compile(TrainedNetwork(1), options, host).report;
  ShippedCode& shipped =
      options.outputs.update_of.emplace(ShippedCode{old.target, old.weights_layout});
  for (const LayerReport& layer : old.programs[0].layers)
    shipped.layers.push_back({layer.kernel, layer.operands, layer.assumes});
  EXPECT_EQ(Compile(TrainedNetwork(1), options, host).report.weights_layout, old.weights_layout);
  EXPECT_THAT([&] { Compile(TrainedNetwork(1, /*width=*/28), options, host); },
              ThrowsMessage<Error>(HasSubstr("layer 0 has other shapes")));
  options.target = "cortex-m0plus";
  EXPECT_THAT([&] { Compile(TrainedNetwork(1), options, host); },
              ThrowsMessage<Error>(HasSubstr("is for cortex-m4")));
}

TEST_F(FirmwareApi, WeightsComeThroughACallbackATileAtATime) {
  Add(Accumulator(1), {.name = "net", .api = {.weights = WeightsForm::kCallback}});
  Add(Accumulator(1), {.name = "plain"});
  ExpectRuns(R"(
    #include "net.h"
    #include "plain.h"
    alignas(16) char a[NET_ARENA_BYTES], b[PLAIN_ARENA_BYTES];
    uint32_t largest;
    int32_t Read(void* context, uint32_t offset, void* to, uint32_t bytes) {
      if (bytes > largest) largest = bytes;
      return ((std::string*)context)->copy((char*)to, bytes, offset) != bytes;
    }
    int main() {
      std::string flash = Contents("net_weights.bin");
      const net_config config = {0, 0, &flash, Read};
      CHECK(net_init_with(a, &config) == NET_OK && plain_init(b) == 0);
      for (int run = 0; run < 3; ++run) {
        Fill(net_input_input0(a), 192, run), Fill(plain_input_input0(b), 192, run);
        CHECK(net_run(a) == NET_OK && plain_run(b) == 0 && SAME(net, a, plain, b, NET_OUTPUT_0_BYTES));
      }
      CHECK(largest <= 16384 && NET_WEIGHTS_BYTES > 50000);
      flash[7] ^= 1;
      CHECK(net_init_with(a, &config) == NET_ERROR_WEIGHTS && net_run(a) == NET_ERROR_WEIGHTS);
      flash[7] ^= 1;
      CHECK(net_init_with(a, &config) == NET_OK);
      CHECK(net_init(a) == NET_OK && net_run(a) == NET_OK);
    })");
}

TEST_F(FirmwareApi, StatefulModelsShareOneScratchArea) {
  Add(Accumulator(1), {.name = "one", .api = {.shared_scratch = true}});
  Add(Accumulator(2), {.name = "two", .api = {.shared_scratch = true}});
  Add(Accumulator(1), {.name = "plain"});
  ExpectRuns(R"(
    #include "one.h"
    #include "two.h"
    #include "plain.h"
    alignas(16) char a[ONE_OWN_ARENA_BYTES], b[TWO_OWN_ARENA_BYTES], c[PLAIN_ARENA_BYTES], whole[ONE_ARENA_BYTES];
    alignas(16) char shared[ONE_SCRATCH_BYTES > TWO_SCRATCH_BYTES ? ONE_SCRATCH_BYTES : TWO_SCRATCH_BYTES];
    int main() {
      const one_config first = {0, 0, 0, shared};
      const two_config second = {0, 0, 0, shared};
      CHECK(one_init_with(a, &first) == 0 && two_init_with(b, &second) == 0);
      CHECK(plain_init(c) == 0 && one_init(whole) == 0 && sizeof a < 1000);
      for (int run = 0; run < 3; ++run) {
        Fill(one_input_input0(a), 192, run), Fill(plain_input_input0(c), 192, run), Fill(one_input_input0(whole), 192, run);
        CHECK(one_run(a) == 0 && plain_run(c) == 0 && one_run(whole) == 0);
        CHECK(SAME(one, a, plain, c, ONE_OUTPUT_0_BYTES) && SAME(one, whole, plain, c, ONE_OUTPUT_0_BYTES));
        Fill(two_input_input0(b), 192, 7);
        CHECK(two_run(b) == 0);
        memset(shared, 0xA5, sizeof shared);
      }
    })");
}

TEST_F(FirmwareApi, ARunInStepsEqualsAWholeOne) {
  Add(TrainedNetwork(1), {.name = "net", .api = {.steps = 50}});
  Add(TrainedNetwork(1), {.name = "rows",
                          .goal = Goal::kRam,
                          .api = {.io = IoPlace::kExternal,
                                  .weights = WeightsForm::kCallback,
                                  .shared_scratch = true,
                                  .steps = 5}});
  Add(TrainedNetwork(1), {.name = "plain"});
  ExpectRuns(R"(
    #include "net.h"
    #include "rows.h"
    #include "plain.h"
    alignas(16) char a[NET_ARENA_BYTES], b[ROWS_ARENA_BYTES], c[PLAIN_ARENA_BYTES];
    int main() {
      CHECK(net_init(a) == 0 && rows_init(b) == 0 && plain_init(c) == 0);
      for (int run = 0; run < 2; ++run) {
        Fill(net_input_input0(a), 360, run), Fill(rows_input_input0(b), 360, run), Fill(plain_input_input0(c), 360, run);
        int steps = 0;
        for (int done = 0; !done; ++steps) CHECK(net_step(a, &done) == NET_OK);
        for (int done = 0; !done;) CHECK(rows_step(b, &done) == ROWS_OK);
        CHECK(steps >= 50 && plain_run(c) == 0);
        CHECK(SAME(net, a, plain, c, NET_OUTPUT_0_BYTES) && SAME(rows, b, plain, c, NET_OUTPUT_0_BYTES));
      }
    })");
}

TEST_F(FirmwareApi, TheOptionsKeepResultsOnAnEmulatedCore) {
  for (const WeightsForm weights : {WeightsForm::kBlob, WeightsForm::kCallback}) {
    ExpectMatchInterpreter(
        {TrainedNetwork(3), Accumulator(3)},
        {.compiler = {.target = "cortex-m4",
                      .api = {.weights = weights, .shared_scratch = true, .steps = 20}},
         .runs = 2});
  }
}

}  // namespace
}  // namespace ingot::test
