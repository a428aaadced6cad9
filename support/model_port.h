#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/tensor.h"

namespace ingot {

// The output that --layer-digests adds, after the model's own.
inline constexpr char kLayerDigestsOutput[] = "ingot.layer_digests";

// One input or output of a model.
struct ModelPort {
  std::string name;
  TensorType type;
  double scale = 0;  // Zero unless it is quantised.
  int64_t zero_point = 0;
  int64_t sample_rate = 0;           // Zero unless it is known to be sound.
  std::vector<std::string> labels;   // Of its classes, if the model names them.
  std::string signature_name;        // Another name for it, from a TFLite signature.
  std::optional<Shape> least_shape;  // If its shape varies; `type` then has the largest.

  bool Takes(const Shape& shape) const;
  // Such as "int64[1,1..512]".
  std::string TypeText() const;
  // The port at one of its shapes.
  ModelPort At(Shape shape) const;
  // The port at the shape that has `count` elements, if just one axis varies and that can be. Else
  // as it is.
  ModelPort WithElements(int64_t count) const;

  // The real numbers, as float64, that a tensor of this port stands for.
  Tensor Real(const Tensor& stored) const;
};

}  // namespace ingot
