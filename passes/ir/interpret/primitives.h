#pragma once

#include <vector>

#include "passes/ir/ops.h"

// One evaluator per primitive. `in` has passed InferTypes, and `type`, the result's, is not empty.
namespace ingot::interpret {

using Tensors = std::vector<Tensor>;

// elementwise.cc
Tensor Run(const op::Map& map, const Tensors& in, const TensorType& type);
Tensor Run(const op::Cast& cast, const Tensors& in, const TensorType& type);

// movement.cc
Tensor Run(const op::Reshape& reshape, const Tensors& in, const TensorType& type);
Tensor Run(const op::Transpose& transpose, const Tensors& in, const TensorType& type);
Tensor Run(const op::Slice& slice, const Tensors& in, const TensorType& type);
Tensor Run(const op::Broadcast& broadcast, const Tensors& in, const TensorType& type);
Tensor Run(const op::Iota& iota, const Tensors& in, const TensorType& type);
Tensor Run(const op::Concat& concat, const Tensors& in, const TensorType& type);
Tensor Run(const op::Pad& pad, const Tensors& in, const TensorType& type);
Tensor Run(const op::Gather& gather, const Tensors& in, const TensorType& type);

// reductions.cc
Tensor Run(const op::Scatter& scatter, const Tensors& in, const TensorType& type);
Tensor Run(const op::Reduce& reduce, const Tensors& in, const TensorType& type);
Tensor Run(const op::Scan& scan, const Tensors& in, const TensorType& type);
Tensor Run(const op::TopK& top, const Tensors& in, const TensorType& type);
Tensor Run(const op::Pool& pool, const Tensors& in, const TensorType& type);
Tensor Run(const op::Conv& conv, const Tensors& in, const TensorType& type);
Tensor Run(const op::MatMul& matmul, const Tensors& in, const TensorType& type);

Tensor BroadcastTo(const Tensor& x, const Shape& shape);
Tensor Transposed(const Tensor& x, const std::vector<int>& order);

// A shape seen as [outer, size, inner] around one axis.
struct AroundAxis {
  AroundAxis(const Shape& shape, int axis)
      : outer(Product(std::span(shape).first(axis))),
        size(shape[axis]),
        inner(Product(std::span(shape).subspan(axis + 1))) {}
  int64_t outer, size, inner;
};

// Steps `index` through `shape` in row-major order. False once it has wrapped around.
inline bool Advance(Shape& index, const Shape& shape) {
  for (size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

}  // namespace ingot::interpret
