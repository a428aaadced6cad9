#pragma once

#include <optional>
#include <string>
#include <vector>

#include "passes/ir/constant.h"
#include "passes/ir/ops.h"

namespace ingot {

using ValueId = int32_t;

// A tensor in a graph: an input, a stored constant, or the result of a node.
struct ValueInfo {
  TensorType type;
  int32_t producer = -1;  // Index of the node that computes it.
  // Its contents, if known. A value with a producer is still computed at run time: that is how a
  // large broadcast or mask stays out of the weights.
  std::optional<Constant> constant;
  // Empty unless a size varies. Then for each axis the int64 that holds its size, or -1.
  std::vector<ValueId> extents;

  ValueId extent(int axis) const { return extents.empty() ? -1 : extents[axis]; }
  bool is_stored() const { return constant && producer < 0; }
};

struct Node {
  Op op;
  std::vector<ValueId> operands;
  std::vector<ValueId> results;
  std::string origin;  // The model's node that it came from, for people. Never part of a key.

  template <typename T>
  const T* as() const {
    return std::get_if<T>(&op);
  }
};

// A pure function in single-assignment form, with nodes in an order in which they can run.
// Only a Builder makes one, so it is always well typed and has no dead nodes.
struct Graph {
  std::vector<ValueInfo> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  // In a kernel's group: the values that its extents name, which it is given beside its inputs.
  std::vector<ValueId> sizes;

  const TensorType& type(ValueId id) const { return values[id].type; }
  const Shape& shape(ValueId id) const { return values[id].type.shape; }
  const Node* producer(ValueId id) const {
    return values[id].producer < 0 ? nullptr : &nodes[values[id].producer];
  }
  // For each value, the indices of the nodes that read it, once per use; -1 stands for an output,
  // or for use as an extent.
  std::vector<std::vector<int32_t>> Consumers() const;
};

// An input or output as the model's file describes it.
struct Port {
  struct Quantization {
    double scale;
    int64_t zero_point;
  };
  std::string name;
  std::optional<Quantization> quantization;
  std::string signature_name;  // What a TFLite signature calls it, which serves as `name` does.
  int64_t sample_rate = 0;     // In hertz, if it is PCM sound.
  std::vector<std::string> labels;  // Of the classes on its last axis.
  // If its shape varies: the least that it can be, and the state that holds the present one, as
  // int32. The graph has the port at its largest shape, and the elements lie densely at its start.
  std::optional<Shape> least_shape;
  int shape_state = -1;
};

// A whole model. The graph takes `inputs` and then one value per state, and gives `outputs` and
// then each state's next value.
struct Model {
  Graph graph;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Constant> states;  // Initial values.
};

// The multiply-accumulates of a convolution or matrix product; zero for other nodes.
int64_t CountMacs(const Graph& graph, const Node& node);

// `graph` without the values of its constants and quantisation parameters, and without origins.
Graph EraseValues(Graph graph);

}  // namespace ingot
