#include "codegen/kernels/vector/crossed_weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "support/plain_data.h"

namespace ingot::simd {
namespace {

constexpr int64_t kCrossedStep = ElementsPerStep(Arithmetic::kCrossed);

// The factors of inputs follow the panels, and then each vector's starts and factors.
int64_t CrossedBytes(const Panels& panels, const Convolution& conv, const Simd& simd) {
  return panels.bytes(conv, simd) + 4 * panels.taps.size() +
         2 * panels.group_vectors * simd.bytes();
}

// The weights of neighbouring channels for one input, in loops that compilers turn into vectors.
constexpr int64_t kQuad = 4;
template <typename T>
using Quad = std::array<T, kQuad>;

template <typename T>
Quad<T> QuadAt(const T* first) {
  Quad<T> quad;
  std::copy_n(first, kQuad, quad.begin());
  return quad;
}

// Packed weights, and the factors that balance them. One of zero stands for weights that all are.
class Balanced {
 public:
  Balanced(const Panels& panels, const Convolution& conv, const Simd& simd)
      : panels_(panels),
        simd_(simd),
        data_(panels.Make(conv, simd, CrossedBytes(panels, conv, simd))),
        of_input_(panels.taps.size(), 1),
        of_channel_(panels.group_vectors * simd.lanes()) {
    MeasureChannels();
    MeasureInputs(conv.channels());
    MeasureChannels();
    const std::vector<double> by_input = Inverses(of_input_), by_channel = Inverses(of_channel_);
    EachColumn([&](int64_t n, const auto& each_input) {
      const Quad<double> scale = QuadAt(&by_channel[n]);
      each_input([&](float* w, int64_t k) {
        Quad<float> quad = QuadAt(w);
        for (int i = 0; i < kQuad; ++i)
          quad[i] = static_cast<float>(quad[i] * by_input[k] * scale[i]);
        std::ranges::copy(quad, w);
      });
    });
  }

  bool IsDense() {
    int64_t most_tiny = 0, zeros = 0;
    EachColumn([&](int64_t n, const auto& each_input) {
      Quad<int32_t> tiny = {}, zero = {};
      each_input([&](const float* w, int64_t k) {
        if (of_input_[k] == 0) return;
        for (int i = 0; i < kQuad; ++i) tiny[i] += std::abs(w[i]) < 1.0F / 64;
        for (int i = 0; i < kQuad; ++i) zero[i] += w[i] == 0;
      });
      for (int i = 0; i < kQuad; ++i) {
        if (of_channel_[n + i] == 0) continue;
        most_tiny = std::max<int64_t>(most_tiny, tiny[i]);
        zeros += zero[i];
      }
    });
    const int64_t inputs = std::ssize(of_input_) - std::ranges::count(of_input_, 0);
    return 4 * most_tiny <= inputs && zeros <= inputs * std::ssize(of_channel_) / 4096;
  }

  std::string Finish(const Convolution& conv) && {
    const int64_t lanes = simd_.lanes();
    std::vector<double> starts(of_channel_.size());
    EachColumn([&](int64_t n, const auto& each_input) {
      Quad<double> start = {};
      each_input([&](const float* w, int64_t k) {
        if (k % kCrossedStep != 0) return;
        for (int i = 0; i < kQuad; ++i) start[i] -= static_cast<double>(w[i]) * w[lanes + i];
      });
      std::ranges::copy(start, &starts[n]);
    });
    std::vector<float> rest(of_input_.begin(), of_input_.end());
    for (size_t n = 0; n < starts.size(); n += lanes) {
      for (const std::vector<double>* part : {&starts, &of_channel_})
        rest.insert(rest.end(), part->begin() + n, part->begin() + n + lanes);
    }
    std::memcpy(&data_[panels_.bytes(conv, simd_)], rest.data(), 4 * rest.size());
    return std::move(data_);
  }

 private:
  // Calls `visit` with the first of each four channels, and a function that visits their weights.
  template <typename Visitor>
  void EachColumn(const Visitor& visit) {
    const int64_t lanes = simd_.lanes(), depth = std::ssize(of_input_);
    for (int64_t n = 0; n < std::ssize(of_channel_); n += kQuad) {
      const Panels::Column column = panels_.ColumnOf(simd_, n / lanes);
      float* const first = reinterpret_cast<float*>(data_.data()) + column.start + n % lanes;
      visit(n, [&](const auto& visit_weights) {
        for (uint64_t k = 0; k < depth; ++k)
          visit_weights(first + k / kCrossedStep * column.stride + k % kCrossedStep * lanes, k);
      });
    }
  }

  static std::vector<double> Inverses(std::vector<double> factors) {
    for (double& factor : factors) factor = factor == 0 ? 0 : 1 / factor;
    return factors;
  }

  // The power of two near the root of a mean square, within what floats can safely scale by.
  static double Root(double square) {
    return square == 0 ? 0 : std::ldexp(1, std::clamp((std::ilogb(square) + 1) >> 1, -100, 100));
  }

  void MeasureChannels() {
    const std::vector<double> by_input = Inverses(of_input_);
    EachColumn([&](int64_t n, const auto& each_input) {
      Quad<double> squares = {};
      each_input([&](const float* w, int64_t k) {
        for (int i = 0; i < kQuad; ++i) squares[i] += (w[i] * by_input[k]) * (w[i] * by_input[k]);
      });
      for (int i = 0; i < kQuad; ++i) of_channel_[n + i] = Root(squares[i] / by_input.size());
    });
  }

  void MeasureInputs(int64_t channels) {
    const std::vector<double> by_channel = Inverses(of_channel_);
    std::vector<Quad<double>> squares(of_input_.size());
    EachColumn([&](int64_t n, const auto& each_input) {
      const Quad<double> scale = QuadAt(&by_channel[n]);
      each_input([&](const float* w, int64_t k) {
        for (int i = 0; i < kQuad; ++i) squares[k][i] += (w[i] * scale[i]) * (w[i] * scale[i]);
      });
    });
    for (size_t k = 0; k < of_input_.size(); ++k)
      of_input_[k] = Root(std::accumulate(squares[k].begin(), squares[k].end(), 0.0) / channels);
    // None is above 1, so that no input overflows. Signs alternate between crossed pairs, so that
    // what crossing adds does not pile up when inputs are alike.
    const double largest = std::max(std::ranges::max(of_input_), 1.0);
    for (size_t k = 0; k < of_input_.size(); ++k)
      of_input_[k] /= k % (2 * kCrossedStep) == 1 ? -largest : largest;
  }

  const Panels& panels_;
  const Simd& simd_;
  std::string data_;
  std::vector<double> of_input_, of_channel_;
};

}  // namespace

bool SuitsCrossing(const Panels& panels, const Convolution& conv, const Simd& simd) {
  // A sample of the inputs serves.
  constexpr size_t kSample = 128;
  Panels sample = panels;
  sample.taps.resize(std::min(kSample, panels.taps.size()));
  for (size_t k = 0; k < sample.taps.size(); ++k) {
    const size_t gap = panels.taps.size() / sample.taps.size();
    sample.taps[k] = panels.taps[k * panels.taps.size() / sample.taps.size() + k % gap];
  }
  const std::string question =
      EncodePlain(sample.taps) + Substitute("dense $0 $1 $2 $3 $4", simd.lanes(), conv.channels(),
                                            conv.weights.start, conv.weights.channel.Offset("n"),
                                            conv.channel_order.Offset("n"));
  const auto examine = [&] { return EncodePlain(Balanced(sample, conv, simd).IsDense()); };
  return LargestWeight(conv) < 1e20F &&
         DecodePlain<bool>(
             conv.graph->values[conv.weights.source].constant->Answer(question, examine));
}

std::string PackCrossed(const Panels& panels, const Convolution& conv, const Simd& simd,
                        Arguments& arguments) {
  const auto make = [panels, conv, simd] {
    return Bytes(Balanced(panels, conv, simd).Finish(conv));
  };
  return arguments.Add({CrossedBytes(panels, conv, simd), make, simd.bytes()});
}

}  // namespace ingot::simd
