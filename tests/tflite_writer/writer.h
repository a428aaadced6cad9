#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "support/tensor.h"

// Writes .tflite files for tests.
namespace ingot::test {

struct TfliteTensor {
  std::string name;
  TensorType type;
  std::vector<float> scales;
  std::vector<int64_t> zero_points;
  int quantized_axis = 0;
  std::string data;  // Makes it a constant.
  Shape signature;   // With -1 for open sizes.
  bool is_variable = false;
  int type_code = -1;                        // The schema's number for a type that has no DType.
  int32_t block_scales = 0, block_size = 0;  // A tensor of scales, and how many elements share one.
};

// A field of an operator's options. Bools and enumerations are int8_t.
using TfliteOption = std::variant<int8_t, int32_t, int64_t, float, std::string,
                                  std::vector<int32_t>, std::vector<int64_t>>;

struct TfliteOperator {
  std::string name;  // A builtin's name; any other makes a custom operator.
  std::vector<int32_t> inputs, outputs;
  std::vector<TfliteOption> options;  // In the schema's order.
  int options_type = 0;               // Their number in the schema's union, which Ingot ignores.
  std::string custom_options;
};

struct TfliteGraph {
  std::vector<TfliteTensor> tensors;
  std::vector<TfliteOperator> operators;
  std::vector<int32_t> inputs, outputs;
  std::string signature;  // If set, a key under which inputs are "x0", "x1"... and outputs "y0"...

  // Each gives the new tensor's index.
  int32_t Add(TfliteTensor tensor);
  int32_t Input(TfliteTensor tensor);
  int32_t Const(const Tensor& contents, std::vector<float> scales = {}, int quantized_axis = 0);
  int32_t Ints(const std::vector<int64_t>& values);  // A constant int32 vector.
  // Adds `op` with the one output `result`.
  int32_t Apply(TfliteOperator op, TfliteTensor result);
};

// The first graph is the model. `append_buffers` stores constants after the FlatBuffer.
std::string WriteTflite(const std::vector<TfliteGraph>& graphs, bool append_buffers = false);

}  // namespace ingot::test
