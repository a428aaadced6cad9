// Random layers under random schedules. INGOT_SWEEP=N runs N seeds of each, in place of one.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "codegen/loops/c_writer.h"
#include "codegen/loops/emitter.h"
#include "passes/ir/windows.h"
#include "tests/vector/layers.h"

namespace ingot::test {
namespace {

ConvCase RandomConv(Random& r) {
  const int64_t groups = r.Pick<int64_t>({1, 1, 1, 2, 3}),
                depthwise = r.Int(0, 3) == 0 ? r.Int(1, 40) : 0;
  ConvCase layer{.size = {r.Pick<int64_t>({1, 1, 2, 3, 5}), r.Pick<int64_t>({1, 1, 2, 3, 5})},
                 .stride = {r.Pick<int64_t>({1, 1, 2, 3}), r.Pick<int64_t>({1, 1, 2, 3})},
                 .dilation = {r.Pick<int64_t>({1, 1, 2}), r.Pick<int64_t>({1, 1, 3})},
                 .same = r.Int(0, 2) > 0,
                 .groups = depthwise > 0 ? depthwise : groups};
  const auto channels = [&] { return r.Pick<int64_t>({1, 3, 4, 8, 16, r.Int(1, 70)}) * groups; };
  layer.input = {r.Int(1, 2), r.Int(1, 12), r.Pick({r.Int(1, 8), r.Int(1, 33)}),
                 depthwise > 0 ? depthwise : channels()};
  layer.outputs = depthwise > 0 ? depthwise : channels();
  for (int i = 0; i < 2 && !layer.same; ++i)
    layer.input[i + 1] += (layer.size[i] - 1) * layer.dilation[i];
  return layer;
}

ConvCase WinogradSized(Random& r) {
  return {.input = {r.Int(1, 2), r.Int(5, 16), r.Int(5, 16), 2 * r.Int(16, 24)},
          .outputs = r.Int(12, 40),
          .size = {3, 3},
          .same = r.Int(0, 1) == 0};
}

std::vector<int> RandomOrder(Random& r, int rank) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  for (int i = rank - 1; i > 0; --i) std::swap(order[i], order[r.Int(0, i)]);
  return order;
}

// An input that has `shape` after a transpose or a slice, or as it is.
Value ViewedInput(Random& r, const Layers::Input& input, Shape shape) {
  const int rank = static_cast<int>(shape.size());
  if (r.Int(0, 1) == 0) return input(shape);
  if (r.Int(0, 1) == 0) {
    const int64_t axis = r.Int(0, rank - 1), size = shape[axis], step = r.Pick<int64_t>({1, 2, -1});
    shape[axis] = 2 * size + 1;
    return Slice(input(shape), axis, step < 0 ? size : 1, size, step);
  }
  const std::vector<int> order = RandomOrder(r, rank);
  Shape stored(rank);
  for (int i = 0; i < rank; ++i) stored[order[i]] = shape[i];
  return Transpose(input(stored), order);
}

Value RandomEpilogue(Layers& layers, const Layers::Input& input, Value y) {
  Random& r = layers.random();
  for (int64_t left = r.Int(0, 3); left > 0; --left) {
    Shape shape = y.shape();
    for (int64_t& size : shape) size = r.Int(0, 1) == 0 ? 1 : size;
    const int64_t kind = r.Int(0, 4);
    if (kind == 0) y = y * layers.Weights(y.builder(), shape);
    if (kind == 1) y = y + ViewedInput(r, input, shape);
    if (kind == 2) y = y - input(y.shape());
    if (kind == 3) y = r.Int(0, 1) == 0 ? Relu(y) : y * Sigmoid(y);
    if (kind == 4) y = Transpose(y, RandomOrder(r, y.rank()));
  }
  return y;
}

Value RandomAnchor(Layers& layers, Builder& b, const Layers::Input& input) {
  Random& r = layers.random();
  ConvCase layer = RandomConv(r);
  const int64_t kind = r.Int(0, 11);
  if (kind == 0) layer = WinogradSized(r);
  if (kind <= 3) return layers.Conv(ViewedInput(r, input, layer.input), layer);
  if (kind <= 5) {
    const int64_t k = r.Int(1, 40);
    const Shape right = {r.Pick<int64_t>({1, 2}), k, r.Int(1, 70)};
    const Value a = ViewedInput(r, input, {r.Pick<int64_t>({1, 2}), r.Int(1, 20), k});
    return MatMul(a, kind == 4 ? layers.Weights(b, right, 0.2) : ViewedInput(r, input, right)) *
           0.1;
  }
  const Value x = ViewedInput(r, input, layer.input);
  const Combine combine = r.Pick({Combine::kSum, Combine::kMax, Combine::kMin});
  if (kind == 6) return Pool(x, layer.window(), combine);
  const auto axes = r.Pick<std::vector<int64_t>>({{3}, {1, 2}, {1, 3}, {2}, {1, 2, 3}});
  if (kind == 7) return Reduce(x, combine, axes);
  if (kind == 8) return Normalize(x, axes, b.Scalar(DType::kF32, 0.01), r.Int(0, 3) > 0);
  if (kind == 9) return Softmax(x, axes[0]);
  const Value picked = Gather(x, b.Ints(DType::kI32, {r.Int(-1, 9), 1, r.Int(0, 3)}), axes[0]);
  return kind == 10 ? picked * 0.5 : Concat({x * x, picked, x}, axes[0]);
}

// Any choices that the emitter does not refuse.
void ChooseAtRandom(Random& r, const std::vector<Knob>& knobs, Settings& schedule) {
  for (const Knob& knob : knobs) {
    const int64_t choice = knob.choices[r.Int(0, static_cast<int64_t>(knob.choices.size()) - 1)];
    // A smaller tile always fits the registers.
    schedule[knob.name] =
        knob.name.starts_with("tile_") ? std::min(choice, knob.preferred) : choice;
  }
}

void Sweep(Check check, int count) {
  const char* wanted = std::getenv("INGOT_SWEEP");
  const Target target = ParseTarget(check.compiler.target);
  const auto first =
      static_cast<uint32_t>(1000 * (target.name.size() + check.runner.compiler.size()));
  for (uint32_t seed = first; seed < first + (wanted ? std::stoul(wanted) : 1); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Layers layers(seed);
    Random& r = layers.random();
    for (int i = 0; i < count; ++i) {
      if (target.vectors && i % 2 == 0) {
        layers.AddQConv(
            "", i == 0 ? WinogradSized(r) : RandomConv(r),
            {r.Pick({DType::kI8, DType::kI8, DType::kU8}), r.Int(0, 1) == 0,
             r.Pick({1.0, 1.0, 200.0}), r.Int(0, 7) == 0, r.Int(0, 3) > 0, r.Pick({64, 127, 128})});
        continue;
      }
      layers.Add("", [&](Builder& b, const Layers::Input& input) {
        return RandomEpilogue(layers, input, RandomAnchor(layers, b, input));
      });
    }
    check.tolerance = 1e-4;
    check.choose_schedule = [&](const Emitter&, const std::vector<Knob>& knobs,
                                Settings& schedule) {
      if (r.Int(0, 1) == 0) ChooseAtRandom(r, knobs, schedule);
    };
    layers.Expect(check);
  }
}

TEST(RandomLayers, OnAvx512WithThreads) {
  Check check = CheckFor("x86-64-v4");
  check.compiler.api.threads = 3;
  Sweep(check, 16);
}

TEST(RandomLayers, OnVnniUnderClang) {
  Check check = CheckFor("x86-64-v4+vnni");
  check.runner.compiler = "clang";
  Sweep(check, 12);
}

TEST(RandomLayers, OnAvx2UnderSanitizers) {
  Check check = CheckFor("x86-64-v3");
  check.runner.optimization = "-O0";
  check.runner.sanitize = true;
  Sweep(check, 12);
}

class RandomLayersOn : public testing::TestWithParam<std::string> {};
TEST_P(RandomLayersOn, MatchTheInterpreter) { Sweep(CheckFor(GetParam()), 6); }
INSTANTIATE_TEST_SUITE_P(Each, RandomLayersOn,
                         testing::Values("x86-64-v3+vnni", "aarch64", "aarch64+i8mm", "armv7",
                                         "rv64gcv", "wasm32"),
                         [](const auto& info) { return CIdentifierPart(info.param); });

// The twins show AddressSanitizer each access that it cannot see in assembly.
TEST(RandomLayers, OnThePortableTwinsUnderSanitizers) {
  Check check = CheckFor("aarch64+dotprod");
  check.runner = {.device = "host", .optimization = "-O0", .sanitize = true};
  Sweep(check, 12);
}

TEST(RandomLayers, OnOneLaneInLittleRam) {
  Check check = CheckFor("c");
  check.compiler.goal = Goal::kRam;
  check.runner.sanitize = true;
  check.runner.optimization = "-O0";
  Sweep(check, 16);
}

}  // namespace
}  // namespace ingot::test
