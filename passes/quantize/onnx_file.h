#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "support/tensor.h"

namespace onnx {
class ModelProto;
}

namespace ingot::quantize {

// Writes an ONNX file, node by node. Tensors are known by the names that it gives them.
class OnnxFile {
 public:
  using Attributes = std::map<std::string, std::variant<int64_t, Shape>>;

  // Opset 21 is the first with 16-bit quantisation; 19 suits more runtimes.
  explicit OnnxFile(bool needs_16_bits);
  ~OnnxFile();

  // All ports must be declared before any other tensor, so that they keep their names.
  std::string AddInput(const std::string& name, const TensorType& type);
  std::string AddOutput(const std::string& name, const TensorType& type);
  void SetOutput(const std::string& output, const std::string& tensor);

  std::string Const(const Tensor& tensor);
  std::string Ints(const Shape& values);
  // Gives the last of the node's `outputs`.
  std::string Add(const std::string& type, const std::vector<std::string>& inputs,
                  const Attributes& attributes = {}, int outputs = 1);
  // What the next nodes are named after.
  void SetOrigin(const std::string& origin);

  static int64_t CodeOf(DType type);
  // Without what no output needs.
  std::string Serialize();

 private:
  std::string Unique(const std::string& name);

  std::unique_ptr<onnx::ModelProto> model_;
  std::map<std::string, int> uses_;
  std::string origin_;
};

}  // namespace ingot::quantize
