#include "tests/compiler/c_api.h"

#include "passes/ir/checks.h"

namespace ingot::test {
namespace {

TEST_F(CApi, TwoModelsLinkTogetherAndPassTheirSelfTests) {
  Random random(1);
  Builder b;
  const Value x =
      RandomLayer(random, b.Input({DType::kI8, {1, 5, 5, 3}}), {.outputs = 6, .size = 3});
  Add(ModelOf(b, {x}), {.name = "one", .api = {.self_test = true}});
  Add(SmallPerceptron(1),
      {.name = "two", .api = {.weights = WeightsForm::kIncbin, .self_test = true}});
  ExpectSucceeds(R"(
    #include "one.h"
    #include "two.h"
    alignas(ONE_ARENA_ALIGN) char a[ONE_ARENA_BYTES];
    alignas(TWO_ARENA_ALIGN) char b[TWO_ARENA_BYTES];
    int main() {
      CHECK(one_init(a + 1) == ONE_ERROR_ARENA);
      CHECK(one_init(a) == ONE_OK && two_init(b) == TWO_OK);
      CHECK(one_self_test(a) == ONE_OK && two_self_test(b) == TWO_OK);
      CHECK(one_input(a, 1) == nullptr && one_input_input0(a) == one_input(a, 0));
    })");
}

TEST_F(CApi, AnIndexOutOfRangeIsAnErrorAndTheNextRunIsRight) {
  Builder b;
  const Value index = b.Input({DType::kI64, {1}});
  Add(ModelOf(b, {CheckedGather(b.Ints(DType::kI32, {5, 6, 7}), index, 0)}), {.name = "net"});
  ExpectSucceeds(R"(
    #include "net.h"
    alignas(NET_ARENA_ALIGN) char a[NET_ARENA_BYTES];
    int32_t at(int64_t index) { return *net_input_input0(a) = index, net_run(a); }
    int main() {
      CHECK(net_init(a) == NET_OK && at(3) == NET_ERROR_INDEX && at(-1) == NET_ERROR_INDEX);
      CHECK(at(1LL << 32) == NET_ERROR_INDEX && at(2) == NET_OK && *net_output_output0(a) == 7);
    })");
}

TEST_F(CApi, ThreadsExternalBuffersAndAFastArenaGiveTheSameBits) {
  const Model model = SmallPerceptron(2);
  Add(model, {.name = "plain"});
  Add(model, {.name = "many", .api = {.threads = 3}});
  Add(model, {.name = "outside", .api = {.io = IoPlace::kExternal}});
  Add(model, {.name = "fast", .api = {.fast_arena = 20000}});
  ExpectSucceeds(R"(
    #include "fast.h"
    #include "many.h"
    #include "outside.h"
    #include "plain.h"
    alignas(16) char a[PLAIN_ARENA_BYTES];
    alignas(16) char b[MANY_ARENA_BYTES];
    alignas(16) char c[OUTSIDE_RUN_IO_ARENA_BYTES];
    alignas(16) char d[FAST_ARENA_BYTES];
    alignas(16) char quick[FAST_FAST_ARENA_BYTES];
    float in[PLAIN_INPUT_0_ELEMENTS], want[PLAIN_OUTPUT_0_ELEMENTS], got[PLAIN_OUTPUT_0_ELEMENTS];
    #define RUN(net, arena, to) (memcpy(net##_input(arena, 0), in, sizeof in), net##_run(arena), \
                                 memcpy(to, net##_output(arena, 0), sizeof to), !memcmp(to, want, sizeof to))
    void backwards(void* calls, int32_t count, void (*task)(void*, int32_t), void* data) {
      while (count-- > 0) task(data, count), ++*(int*)calls;
    }
    int main() {
      for (int i = 0; i < PLAIN_INPUT_0_ELEMENTS; ++i) in[i] = i % 17 / 17.0f;
      CHECK(plain_init(a) == 0 && RUN(plain, a, want));
      for (int i = 0; i < 20; ++i) CHECK(many_init(b) == 0 && RUN(many, b, got));
      int calls = 0;
      const many_config own = {nullptr, backwards, &calls};
      CHECK(many_init_with(b, &own) == 0 && RUN(many, b, got) && calls > 0);
      many_deinit(b);

      const void* inputs[] = {in};
      void* outputs[] = {memset(got, 0, sizeof got)};
      CHECK(outside_init(c) == 0 && outside_run_io(c, inputs, outputs) == 0 && !memcmp(got, want, sizeof got));

      const fast_config memory = {quick, nullptr, nullptr};
      CHECK(sizeof quick <= 20000 && sizeof d < sizeof a && fast_init(d) == FAST_ERROR_ARENA);
      CHECK(fast_init_with(d, &memory) == 0 && RUN(fast, d, got));
    })");
}

TEST_F(CApi, ACustomOperatorIsCalledAndItsFailureIsPassedOn) {
  Builder b;
  const Value x = b.Input({DType::kI32, {2}});
  Add(ModelOf(b, {b.Add(op::Call{"divide", {{DType::kI32, {}}}}, {x + 1.0}) * 10.0}),
      {.name = "net"});
  ExpectSucceeds(R"(
    #include "net.h"
    extern "C" int32_t divide(const void* const* inputs, void* const* outputs) {
      const int32_t* x = (const int32_t*)inputs[0];
      return x[1] == 0 ? 77 : (*(int32_t*)outputs[0] = x[0] / x[1], 0);
    }
    alignas(NET_ARENA_ALIGN) char arena[NET_ARENA_BYTES];
    int32_t run(int32_t a, int32_t b) {
      return net_input_input0(arena)[0] = a, net_input_input0(arena)[1] = b, net_run(arena);
    }
    int main() { CHECK(net_init(arena) == 0 && run(11, 2) == 0 && *net_output_output0(arena) == 40 && run(1, -1) == 77); })");
}

TEST_F(CApi, NamesFromTheModelStayText) {
  Builder b;
  b.SetOrigin("*/\n#error node\n/* ?\?/");
  const Value first = b.Input({DType::kF32, {2}});
  const Value sum = first + b.Input({DType::kF32, {2}});
  Model model = ModelOf(b, {sum, Exp(sum)});
  model.inputs = {{"a\"*/ #error\n\\"}, {"A error"}};
  model.outputs = {{""}, {"\xff\xfe$0"}};
  Add(model, {.name = "net"});
  EXPECT_EQ(CompiledModel::Load(folder_.path(), "net").inputs[0].name, model.inputs[0].name);
  ExpectSucceeds(R"(
    #include "net.h"
    alignas(NET_ARENA_ALIGN) char arena[NET_ARENA_BYTES];
    int main() { CHECK(net_input_a_error(arena) != net_input_a_error_1(arena)); })");
}

std::vector<Digest> KeysOf(const Model& model, const std::string& name) {
  MemoryHost host;
  Compile(model, {.name = name}, host);
  return host.keys;
}

TEST(KernelKeys, HoldNoNamesAndNoWeights) {
  EXPECT_EQ(KeysOf(SmallPerceptron(1), "a"), KeysOf(SmallPerceptron(2), "b"));
  const std::vector<Digest> narrow = KeysOf(SmallPerceptron(1), "a"),
                            wide = KeysOf(SmallPerceptron(1, 80), "a");
  EXPECT_NE(narrow.front(), wide.front());
  EXPECT_EQ(narrow.back(), wide.back());
}

}  // namespace
}  // namespace ingot::test
