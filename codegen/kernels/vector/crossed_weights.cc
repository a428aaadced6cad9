#include "codegen/kernels/vector/crossed_weights.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ingot::simd {
namespace {

constexpr int64_t kCrossedStep = ElementsPerStep(Arithmetic::kCrossed);

// Packed weights, and the factors that balance them. One of zero stands for weights that all are.
class Balanced {
 public:
  Balanced(const Panels& panels, const Convolution& conv, const Simd& simd)
      : panels_(panels),
        simd_(simd),
        data_(panels.Make(conv, simd)),
        of_input_(panels.taps.size(), 1),
        of_channel_(panels.group_vectors * simd.lanes()) {
    MeasureChannels();
    MeasureInputs(conv.channels());
    MeasureChannels();
    const std::vector<double> by_input = Inverses(of_input_), by_channel = Inverses(of_channel_);
    EachWeight([&](float& w, int64_t k, int64_t n) {
      w = static_cast<float>(w * by_input[k] * by_channel[n]);
    });
  }

  bool IsDense() {
    std::vector<int64_t> tiny(of_channel_.size());
    int64_t zeros = 0;
    EachWeight([&](float w, int64_t k, int64_t n) {
      if (of_input_[k] == 0 || of_channel_[n] == 0) return;
      tiny[n] += std::abs(w) < 1.0F / 64;
      zeros += w == 0;
    });
    const int64_t inputs = std::ssize(of_input_) - std::ranges::count(of_input_, 0);
    return 4 * std::ranges::max(tiny) <= inputs && zeros <= inputs * std::ssize(tiny) / 4096;
  }

  std::string Finish() && {
    const int64_t lanes = simd_.lanes();
    std::vector<double> starts(of_channel_.size());
    EachWeight([&](const float& w, int64_t k, int64_t n) {
      if (k % kCrossedStep == 0) starts[n] -= static_cast<double>(w) * (&w)[lanes];
    });
    std::vector<float> rest(of_input_.begin(), of_input_.end());
    for (size_t n = 0; n < starts.size(); n += lanes) {
      for (const std::vector<double>* part : {&starts, &of_channel_})
        rest.insert(rest.end(), part->begin() + n, part->begin() + n + lanes);
    }
    return std::move(data_.append(reinterpret_cast<const char*>(rest.data()), 4 * rest.size()));
  }

 private:
  template <typename Visitor>
  void EachWeight(const Visitor& visit) {
    const int64_t lanes = simd_.lanes(), depth = std::ssize(of_input_);
    for (int64_t vector = 0; vector < panels_.group_vectors; ++vector) {
      const auto [start, stride] = panels_.ColumnOf(simd_, vector);
      for (int64_t k = 0; k < depth; ++k) {
        float* const w = reinterpret_cast<float*>(data_.data()) + start +
                         k / kCrossedStep * stride + k % kCrossedStep * lanes;
        for (int64_t i = 0; i < lanes; ++i) visit(w[i], k, vector * lanes + i);
      }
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
    std::vector<double> squares(of_channel_.size());
    EachWeight([&](float w, int64_t k, int64_t n) {
      squares[n] += (w * by_input[k]) * (w * by_input[k]);
    });
    for (size_t n = 0; n < squares.size(); ++n) of_channel_[n] = Root(squares[n] / by_input.size());
  }

  void MeasureInputs(int64_t channels) {
    const std::vector<double> by_channel = Inverses(of_channel_);
    // By lane, so that the additions do not wait for each other.
    const int64_t lanes = simd_.lanes();
    std::vector<double> squares(of_input_.size() * lanes);
    EachWeight([&](float w, int64_t k, int64_t n) {
      squares[k * lanes + (n & (lanes - 1))] += (w * by_channel[n]) * (w * by_channel[n]);
    });
    for (size_t k = 0; k < of_input_.size(); ++k) {
      const auto first = squares.begin() + k * lanes;
      of_input_[k] = Root(std::accumulate(first, first + lanes, 0.0) / channels);
    }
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
  // Grouping asks several times, so a sample of the inputs serves.
  constexpr size_t kSample = 128;
  Panels sample = panels;
  sample.taps.resize(std::min(kSample, panels.taps.size()));
  for (size_t k = 0; k < sample.taps.size(); ++k) {
    const size_t gap = panels.taps.size() / sample.taps.size();
    sample.taps[k] = panels.taps[k * panels.taps.size() / sample.taps.size() + k % gap];
  }
  return LargestWeight(conv) < 1e20F && Balanced(sample, conv, simd).IsDense();
}

std::string PackCrossed(const Panels& panels, const Convolution& conv, const Simd& simd,
                        Arguments& arguments) {
  const int64_t bytes =
      panels.bytes(conv, simd) + 4 * panels.taps.size() + 2 * panels.group_vectors * simd.bytes();
  const auto make = [panels, conv, simd] { return Bytes(Balanced(panels, conv, simd).Finish()); };
  return arguments.Add({bytes, make, simd.bytes()});
}

}  // namespace ingot::simd
