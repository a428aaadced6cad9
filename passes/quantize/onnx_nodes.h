#pragma once

#include <string>
#include <vector>

#include "passes/ir/graph.h"
#include "passes/quantize/onnx_file.h"

// The IR's primitives as ONNX nodes.
namespace ingot::quantize {

// A tensor of the IR in the file, where its axes may be in another order. Transposes are written
// only when an order is needed, so chains of convolutions stay channels-first, as ONNX has them.
struct OnnxTensor {
  std::string name;  // Empty for a constant, which is written in the order that its reader needs.
  TensorType type;   // As in the IR.
  std::vector<int> order;  // Axis i in the file is axis order[i] of the IR.
  std::optional<Constant> constant;

  static OnnxTensor Plain(std::string name, const TensorType& type);
};

class OnnxNodes {
 public:
  explicit OnnxNodes(OnnxFile& file) : file_(file) {}

  // The name of `x` with its axes in `order`, which may add leading axes of size 1.
  std::string As(const OnnxTensor& x, const std::vector<int>& order);
  std::string AsPlain(const OnnxTensor& x);
  std::string AsChannelsFirst(const OnnxTensor& x);

  // Throws `unsupported-operator` for an operation that it cannot write.
  OnnxTensor Write(const Op& op, const std::vector<OnnxTensor>& in, const TensorType& type);
  // A node of `kind` that slides `window` over the channels-first `inputs`.
  OnnxTensor Windowed(const std::string& kind, const std::vector<std::string>& inputs,
                      const Window& window, OnnxFile::Attributes attributes,
                      const TensorType& type);
  // A node of `kind` that reduces `axes` of `x`.
  OnnxTensor Reduced(const std::string& kind, const OnnxTensor& x, const std::vector<int>& axes,
                     const TensorType& type);
  std::string Number(DType type, double value);

 private:
  OnnxTensor Elementwise(Fn fn, const std::vector<OnnxTensor>& in, const TensorType& type);
  std::string Function(Fn fn, const std::vector<std::string>& in, DType type);
  OnnxTensor Pooled(const op::Pool& pool, const OnnxTensor& x, const TensorType& type);
  OnnxTensor Sliced(const op::Slice& slice, const OnnxTensor& x, const TensorType& type);
  OnnxTensor Normalized(const op::Normalize& normalize, const std::vector<OnnxTensor>& in);
  std::string Gathered(int axis, const std::vector<OnnxTensor>& in);

  OnnxFile& file_;
};

}  // namespace ingot::quantize
