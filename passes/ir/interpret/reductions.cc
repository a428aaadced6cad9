#include <algorithm>
#include <cmath>
#include <numeric>

#include "passes/ir/build.h"
#include "passes/ir/interpret/primitives.h"
#include "passes/ir/interpret/scalar.h"

namespace ingot::interpret {
namespace {

// Gives the values of `compute(widen)` as a tensor of `type`. `widen` reads a tensor in the widest
// type of `dtype`'s kind; sums of integers wrap alike in any width.
template <typename Compute>
Tensor InWidestType(DType dtype, const TensorType& type, Compute compute) {
  if (IsFloat(dtype)) {
    return Tensor::FromDoubles(type, compute([](const Tensor& x) { return x.ToDoubles(); }));
  }
  if (dtype != DType::kU64) {
    return Tensor::FromInts(type, compute([](const Tensor& x) { return x.ToInts(); }));
  }
  const std::vector<uint64_t> results = compute([](const Tensor& x) {
    return std::vector<uint64_t>(x.as<uint64_t>().begin(), x.as<uint64_t>().end());
  });
  return Tensor::FromInts(type, {results.begin(), results.end()});
}

// Calls `visit(output pixel, tap, input pixel)` for each tap of each window that is not on padding.
template <typename Visit>
void ForEachTap(const Shape& input, const Shape& output, const Window& window, Visit visit) {
  const Shape pixels(output.begin(), output.end() - 1);
  Shape at(pixels.size(), 0), tap(window.rank(), 0);
  int64_t pixel = 0;
  do {
    int64_t tap_number = 0;
    do {
      int64_t source = at[0];
      bool inside = true;
      for (int i = 0; i < window.rank() && inside; ++i) {
        const int64_t p =
            at[i + 1] * window.stride[i] + tap[i] * window.dilation[i] - window.pad_before[i];
        inside = p >= 0 && p < input[i + 1];
        source = source * input[i + 1] + p;
      }
      if (inside) visit(pixel, tap_number, source);
      ++tap_number;
    } while (Advance(tap, window.size));
    ++pixel;
  } while (Advance(at, pixels));
}

template <typename T>
T Dot(const T* a, const T* b, int64_t count) {
  T sum = 0;
  for (int64_t i = 0; i < count; ++i) sum = scalar::Add(sum, scalar::Mul(a[i], b[i]));
  return sum;
}

// As many copies of the reduction's starting value as `type` has elements.
template <typename Widen>
auto Identities(Widen widen, Combine combine, const TensorType& type) {
  auto values = widen(IdentityOf(combine, type.dtype));
  const auto identity = values[0];
  values.assign(type.elements(), identity);
  return values;
}

}  // namespace

Tensor Run(const op::Scatter& scatter, const Tensors& in, const TensorType& type) {
  const AroundAxis data(type.shape, scatter.axis);
  const std::vector<int64_t> indices = in[1].ToInts();
  return InWidestType(type.dtype, type, [&](auto widen) {
    auto out = widen(in[0]);
    const auto updates = widen(in[2]);
    for (size_t i = 0; i < updates.size(); ++i) {
      const int64_t index = indices[i / data.inner % indices.size()];
      if (index < 0 || index >= data.size) continue;
      const int64_t outer = i / data.inner / indices.size();
      auto& slot = out[(outer * data.size + index) * data.inner + i % data.inner];
      slot = scalar::Combined(scatter.combine, slot, updates[i]);
    }
    return out;
  });
}

Tensor Run(const op::Reduce& reduce, const Tensors& in, const TensorType& type) {
  Shape strides = StridesOf(type.shape);
  for (const int axis : reduce.axes) strides[axis] = 0;
  return InWidestType(type.dtype, type, [&](auto widen) {
    auto out = Identities(widen, reduce.combine, type);
    Shape index(type.rank(), 0);
    for (const auto value : widen(in[0])) {
      auto& slot = out[std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0})];
      slot = scalar::Combined(reduce.combine, slot, value);
      Advance(index, in[0].shape());
    }
    return out;
  });
}

Tensor Run(const op::Scan& scan, const Tensors& in, const TensorType& type) {
  const AroundAxis data(type.shape, scan.axis);
  return InWidestType(type.dtype, type, [&](auto widen) {
    auto out = widen(in[0]);
    for (int64_t i = 0; i < out.size(); ++i) {
      if (i / data.inner % data.size == 0) continue;
      out[i] = scalar::Combined(scan.combine, out[i - data.inner], out[i]);
    }
    return out;
  });
}

Tensor Run(const op::TopK& top, const Tensors& in, const TensorType& type) {
  const AroundAxis data(in[0].shape(), top.axis);
  return InWidestType(in[0].dtype(), type, [&](auto widen) {
    const auto x = widen(in[0]);
    std::remove_const_t<decltype(x)> out(type.elements());
    std::vector<int64_t> order(data.size);
    for (int64_t line = 0; line < data.outer * data.inner; ++line) {
      const int64_t outer = line / data.inner, inner = line % data.inner;
      const auto at = [&](int64_t i) { return x[(outer * data.size + i) * data.inner + inner]; };
      std::iota(order.begin(), order.end(), 0);
      // A NaN ranks last.
      std::stable_sort(order.begin(), order.end(), [&](int64_t i, int64_t j) {
        const auto a = at(i), b = at(j);
        return (top.largest ? a > b : a < b) || (!std::isnan(a) && std::isnan(b));
      });
      for (int64_t i = 0; i < top.k; ++i) out[(outer * top.k + i) * data.inner + inner] = order[i];
    }
    return out;
  });
}

Tensor Run(const op::Pool& pool, const Tensors& in, const TensorType& type) {
  const int64_t channels = type.shape.back();
  return InWidestType(type.dtype, type, [&](auto widen) {
    const auto x = widen(in[0]);
    auto out = Identities(widen, pool.combine, type);
    ForEachTap(in[0].shape(), type.shape, pool.window, [&](int64_t to, int64_t, int64_t from) {
      for (int64_t c = 0; c < channels; ++c) {
        auto& slot = out[to * channels + c];
        slot = scalar::Combined(pool.combine, slot, x[from * channels + c]);
      }
    });
    return out;
  });
}

Tensor Run(const op::Conv& conv, const Tensors& in, const TensorType& type) {
  const int64_t outputs = type.shape.back(), depth = in[1].shape().back();
  const int64_t taps = Product(conv.window.size), outputs_per_group = outputs / conv.groups;
  return InWidestType(type.dtype, type, [&](auto widen) {
    const auto x = widen(in[0]), weights = widen(in[1]);
    auto out = Identities(widen, Combine::kSum, type);
    ForEachTap(in[0].shape(), type.shape, conv.window, [&](int64_t to, int64_t tap, int64_t from) {
      for (int64_t o = 0; o < outputs; ++o) {
        const auto* pixel = x.data() + (from * conv.groups + o / outputs_per_group) * depth;
        auto& slot = out[to * outputs + o];
        slot = scalar::Add(slot, Dot(pixel, weights.data() + (o * taps + tap) * depth, depth));
      }
    });
    return out;
  });
}

Tensor Run(const op::MatMul&, const Tensors& in, const TensorType& type) {
  const int64_t rows = type.shape.end()[-2], columns = type.shape.back(),
                depth = in[0].shape().back();
  Shape a_shape = type.shape, b_shape = type.shape;
  a_shape.back() = b_shape.end()[-2] = depth;
  return InWidestType(type.dtype, type, [&](auto widen) {
    const auto a = widen(BroadcastTo(in[0], a_shape)), b = widen(BroadcastTo(in[1], b_shape));
    auto out = Identities(widen, Combine::kSum, type);
    for (int64_t row = 0; row < type.elements() / columns; ++row) {
      for (int64_t k = 0; k < depth; ++k) {
        const auto* b_row = &b[(row / rows * depth + k) * columns];
        for (int64_t n = 0; n < columns; ++n) {
          auto& slot = out[row * columns + n];
          slot = scalar::Add(slot, scalar::Mul(a[row * depth + k], b_row[n]));
        }
      }
    }
    return out;
  });
}

}  // namespace ingot::interpret
