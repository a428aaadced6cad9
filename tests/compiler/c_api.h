#pragma once

#include <gmock/gmock.h>

#include "support/process.h"
#include "tests/testing/quantized_layers.h"

// For tests that call the generated C as an application does.
namespace ingot::test {

inline Model SmallPerceptron(uint32_t seed, int64_t width = 64) {
  Random random(seed);
  Builder b;
  Value x = b.Input({DType::kF32, {48, 32}});
  for (const int64_t outputs : {width, int64_t{96}, int64_t{8}}) {
    x = Tanh(MatMul(x, b.Const(random.Values({DType::kF32, {x.dim(1), outputs}}, -0.2, 0.2))));
  }
  return ModelOf(b, {x});
}

// Builds `main` as C++ beside the models' C, under sanitizers, and gives its exit status.
class CApi : public testing::Test {
 protected:
  void Add(const Model& model, const CompilerOptions& options) {
    MemoryHost host;
    Compile(model, options, host);
    host.SaveTo(folder_.path());
  }

  void ExpectSucceeds(std::string_view main) {
    WriteFile(folder_ / "main.cc",
              "#include <cstdio>\n#include <cstring>\n"
              "#define CHECK(x) if (!(x)) return std::puts(#x), 1\n" +
                  std::string(main));
    constexpr char kBuildAndRun[] =
        "cd \"$0\" && flags='-Wall -Wextra -Werror -fsanitize=address,undefined "
        "-fno-sanitize-recover=all -I.' &&"
        "cc $flags -std=c99 -pedantic -c *.c && c++ $flags main.cc *.o -lm -pthread && ./a.out";
    const ProcessResult result =
        RunProcess({.argv = {"sh", "-c", kBuildAndRun, folder_.path().string()}});
    EXPECT_TRUE(result.ok()) << result.output << result.log;
  }

  TempDir folder_;
};

}  // namespace ingot::test
