#pragma once

#include <string>
#include <vector>

#include "tests/testing/harness.h"

// Small models with seeded weights, for the tests of the vector kernels.
namespace ingot::test {

struct ConvCase {
  Shape input;  // Channels last.
  int64_t outputs = 1;
  Shape size = {1, 1}, stride = {1, 1}, dilation = {1, 1};
  bool same = true;  // Padding.
  int64_t groups = 1;

  Window window() const;
  Shape weights() const { return {outputs, size[0], size[1], input[3] / groups}; }
};

struct QuantCase {
  DType type = DType::kI8;  // uint8 also gives the weights a zero point.
  bool rectified = false;
  double gain = 1;  // Times the scale at which outputs just fill their range.
  bool raw = false;
  bool stored_weights = true;
  int largest_weight = 128;  // Of int8 ones. Small weights allow sums of pairs in int16.
};

// Collects models, each with the emitter that must compute its main layer.
class Layers {
 public:
  explicit Layers(uint32_t seed) : random_(seed) {}

  // `build` is given a function that makes float inputs.
  using Input = std::function<Value(Shape)>;
  void Add(std::string emitter, const std::function<Value(Builder&, const Input&)>& build);
  // With a bias and a clamp.
  void AddConv(std::string emitter, const ConvCase& layer);
  void AddQConv(std::string emitter, const ConvCase& layer, const QuantCase& quant = {});

  Value Weights(Builder& b, const Shape& shape, double limit = 1);
  // With a bias.
  Value Conv(Value x, const ConvCase& layer);
  Random& random() { return random_; }
  const std::vector<Model>& models() const { return models_; }

  // Expects each model to use its emitter, and to give the interpreter's outputs.
  std::vector<Checked> Expect(const Check& check) const;

 private:
  Random random_;
  std::vector<Model> models_;
  std::vector<std::string> emitters_;
};

// For `target`: natively if this CPU can, on QEMU if it is another architecture, and else through
// the portable twins of its instructions.
Check CheckFor(const std::string& target);

}  // namespace ingot::test
