#include "passes/quantize/qdq_export.h"

#include <algorithm>
#include <cmath>

#include "passes/quantize/onnx_nodes.h"

namespace ingot::quantize {
namespace {

bool HasWideActivations(const Calibration& numbers) {
  return !numbers.formats.empty() && numbers.formats.begin()->second.dtype == DType::kI16;
}

class QdqWriter {
 public:
  QdqWriter(const Model& model, const Plan& plan, const Calibration& numbers)
      : model_(model),
        graph_(model.graph),
        plan_(plan),
        numbers_(numbers),
        file_(HasWideActivations(numbers)),
        nodes_(file_) {}

  std::string Write() {
    std::vector<std::string> inputs, outputs;
    for (const ValueId id : graph_.inputs) {
      const auto [name, type] = Declared(model_.inputs, inputs.size(), id, "state_");
      inputs.push_back(file_.AddInput(name, type));
      (type == graph_.type(id) ? real_ : stored_)[id] = OnnxTensor::Plain(inputs.back(), type);
    }
    for (const ValueId id : graph_.outputs) {
      const auto [name, type] = Declared(model_.outputs, outputs.size(), id, "next_state_");
      outputs.push_back(file_.AddOutput(name, type));
    }
    for (int32_t index = 0; index < graph_.nodes.size(); ++index) {
      if (!plan_.absorbed.contains(index)) WriteNode(graph_.nodes[index]);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const ValueId id = graph_.outputs[i];
      const bool integer = i < model_.outputs.size() && plan_.integer_ports.contains(id);
      file_.SetOutput(outputs[i], nodes_.AsPlain(integer ? Stored(id) : Real(id)));
    }
    return file_.Serialize();
  }

 private:
  std::pair<std::string, TensorType> Declared(const std::vector<Port>& ports, size_t index,
                                              ValueId id, const std::string& state) const {
    TensorType type = graph_.type(id);
    if (index >= ports.size()) return {state + std::to_string(index - ports.size()), type};
    if (plan_.integer_ports.contains(id)) type.dtype = numbers_.formats.at(id).dtype;
    return {ports[index].name, type};
  }

  OnnxTensor Converted(const std::string& kind, OnnxTensor x, ValueId id) {
    const Affine& format = numbers_.formats.at(id);
    x.name = file_.Add(kind, {x.name, nodes_.Number(DType::kF32, format.scale),
                              nodes_.Number(format.dtype, format.zero_point)});
    return x;
  }

  OnnxTensor Stored(ValueId id) {
    if (!stored_.contains(id)) stored_[id] = Converted("QuantizeLinear", real_.at(id), id);
    return stored_[id];
  }

  // Each reader gets a node of its own, which runtimes fuse with it.
  OnnxTensor Rounded(ValueId id) {
    OnnxTensor x = Converted("DequantizeLinear", Stored(id), id);
    x.type = graph_.type(id);
    return x;
  }

  OnnxTensor Real(ValueId id) {
    if (real_.contains(id)) return real_[id];
    if (stored_.contains(id)) return Rounded(id);
    OnnxTensor constant = OnnxTensor::Plain("", graph_.type(id));
    constant.constant = graph_.values[id].constant;
    return constant;
  }

  // Integers with a scale for each element of `axis`.
  std::string PerChannel(const std::string& stored, DType type, const std::vector<double>& scales,
                         int64_t axis) {
    const Shape shape = {std::ssize(scales)};
    return file_.Add("DequantizeLinear",
                     {stored, file_.Const(Tensor::FromDoubles({DType::kF32, shape}, scales)),
                      file_.Const(Tensor::Zeros({type, shape}))},
                     {{"axis", axis}});
  }

  OnnxTensor Linear(const IntegerStep& step, const OnnxTensor& x, const TensorType& type) {
    const IntegerWeights& numbers = numbers_.weights.at(step.output);
    std::vector<double> scales(numbers.scales.begin(), numbers.scales.end()), units = scales;
    for (double& unit : units) unit *= numbers_.formats.at(step.inputs[0]).scale;
    const std::string bias =
        PerChannel(file_.Const(Tensor::FromInts({DType::kI32, {std::ssize(units)}}, numbers.bias)),
                   DType::kI32, units, 0);
    OnnxTensor weights = OnnxTensor::Plain("", numbers.weights.type());
    weights.constant = numbers.weights;
    const std::string filters = PerChannel(nodes_.AsChannelsFirst(weights), DType::kI8, scales, 0);
    if (const auto* conv = graph_.nodes[step.anchor].as<op::Conv>()) {
      return nodes_.Windowed("Conv", {nodes_.AsChannelsFirst(x), filters, bias}, conv->window,
                             {{"group", conv->groups}}, type);
    }
    const OnnxTensor rows = Reshaped(x, {type.elements() / type.shape.back(), x.type.shape.back()});
    return OnnxTensor::Plain(
        file_.Add("Gemm", {nodes_.AsPlain(rows), filters, bias}, {{"transB", 1}}),
        {type.dtype, {rows.type.shape[0], type.shape.back()}});
  }

  OnnxTensor Reshaped(const OnnxTensor& x, const Shape& shape) {
    if (x.type.shape == shape) return x;
    return nodes_.Write(op::Reshape{shape}, {x}, {x.type.dtype, shape});
  }

  OnnxTensor Anchor(const IntegerStep& step) {
    using enum IntegerStep::Kind;
    const Node& node = graph_.nodes[step.anchor];
    const TensorType& type = graph_.type(node.results[0]);
    std::vector<OnnxTensor> in;
    for (const ValueId id : step.inputs) in.push_back(Rounded(id));
    if (step.kind == kLinear) return Linear(step, in[0], type);
    if (step.kind == kMean)
      return nodes_.Reduced("ReduceMean", in[0], node.as<op::Reduce>()->axes, type);
    if (step.kind == kAveragePool) {
      return nodes_.Windowed("AveragePool", {nodes_.AsChannelsFirst(in[0])},
                             node.as<op::Pool>()->window, {}, type);
    }
    while (in.size() < node.operands.size()) in.push_back(Real(node.operands[in.size()]));
    return nodes_.Write(node.op, in, type);
  }

  void WriteStep(const IntegerStep& step) {
    file_.SetOrigin(graph_.nodes[step.anchor].origin);
    OnnxTensor y = Anchor(step);
    if (step.low == 0 && std::isinf(step.high)) {
      y.name = file_.Add("Relu", {y.name});
    } else if (!std::isinf(step.low) || !std::isinf(step.high)) {
      y.name = file_.Add("Clip", {y.name, nodes_.Number(DType::kF32, step.low),
                                  nodes_.Number(DType::kF32, step.high)});
    }
    if (!step.gives_floats) y = Converted("QuantizeLinear", y, step.output);
    (step.gives_floats ? real_ : stored_)[step.output] = Reshaped(y, graph_.shape(step.output));
  }

  void WriteNode(const Node& node) try {
    const ValueId result = node.results.at(0);
    if (graph_.values[result].constant) return;
    if (plan_.steps.contains(result)) return WriteStep(plan_.steps.at(result));
    file_.SetOrigin(node.origin);
    std::vector<OnnxTensor> in;
    for (const ValueId id : node.operands) in.push_back(Real(id));
    real_[result] = nodes_.Write(node.op, in, graph_.type(result));
  } catch (const Error& error) {
    Diagnostic diagnostic = error.diagnostic();
    diagnostic.node = node.origin;
    throw Error(std::move(diagnostic));
  }

  const Model& model_;
  const Graph& graph_;
  const Plan& plan_;
  const Calibration& numbers_;
  OnnxFile file_;
  OnnxNodes nodes_;
  std::map<ValueId, OnnxTensor> real_, stored_;
};

}  // namespace

std::string ExportQdq(const Model& model, const Plan& plan, const Calibration& numbers) {
  return QdqWriter(model, plan, numbers).Write();
}

}  // namespace ingot::quantize
