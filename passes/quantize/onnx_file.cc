#include "passes/quantize/onnx_file.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <climits>
#include <set>

#include "support/diagnostic.h"

namespace ingot::quantize {
namespace {

std::string DeclarePort(onnx::ValueInfoProto& port, std::string name, const TensorType& type) {
  port.set_name(name);
  onnx::TypeProto::Tensor& tensor = *port.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(static_cast<int32_t>(OnnxFile::CodeOf(type.dtype)));
  onnx::TensorShapeProto& shape = *tensor.mutable_shape();
  for (const int64_t size : type.shape) shape.add_dim()->set_dim_value(size);
  return name;
}

template <typename Items, typename Predicate>
void EraseItems(Items& items, const Predicate& unwanted) {
  items.erase(std::remove_if(items.begin(), items.end(), unwanted), items.end());
}

}  // namespace

OnnxFile::OnnxFile(bool needs_16_bits) : model_(std::make_unique<onnx::ModelProto>()) {
  model_->set_ir_version(needs_16_bits ? 10 : 9);
  model_->add_opset_import()->set_version(needs_16_bits ? 21 : 19);
  model_->set_producer_name("ingot");
  model_->mutable_graph()->set_name("quantized");
}

OnnxFile::~OnnxFile() = default;

int64_t OnnxFile::CodeOf(DType type) {
  using T = onnx::TensorProto;
  // In the order of DType.
  static constexpr T::DataType kCodes[] = {T::BOOL,   T::INT8,    T::UINT8,  T::INT16,
                                           T::UINT16, T::INT32,   T::UINT32, T::INT64,
                                           T::UINT64, T::FLOAT16, T::FLOAT,  T::DOUBLE};
  return kCodes[static_cast<int>(type)];
}

std::string OnnxFile::Unique(const std::string& name) {
  const std::string base = Printable(name);
  std::string unique = base;
  while (!uses_.emplace(unique, 0).second) unique = fmt::format("{}_{}", base, ++uses_[base]);
  return unique;
}

std::string OnnxFile::AddInput(const std::string& name, const TensorType& type) {
  return DeclarePort(*model_->mutable_graph()->add_input(), Unique(name), type);
}

std::string OnnxFile::AddOutput(const std::string& name, const TensorType& type) {
  return DeclarePort(*model_->mutable_graph()->add_output(), Unique(name), type);
}

void OnnxFile::SetOutput(const std::string& output, const std::string& tensor) {
  Add("Identity", {tensor});
  model_->mutable_graph()->mutable_node()->rbegin()->set_output(0, output);
}

void OnnxFile::SetOrigin(const std::string& origin) { origin_ = origin; }

std::string OnnxFile::Const(const Tensor& tensor) {
  onnx::TensorProto& stored = *model_->mutable_graph()->add_initializer();
  stored.set_name(Unique("constant"));
  stored.set_data_type(static_cast<int32_t>(CodeOf(tensor.dtype())));
  stored.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  stored.set_raw_data(std::string(tensor.bytes().view()));
  return stored.name();
}

std::string OnnxFile::Ints(const Shape& values) {
  return Const(Tensor::FromInts({DType::kI64, {std::ssize(values)}}, values));
}

std::string OnnxFile::Add(const std::string& type, const std::vector<std::string>& inputs,
                          const Attributes& attributes, int outputs) {
  onnx::NodeProto& node = *model_->mutable_graph()->add_node();
  node.set_op_type(type);
  node.set_name(Unique(origin_ + "/" + type));
  node.mutable_input()->Add(inputs.begin(), inputs.end());
  for (const auto& [name, value] : attributes) {
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    const Shape* list = std::get_if<Shape>(&value);
    attribute.set_type(list != nullptr ? onnx::AttributeProto::INTS : onnx::AttributeProto::INT);
    if (list != nullptr) attribute.mutable_ints()->Add(list->begin(), list->end());
    if (list == nullptr) attribute.set_i(std::get<int64_t>(value));
  }
  for (int i = 0; i < outputs; ++i) node.add_output(Unique(node.name() + "_output"));
  return node.output(outputs - 1);
}

std::string OnnxFile::Serialize() {
  onnx::GraphProto& graph = *model_->mutable_graph();
  std::set<std::string> needed;
  for (const onnx::ValueInfoProto& output : graph.output()) needed.insert(output.name());
  const auto is_dead = [&](const onnx::NodeProto& node) {
    return !needed.contains(*node.output().rbegin());
  };
  for (auto node = graph.node().rbegin(); node != graph.node().rend(); ++node) {
    if (!is_dead(*node)) needed.insert(node->input().begin(), node->input().end());
  }
  EraseItems(*graph.mutable_node(), is_dead);
  EraseItems(*graph.mutable_initializer(),
             [&](const onnx::TensorProto& tensor) { return !needed.contains(tensor.name()); });
  if (model_->ByteSizeLong() > INT_MAX) {
    Fail(code::kOverLimit, "the quantised model is larger than an ONNX file's 2 GiB");
  }
  return model_->SerializeAsString();
}

}  // namespace ingot::quantize
