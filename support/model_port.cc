#include "support/model_port.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

namespace ingot {

bool ModelPort::Takes(const Shape& shape) const {
  return std::ranges::equal(least_shape.value_or(type.shape), shape, std::less_equal<>()) &&
         std::ranges::equal(shape, type.shape, std::less_equal<>());
}

std::string ModelPort::TypeText() const {
  std::vector<std::string> sizes;
  for (const int64_t least : least_shape.value_or(type.shape)) {
    const int64_t most = type.shape.at(sizes.size());
    sizes.push_back(least == most ? std::to_string(most) : fmt::format("{}..{}", least, most));
  }
  return fmt::format("{}[{}]", DTypeName(type.dtype), fmt::join(sizes, ","));
}

ModelPort ModelPort::At(Shape shape) const {
  ModelPort port = *this;
  port.type.shape = std::move(shape);
  port.least_shape.reset();
  return port;
}

ModelPort ModelPort::WithElements(int64_t count) const {
  if (!least_shape || type.elements() == 0) return *this;
  const size_t axis = std::ranges::mismatch(type.shape, *least_shape).in1 - type.shape.begin();
  if (axis == type.shape.size()) return *this;
  Shape shape = type.shape, others = *least_shape;
  others[axis] = shape[axis];
  shape[axis] = count / (type.elements() / shape[axis]);
  return others == type.shape && Product(shape) == count && Takes(shape) ? At(shape) : *this;
}

Tensor ModelPort::Real(const Tensor& stored) const {
  std::vector<double> values = stored.ToDoubles();
  if (scale != 0 && !IsFloat(stored.dtype())) {
    for (double& value : values) value = (value - static_cast<double>(zero_point)) * scale;
  }
  return Tensor::FromDoubles({DType::kF64, least_shape ? stored.shape() : type.shape}, values);
}

}  // namespace ingot
