#include "passes/ir/resize.h"

#include <algorithm>
#include <cmath>

#include "support/diagnostic.h"

namespace ingot {
namespace {

// Entries in the table of one axis.
constexpr int64_t kMostResizeTaps = int64_t{1} << 24;
// Up to this many taps are separate terms, which fuse into one elementwise kernel.
constexpr int64_t kMostSeparateTaps = 4;

// The factor by which `sources` repeats each of `size` positions, or 0 if it does something else.
int64_t WholeFactor(const std::vector<int64_t>& sources, int64_t size) {
  if (size == 0 || sources.size() % size != 0) return 0;
  const int64_t factor = static_cast<int64_t>(sources.size()) / size;
  for (int64_t i = 0; i < sources.size(); ++i) {
    if (sources[i] != i / factor) return 0;
  }
  return factor;
}

double FilterWeight(const ResizeFilter& filter, double distance) {
  const double d = std::abs(distance) / filter.stretch, a = filter.cubic_a;
  if (filter.kind == ResizeFilter::Kind::kLinear) return std::max(0.0, 1 - d);
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? ((d - 5) * d + 8) * d * a - 4 * a : 0;
}

}  // namespace

void CheckResizedSize(int64_t size) {
  if (size < 0) Fail(code::kInvalidModel, "cannot resize an axis to {}", size);
  if (size > kMostResizeTaps) {
    Fail(code::kOverLimit, "resizing an axis takes more than {} taps", kMostResizeTaps);
  }
}

Value ResizeNearest(Value x, std::vector<std::vector<int64_t>> sources) {
  sources.resize(x.rank());
  Shape spread, repeated, result;
  for (int axis = 0; axis < x.rank(); ++axis) {
    std::vector<int64_t>& from = sources[axis];
    for (int64_t& at : from) at = std::max<int64_t>(0, std::min(at, x.dim(axis) - 1));
    const int64_t factor = from.empty() ? 1 : WholeFactor(from, x.dim(axis));
    if (factor == 0) x = Gather(x, x.builder().Ints(DType::kI32, from), axis);
    spread.push_back(x.dim(axis));
    repeated.push_back(x.dim(axis));
    result.push_back(x.dim(axis) * std::max<int64_t>(factor, 1));
    if (factor > 1) {
      spread.push_back(1);
      repeated.push_back(factor);
    }
  }
  return Reshape(Broadcast(Reshape(x, spread), repeated), result);
}

Value ResizeFiltered(Value x, int axis, const std::vector<double>& sources,
                     const ResizeFilter& filter) {
  const int64_t size = x.dim(axis), count = static_cast<int64_t>(sources.size());
  const double support = (filter.kind == ResizeFilter::Kind::kLinear ? 1 : 2) * filter.stretch;
  const int64_t radius = TruncateToInt(std::ceil(support)),
                taps = 2 * std::min(radius, kMostResizeTaps);
  CheckResizedSize(taps * count);

  std::vector<int64_t> indices(taps * count);
  std::vector<double> weights(taps * count);
  for (int64_t i = 0; i < count; ++i) {
    const double source = std::clamp(sources[i], -support - 1, static_cast<double>(size) + support);
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t at = TruncateToInt(std::floor(source)) - radius + 1 + tap;
      const bool excluded = filter.exclude_outside && (at < 0 || at >= size);
      indices[tap * count + i] = std::max<int64_t>(0, std::min(at, size - 1));
      total += weights[tap * count + i] =
          excluded ? 0 : FilterWeight(filter, static_cast<double>(at) - source);
    }
    for (int64_t tap = 0; tap < taps && total != 0; ++tap) weights[tap * count + i] /= total;
  }

  Builder& b = x.builder();
  Shape weight_shape(x.rank() - axis + 1, 1);
  weight_shape[0] = taps;
  weight_shape[1] = count;
  const Value index_table = b.Const(Tensor::FromInts({DType::kI32, {taps, count}}, indices));
  const Value weight_table = b.Const(Tensor::FromDoubles({x.dtype(), weight_shape}, weights));
  if (taps > kMostSeparateTaps) {
    return Reduce(Gather(x, index_table, axis) * weight_table, Combine::kSum, {axis}, false);
  }
  Value sum;
  for (int64_t tap = 0; tap < taps; ++tap) {
    const Value picked = Gather(x, Squeeze(Slice(index_table, 0, tap, 1), 0), axis);
    const Value term = picked * Squeeze(Slice(weight_table, 0, tap, 1), 0);
    sum = sum ? sum + term : term;
  }
  return sum;
}

}  // namespace ingot
