#include "codegen/kernels/vector/winograd_plan.h"

#include <algorithm>
#include <array>

#include "codegen/kernels/vector/panels.h"

namespace ingot::simd {
namespace {

// As in codegen/runtime/vector_winograd.c.
constexpr double kPointA = 0.625, kPointB = 1.5;

// What each position of a transformed patch takes of a filter's three taps.
std::vector<std::array<float, 3>> FilterTransform(int64_t size) {
  const std::vector<double> points =
      size == 2 ? std::vector<double>{0, 1, -1}
                : std::vector<double>{0, kPointA, -kPointA, kPointB, -kPointB};
  std::vector<std::array<float, 3>> rows;
  for (const double p : points) {
    double scale = 1;
    for (const double q : points) scale *= p == q ? 1 : p - q;
    rows.push_back({static_cast<float>(1 / scale), static_cast<float>(p / scale),
                    static_cast<float>(p * p / scale)});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

// The same at the points 0, 1, -1, 2 and -2, with each row scaled to whole numbers.
std::vector<std::array<float, 3>> WholeFilterTransform(int64_t size) {
  if (size == 2) return {{-2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};
  return {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}};
}

// Filters are transformed this many at a time, in loops that compilers turn into vectors.
constexpr int64_t kFiltersAtOnce = 256;
using FilterTaps = std::array<float, kFiltersAtOnce>;

FilterTaps MixTaps(std::array<float, 3> g, const FilterTaps& a, const FilterTaps& b,
                   const FilterTaps& c) {
  FilterTaps mixed;
  for (int64_t i = 0; i < kFiltersAtOnce; ++i) mixed[i] = g[0] * a[i] + g[1] * b[i] + g[2] * c[i];
  return mixed;
}

// Floats hold every step of an integer transform exactly.
template <typename Packed, typename Stored>
void FillTransformed(const Convolution& conv, const Simd& simd, int64_t size, int64_t panel,
                     const Stored* weights, float zero, Packed* packed) {
  const Arithmetic arithmetic = PatchProblem(conv, simd, size).arithmetic;
  const auto transform = conv.quantized() ? WholeFilterTransform(size) : FilterTransform(size);
  const int64_t inputs = conv.group_inputs, step = ElementsPerStep(arithmetic),
                padded = RoundUp(conv.channels(), simd.lanes());
  int64_t taps[9];
  for (int k = 0; k < 9; ++k) taps[k] = conv.weights.y.Offset(k / 3) + conv.weights.x.Offset(k % 3);
  std::vector<const Stored*> filters;  // Of a panel, in their packed order; null for padding.
  std::array<FilterTaps, 9> w = {};
  for (int64_t n = 0; n < conv.channels(); n += panel) {
    const int64_t width = std::min(panel, padded - n), count = std::min(panel, conv.channels() - n);
    std::vector<int64_t> channels, places;
    for (int64_t i = 0; i < count; ++i)
      channels.push_back(conv.weights.channel.Offset(conv.channel_order.Offset(n + i)));
    for (int64_t i = 0; i < step * count; ++i)
      places.push_back(PlaceInStep(simd, arithmetic, 1, i % count, i / count));
    filters.assign(inputs * width, nullptr);
    for (int64_t k = 0; k < inputs; ++k) {
      const Stored* const input = weights + conv.weights.input.Offset(k);
      const int64_t start = (k - k % step) * width, *const place = &places[k % step * count];
      for (int64_t i = 0; i < count; ++i) filters[start + place[i]] = input + channels[i];
    }

    for (int64_t first = 0; first < std::ssize(filters); first += kFiltersAtOnce) {
      const int64_t some = std::min(kFiltersAtOnce, std::ssize(filters) - first);
      for (int64_t i = 0; i < some; ++i) {
        const Stored* const filter = filters[first + i];
        for (int tap = 0; tap < 9; ++tap) w[tap][i] = filter ? filter[taps[tap]] - zero : 0;
      }
      Packed* to = packed + n * (size + 2) * (size + 2) * inputs + first;
      for (const std::array<float, 3>& y : transform) {
        const FilterTaps row[3] = {MixTaps(y, w[0], w[3], w[6]), MixTaps(y, w[1], w[4], w[7]),
                                   MixTaps(y, w[2], w[5], w[8])};
        for (const std::array<float, 3>& x : transform) {
          std::copy_n(MixTaps(x, row[0], row[1], row[2]).begin(), some, to);
          to += filters.size();
        }
      }
    }
  }
}

}  // namespace

TileProblem PatchProblem(const Convolution& conv, const Simd& simd, int64_t size) {
  const Arithmetic arithmetic = conv.quantized() ? Arithmetic::kHalves : Arithmetic::kFloat;
  const int64_t steps = conv.group_inputs / ElementsPerStep(arithmetic);
  return {.arithmetic = arithmetic,
          .width = conv.images * CeilDiv(conv.height, size) * CeilDiv(conv.width, size),
          .vectors = CeilDiv(conv.channels(), simd.lanes()),
          .steps = steps,
          .row_bytes = steps * 4};
}

int64_t ChoosePatch(const Convolution& conv, const Simd& simd) {
  const int64_t filters = conv.channels() * conv.group_inputs;
  // Transformed weights are larger, and come from memory at a few bytes per cycle.
  const auto with_fetching = [&](double cycles, int64_t bytes) {
    const double fetching = bytes / 3.5;
    return std::max(cycles, fetching) + 0.3 * std::min(cycles, fetching);
  };
  constexpr Arithmetic kBest[] = {Arithmetic::kHalves, Arithmetic::kBytePairs, Arithmetic::kBytes,
                                  Arithmetic::kByteMatrices};
  const Arithmetic arithmetic = conv.quantized() ? kBest[simd.unit().bytes] : Arithmetic::kFloat;
  const int64_t vectors = CeilDiv(conv.channels(), simd.lanes());
  const TileProblem direct{.arithmetic = arithmetic,
                           .width = conv.width,
                           .height = conv.images * conv.height,
                           .vectors = vectors,
                           .steps = 9 * conv.group_inputs / ElementsPerStep(arithmetic)};
  // The direct kernel folds few channels into full vectors.
  const double in_use =
      std::max(0.25, conv.channels() / static_cast<double>(vectors * simd.lanes()));
  double best = 0.9 * with_fetching(ChooseTile(simd, direct).cycles * (in_use <= 0.5 ? in_use : 1),
                                    9 * filters * SizeOf(conv.input.type));
  // People choose 8 bits for their size, too.
  const int64_t most_bytes = conv.quantized() ? 5 << 19 : 32 << 20;
  int64_t chosen = 0;
  for (const int64_t size : {2, 4}) {
    const int64_t positions = (size + 2) * (size + 2);
    const int64_t bytes = positions * filters * (conv.quantized() ? 2 : 4);
    const TileProblem problem = PatchProblem(conv, simd, size);
    const int64_t transforms = problem.width * (vectors + CeilDiv(problem.steps, simd.lanes()));
    const double cycles = with_fetching(
        positions * (ChooseTile(simd, problem).cycles + transforms * (size + 2.0)), bytes);
    if (cycles < best && bytes <= most_bytes) {
      best = cycles;
      chosen = size;
    }
  }
  return chosen;
}

bool TransformsExactly(const Convolution& conv, int64_t size) {
  // The scale is 4 or 576. Its odd part has an inverse, so only the power of two costs bits.
  return WeightsFitBytes(conv) && LargestSum(conv) < int64_t{1} << (size == 2 ? 29 : 25);
}

std::string PackTransformed(const Convolution& conv, const Simd& simd, int64_t size, int64_t panel,
                            Arguments& arguments) {
  const int64_t count =
      (size + 2) * (size + 2) * conv.group_inputs * RoundUp(conv.channels(), simd.lanes());
  const auto load = [conv] { return conv.graph->values[conv.weights.source].constant->Load(); };
  const int64_t start = conv.weights.start;
  if (!conv.quantized()) {
    return arguments.Add<float>(count, simd.bytes(), [=](float* packed) {
      const Tensor tensor = load();
      FillTransformed(conv, simd, size, panel, tensor.as<float>().data() + start, 0, packed);
    });
  }
  return arguments.Add<int16_t>(count, simd.bytes(), [=](int16_t* packed) {
    const Tensor tensor = load();
    if (tensor.dtype() == DType::kI8)
      return FillTransformed(conv, simd, size, panel, tensor.as<int8_t>().data() + start, 0,
                             packed);
    FillTransformed(conv, simd, size, panel, tensor.as<uint8_t>().data() + start, 128, packed);
  });
}

}  // namespace ingot::simd
