#pragma once

#include <map>
#include <string>

#include "passes/import/context.h"
#include "passes/import/onnx/model_def.h"

// ONNX's element types, and its tensors as constants. Types that nothing computes on are widened:
// float16 and bfloat16 to float32, and integers of 2 and 4 bits to 8.
namespace ingot::onnx_import {

// Zero for a type that is not supported.
int BitsOf(Element element);
// The type that computes on `element`. Throws `unsupported-operator` if there is none.
DType ComputeType(Element element);
// The type of an input or output of the model. Throws `unsupported-operator` if there is none.
DType PortType(Element element);
Element ElementOf(DType type);

// Turns tensors into constants that read their data only when they are loaded.
class TensorLoader {
 public:
  explicit TensorLoader(const ImportHooks& hooks) : hooks_(hooks) {}

  // Gives one constant for one `tensor`, however often it is asked. float16 is not widened.
  const Constant& Load(const TensorDef& tensor);

 private:
  Constant Dense(const TensorDef& tensor);
  Constant Sparse(const TensorDef& tensor);
  Bytes ExternalData(const TensorDef& tensor, int64_t size);
  const Bytes& ExternalFile(const std::string& location);

  const ImportHooks& hooks_;
  std::map<const TensorDef*, Constant> constants_;
  std::map<std::string, std::optional<Bytes>> files_;
};

}  // namespace ingot::onnx_import
