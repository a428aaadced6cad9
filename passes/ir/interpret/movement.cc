#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "passes/ir/interpret/primitives.h"

namespace ingot::interpret {
namespace {

// A strided walk over a tensor's elements.
struct Walk {
  int64_t start = 0;
  Shape strides;
};

template <size_t kSize>
void CopyPlane(const char* from, char* to, std::array<int64_t, 2> count,
               std::array<int64_t, 2> from_step, std::array<int64_t, 2> to_step) {
  // Blocks keep both sides of a transposition in the cache.
  constexpr int64_t kBlock = 32;
  for (int64_t top = 0; top < count[0]; top += kBlock) {
    for (int64_t left = 0; left < count[1]; left += kBlock) {
      for (int64_t i = top; i < std::min(top + kBlock, count[0]); ++i) {
        for (int64_t j = left; j < std::min(left + kBlock, count[1]); ++j) {
          std::memcpy(to + (i * to_step[0] + j * to_step[1]) * int64_t{kSize},
                      from + (i * from_step[0] + j * from_step[1]) * int64_t{kSize}, kSize);
        }
      }
    }
  }
}

// Copies a box of `shape` elements, of `size` bytes each, from one walk to another.
void CopyBox(const char* from, const Walk& source, char* to, const Walk& target, const Shape& shape,
             int size) {
  if (Product(shape) == 0) return;
  // Drop axes of size 1 and merge those that both walks take in one stride; keep at least two.
  Shape sizes = {1, 1}, from_steps = {0, 0}, to_steps = {0, 0};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (sizes.back() == 1 || from_steps.back() != source.strides[axis] * shape[axis] ||
        to_steps.back() != target.strides[axis] * shape[axis]) {
      for (Shape* list : {&sizes, &from_steps, &to_steps}) list->push_back(1);
    }
    sizes.back() *= shape[axis];
    from_steps.back() = source.strides[axis];
    to_steps.back() = target.strides[axis];
  }
  const size_t outer = sizes.size() - 2;
  const auto copy = size == 1   ? CopyPlane<1>
                    : size == 2 ? CopyPlane<2>
                    : size == 4 ? CopyPlane<4>
                                : CopyPlane<8>;
  Shape index(outer, 0);
  do {
    const auto offset = [&](const Shape& steps, int64_t start) {
      return size * std::inner_product(index.begin(), index.end(), steps.begin(), start);
    };
    copy(from + offset(from_steps, source.start), to + offset(to_steps, target.start),
         {sizes[outer], sizes[outer + 1]}, {from_steps[outer], from_steps[outer + 1]},
         {to_steps[outer], to_steps[outer + 1]});
  } while (Advance(index, sizes));
}

Tensor ReadWalk(const Tensor& x, const Walk& walk, const Shape& shape) {
  return Tensor::Build<char>({x.dtype(), shape}, [&](char* out) {
    CopyBox(x.bytes().data(), walk, out, {0, StridesOf(shape)}, shape, SizeOf(x.dtype()));
  });
}

void WriteWalk(const Tensor& x, char* out, const Walk& walk) {
  CopyBox(x.bytes().data(), {0, StridesOf(x.shape())}, out, walk, x.shape(), SizeOf(x.dtype()));
}

}  // namespace

Tensor BroadcastTo(const Tensor& x, const Shape& shape) {
  if (x.elements() == Product(shape)) return x.Reshaped(shape);
  const Shape strides = StridesOf(x.shape());
  Walk walk{0, Shape(shape.size() - strides.size(), 0)};
  for (size_t i = 0; i < strides.size(); ++i)
    walk.strides.push_back(x.shape()[i] == 1 ? 0 : strides[i]);
  return ReadWalk(x, walk, shape);
}

Tensor Transposed(const Tensor& x, const std::vector<int>& order) {
  const Shape strides = StridesOf(x.shape());
  Walk walk;
  Shape shape;
  std::vector<int> moved;
  for (const int axis : order) {
    walk.strides.push_back(strides[axis]);
    shape.push_back(x.shape()[axis]);
    if (shape.back() != 1) moved.push_back(axis);
  }
  return std::is_sorted(moved.begin(), moved.end()) ? x.Reshaped(shape) : ReadWalk(x, walk, shape);
}

Tensor Run(const op::Reshape&, const Tensors& in, const TensorType& type) {
  return in[0].Reshaped(type.shape);
}

Tensor Run(const op::Transpose& transpose, const Tensors& in, const TensorType&) {
  return Transposed(in[0], transpose.order);
}

Tensor Run(const op::Slice& slice, const Tensors& in, const TensorType& type) {
  Walk walk{0, StridesOf(in[0].shape())};
  for (int axis = 0; axis < type.rank(); ++axis) {
    walk.start += slice.start[axis] * walk.strides[axis];
    walk.strides[axis] *= slice.step[axis];
  }
  return ReadWalk(in[0], walk, type.shape);
}

Tensor Run(const op::Broadcast&, const Tensors& in, const TensorType& type) {
  return BroadcastTo(in[0], type.shape);
}

Tensor Run(const op::Iota& iota, const Tensors&, const TensorType& type) {
  return Tensor::Build<int32_t>(type, [&](int32_t* out) { std::iota(out, out + iota.size, 0); });
}

Tensor Run(const op::Concat& concat, const Tensors& in, const TensorType& type) {
  return Tensor::Build<char>(type, [&](char* out) {
    Walk walk{0, StridesOf(type.shape)};
    for (const Tensor& part : in) {
      WriteWalk(part, out, walk);
      walk.start += part.shape()[concat.axis] * walk.strides[concat.axis];
    }
  });
}

Tensor Run(const op::Pad& pad, const Tensors& in, const TensorType& type) {
  return Tensor::Build<char>(type, [&](char* out) {
    Walk walk{0, StridesOf(type.shape)};
    CopyBox(in[1].bytes().data(), {0, Shape(type.rank(), 0)}, out, walk, type.shape,
            SizeOf(type.dtype));
    walk.start =
        std::inner_product(pad.before.begin(), pad.before.end(), walk.strides.begin(), int64_t{0});
    WriteWalk(in[0], out, walk);
  });
}

Tensor Run(const op::Gather& gather, const Tensors& in, const TensorType& type) {
  const AroundAxis data(in[0].shape(), gather.axis);
  const int64_t run = data.inner * SizeOf(type.dtype);
  const std::vector<int64_t> indices = in[1].ToInts();
  return Tensor::Build<char>(type, [&](char* out) {
    for (int64_t outer = 0; outer < data.outer; ++outer) {
      for (const int64_t index : indices) {
        const int64_t at = outer * data.size + std::clamp<int64_t>(index, 0, data.size - 1);
        out = std::copy_n(in[0].bytes().data() + at * run, run, out);
      }
    }
  });
}

}  // namespace ingot::interpret
