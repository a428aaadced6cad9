#include "client/eval/metrics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

namespace ingot::eval {
namespace {

// One channel, or a function of two pictures' channels.
struct Plane {
  int64_t height, width;
  std::vector<double> values;
};

// Averages blocks of `factor` by `factor` pixels.
Plane Pooled(const Picture& picture, int64_t channel, int64_t factor) {
  Plane plane{picture.height / factor, picture.width / factor};
  plane.values.resize(plane.height * plane.width);
  for (int64_t y = 0; y < plane.height * factor; ++y) {
    for (int64_t x = 0; x < plane.width * factor; ++x) {
      plane.values[y / factor * plane.width + x / factor] +=
          picture.at(y, x, channel) / static_cast<double>(factor * factor);
    }
  }
  return plane;
}

// Filters each row with the Gaussian, without padding, and transposes.
Plane BlurredRows(const Plane& in) {
  std::array<double, kSsimWindow> taps{};
  double total = 0;
  for (int i = 0; i < kSsimWindow; ++i) {
    const int distance = i - kSsimWindow / 2;
    total += taps[i] = std::exp(-distance * distance / (2 * 1.5 * 1.5));
  }
  Plane out{in.width - kSsimWindow + 1, in.height};
  out.values.resize(out.height * out.width);
  for (int64_t y = 0; y < in.height; ++y) {
    for (int64_t x = 0; x < out.height; ++x) {
      double sum = 0;
      for (int i = 0; i < kSsimWindow; ++i) sum += taps[i] * in.values[y * in.width + x + i];
      out.values[x * out.width + y] = sum / total;
    }
  }
  return out;
}

std::vector<double> LocalMeans(const Plane& plane) {
  return BlurredRows(BlurredRows(plane)).values;
}

std::vector<double> LocalProducts(Plane a, const Plane& b) {
  for (size_t i = 0; i < a.values.size(); ++i) a.values[i] *= b.values[i];
  return LocalMeans(a);
}

double PlaneSsim(const Plane& a, const Plane& b) {
  constexpr double kC1 = 0.01 * 0.01, kC2 = 0.03 * 0.03;
  const std::vector<double> mean_a = LocalMeans(a), mean_b = LocalMeans(b);
  const std::vector<double> aa = LocalProducts(a, a), bb = LocalProducts(b, b);
  const std::vector<double> ab = LocalProducts(a, b);
  double sum = 0;
  for (size_t i = 0; i < ab.size(); ++i) {
    const double cross = mean_a[i] * mean_b[i];
    const double squares = mean_a[i] * mean_a[i] + mean_b[i] * mean_b[i];
    sum += (2 * cross + kC1) / (squares + kC1) * (2 * (ab[i] - cross) + kC2) /
           (aa[i] + bb[i] - squares + kC2);
  }
  return sum / static_cast<double>(ab.size());
}

}  // namespace

double Psnr(const Picture& a, const Picture& b) {
  double sum = 0;
  for (size_t i = 0; i < a.values.size(); ++i) {
    const double difference = double{a.values[i]} - b.values[i];
    sum += difference * difference;
  }
  return -10 * std::log10(sum / static_cast<double>(a.values.size()) + 1e-8);
}

double Ssim(const Picture& a, const Picture& b) {
  const double shorter = static_cast<double>(std::min(a.height, a.width));
  const int64_t factor = std::max<int64_t>(1, std::llrint(shorter / 256));
  double sum = 0;
  for (int64_t c = 0; c < a.channels; ++c) {
    sum += PlaneSsim(Pooled(a, c, factor), Pooled(b, c, factor));
  }
  return sum / static_cast<double>(a.channels);
}

double Cosine(std::span<const double> a, std::span<const double> b) {
  double ab = 0, aa = 0, bb = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    ab += a[i] * b[i];
    aa += a[i] * a[i];
    bb += b[i] * b[i];
  }
  if (aa == 0 || bb == 0) return aa == bb ? 1 : 0;
  return ab / (std::sqrt(aa) * std::sqrt(bb));
}

double LargestError(std::span<const double> a, std::span<const double> b) {
  double largest = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i]) largest = std::max(largest, std::abs(a[i] - b[i]));
  }
  return largest;
}

int64_t RankOf(std::span<const double> scores, int64_t label) {
  int64_t rank = 0;
  for (int64_t i = 0; i < std::ssize(scores); ++i) {
    rank += scores[i] > scores[label] || (scores[i] == scores[label] && i < label) ? 1 : 0;
  }
  return rank;
}

}  // namespace ingot::eval
