// make_sr_data DIR: writes a small x2 super-resolution network, DIR/model.onnx, and pictures for it
// in DIR/calibration, DIR/lr (24x24) and DIR/hr (48x48). It has EDSR's structure, a residual block
// and a pixel shuffle, but its weights are designed: sharpening, then bilinear interpolation.
#include <fmt/format.h>

#include <cmath>
#include <random>

#include "support/files.h"
#include "support/samples/picture.h"
#include "tests/onnx_writer/onnx_writer.h"

namespace ingot {
namespace {

constexpr char kNetwork[] = R"(
    upscale (float[1, 3, 24, 24] lr) => (float[1, 3, 48, 48] hr) {
      padded = Pad <mode = "edge"> (lr, border)
      edges = Conv(padded, find_edges)
      rectified = Relu(edges)
      detail = Conv(rectified, join_edges)
      sharp = Add(lr, detail)
      sharp_padded = Pad <mode = "edge"> (sharp, border)
      phases = Conv(sharp_padded, interpolate)
      hr = DepthToSpace <blocksize = 2, mode = "CRD"> (phases)
    })";

template <typename Weight>
Tensor Filters(int outputs, int inputs, int size, Weight weight) {
  std::vector<double> values;
  for (int i = 0; i < outputs * inputs * size * size; ++i) {
    const int filter = i / (size * size);
    values.push_back(weight(filter / inputs, filter % inputs, i / size % size, i % size));
  }
  return Tensor::FromDoubles({DType::kF32, {outputs, inputs, size, size}}, values);
}

std::string Network() {
  const auto sign = [](int channel) { return channel % 2 == 0 ? 1.0 : -1.0; };
  const auto laplacian = [&](int out, int in, int y, int x) {
    const int distance = std::abs(y - 1) + std::abs(x - 1);
    return out / 2 != in || distance == 2 ? 0 : sign(out) * (distance == 0 ? 4 : -1);
  };
  const auto join = [&](int out, int in, int, int) { return in / 2 == out ? 0.2 * sign(in) : 0; };
  const auto share = [](int phase, int tap) {
    return tap == 1 ? 0.75 : tap == 2 * phase ? 0.25 : 0;
  };
  const auto bilinear = [&](int out, int in, int y, int x) {
    return out / 4 == in ? share(out / 2 % 2, y) * share(out % 2, x) : 0;
  };
  return OnnxWriter(kNetwork)
      .Ints("border", {0, 0, 1, 1, 0, 0, 1, 1})
      .Weights("find_edges", Filters(6, 3, 3, laplacian))
      .Weights("join_edges", Filters(3, 6, 1, join))
      .Weights("interpolate", Filters(12, 3, 3, bilinear))
      .Serialize();
}

// Soft coloured waves.
Picture Waves(uint32_t seed) {
  std::mt19937 random(seed);
  const auto uniform = [&] { return static_cast<double>(random() % 2001) / 1000 - 1; };
  Picture picture(48, 48, 3);
  for (int c = 0; c < 3; ++c) {
    const double across = uniform() / 3, down = uniform() / 3, bend = uniform() / 200;
    for (int y = 0; y < 48; ++y) {
      for (int x = 0; x < 48; ++x) {
        const double wave = std::sin(across * x + down * y + bend * x * y);
        picture.at(y, x, c) = static_cast<float>(0.5 + 0.5 * std::tanh(2 * wave));
      }
    }
  }
  return picture;
}

}  // namespace
}  // namespace ingot

int main(int argc, char** argv) {
  using namespace ingot;
  if (argc != 2) {
    fmt::print(stderr, "usage: make_sr_data DIR\n");
    return 2;
  }
  const Path folder = argv[1];
  WriteFile(folder / "model.onnx", Network());
  for (uint32_t seed = 0; seed < 8; ++seed) {
    const Picture large = Waves(seed);
    const std::string name = fmt::format("waves_{}.png", seed);
    WriteFile(folder / (seed < 4 ? "calibration" : "lr") / name,
              EncodePng(Resized(large, 24, 24, /*crop=*/false)));
    if (seed >= 4) WriteFile(folder / "hr" / name, EncodePng(large));
  }
  return 0;
}
