#include "tests/e2e/models.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

namespace ingot::test {

Tensor RandomFloats(const Shape& shape, uint32_t seed) {
  std::mt19937 random(seed);
  return Tensor::Build<float>({DType::kF32, shape}, [&](float* values) {
    for (int64_t i = 0, count = Product(shape); i < count; ++i) {
      values[i] = static_cast<float>(random() >> 8) / (1 << 23) - 1;
    }
  });
}

OnnxWriter TwoLayerModel(int depth, int width, uint32_t seed) {
  OnnxWriter writer(fmt::format(R"(
      net (float[1, {}] x) => (float[1, 16] y) {{
        wide = MatMul(x, first)
        active = Relu(wide)
        y = MatMul(active, second)
      }})",
                                depth));
  writer.Weights("first", RandomFloats({depth, width}, 0));
  writer.Weights("second", RandomFloats({width, 16}, seed));
  return writer;
}

std::string GatedCompiler(const Path& hold, const Path& log, const std::string& real) {
  return fmt::format(R"(case " $* " in *" -c ingot.c "*)
  echo started >>'{}'
  while [ -e '{}' ]; do sleep 0.05; done
esac
exec '{}' "$@"
)",
                     log.string(), hold.string(), real);
}

int CountLines(const Path& path) {
  if (!std::filesystem::exists(path)) return 0;
  const std::string text = ReadFile(path);
  return static_cast<int>(std::count(text.begin(), text.end(), '\n'));
}

}  // namespace ingot::test
