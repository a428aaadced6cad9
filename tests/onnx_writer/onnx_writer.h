#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/tensor.h"

namespace ingot {

// Writes an ONNX file. The graph is given in ONNX's text syntax, and its weights as tensors:
//
//   const std::string file = OnnxWriter(R"(
//       net (float[N, 3, 8, 8] x) => (float[N, 4, 8, 8] y) {
//         c = Conv <pads = [1, 1, 1, 1]> (x, w)
//         y = Relu(c)
//       })").Weights("w", weights).Serialize();
//
// Functions may follow the graph. Every domain that a node names is imported at version 1.
class OnnxWriter {
 public:
  explicit OnnxWriter(std::string_view text, int opset = 17) : text_(text), opset_(opset) {}

  OnnxWriter& Weights(std::string name, const Tensor& tensor);
  OnnxWriter& Ints(std::string name, const std::vector<int64_t>& values);
  // Weights whose bytes the caller stores at `offset` of the file `location`.
  OnnxWriter& ExternalWeights(std::string name, const TensorType& type, std::string location,
                              int64_t offset = 0);
  // Gives a tensor of the main graph a name that the text syntax cannot spell.
  OnnxWriter& Rename(std::string from, std::string to);

  // Throws `internal` if the text does not parse.
  std::string Serialize() const;

 private:
  struct Initializer {
    std::string name;
    TensorType type;
    Bytes data;
    std::string location;
    int64_t offset = 0;
  };

  std::string text_;
  int opset_;
  std::vector<Initializer> initializers_;
  std::vector<std::pair<std::string, std::string>> renames_;
};

}  // namespace ingot
