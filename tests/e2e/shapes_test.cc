// One model at several input shapes, in one library.

#include <gmock/gmock.h>

#include "devices/load/load.h"
#include "tests/e2e/models.h"
#include "tests/workspace/workspace.h"

namespace ingot::test {
namespace {

using Shapes = Workspace;

std::string ModelOfAnySize() {
  return OnnxWriter(R"(net (float[1, 16, H, W] x) => (float[1, 32, H, W] y) {
                         c = Conv <pads = [1, 1, 1, 1]> (x, w)
                         y = Relu(c)
                       })")
      .Weights("w", RandomFloats({32, 16, 3, 3}, 1))
      .Serialize();
}

// Runs both shapes in one arena, on the start of standard input, and writes their outputs.
constexpr char kBothShapes[] = R"(
#include <stdio.h>
#include <string.h>
#include "net.h"
static _Alignas(NET_ARENA_ALIGN) char arena[NET_ARENA_BYTES];
static char input[NET_LARGE_INPUT_0_BYTES];
#define RUN(shape, SHAPE)                                                     \
  if (net_##shape##_init(arena)) return 1;                                    \
  memcpy(net_##shape##_input(arena, 0), input, NET_##SHAPE##_INPUT_0_BYTES);  \
  if (net_##shape##_run(arena)) return 1;                                     \
  fwrite(net_##shape##_output(arena, 0), 1, NET_##SHAPE##_OUTPUT_0_BYTES, stdout); \
  net_##shape##_deinit(arena);
int main(void) {
  if (fread(input, 1, sizeof input, stdin) != sizeof input) return 1;
  RUN(small, SMALL)
  RUN(large, LARGE)
}
)";

TEST_F(Shapes, EachHasItsOwnEntryPointAndTheWeightsAreStoredOnce) {
  const Bytes input = RandomFloats({16 * 12 * 10}, 2).bytes();
  std::string expected;
  int64_t weight_bytes = 0;
  for (const char* shape : {"x=1,16,6,5", "x=1,16,12,10"}) {
    weight_bytes =
        Compile(ModelOfAnySize(), {"-t", "c", "--input-shape", shape}).json["weight_bytes"];
    const auto runner = LoadRunner(At("out"), "net");
    const TensorType& type = runner->model().inputs[0].type;
    expected += runner->Infer({Tensor(type, input.Slice(0, type.bytes()))})[0].bytes().view();
  }

  Put("ingot.toml", R"([[model]]
file = "model"
name = "net"
target = "c"
emit = "lib"
threads = 2
shape.small.x = [1, 16, 6, 5]
shape.large.x = [1, 16, 12, 10]
)");
  const Reply reply = Ingot({"build"});
  ASSERT_EQ(reply.status, 0) << reply.log;
  EXPECT_EQ(reply.json["results"][0]["weight_bytes"], weight_bytes);
  EXPECT_EQ(reply.json["results"][0]["shapes"][1]["label"], "large");

  Put("main.c", kBothShapes);
  const Arguments link = {"cc",         "-std=c11", "-Wall", "-Wextra", "-Werror",
                          "-Imodels/c", "-o",       "both",  "main.c"};
  for (const Arguments& model :
       {Arguments{"models/c/libnet.a"},
        Arguments{"models/c/net.c", "models/c/net_kernels.c", "models/c/net_weights.c"}}) {
    RunTool(CommandOf(link + model + Arguments{"-lm", "-pthread"}));
    EXPECT_TRUE(RunProcess(CommandOf({At("both")}), {}, input.view()).output == expected)
        << model[0];
  }
}

TEST_F(Shapes, ARefusalNamesItsShape) {
  Put("model", ModelOfAnySize());
  const Arguments command = {"compile", "model", "--shape", "fine=x=1,16,4,4", "--shape"};
  EXPECT_THAT(Ingot(command + Arguments{"odd=x=1,16,4"}).log,
              testing::HasSubstr("at the shape 'odd'"));
  EXPECT_EQ(Ingot(command + Arguments{"FINE=x=1,16,8,8"}).code(), "invalid-option");
  EXPECT_EQ(Ingot(command + Arguments{"a-b=x=1,16,8,8"}).code(), "invalid-option");
}

}  // namespace
}  // namespace ingot::test
