#include "passes/import/onnx/model_def.h"

#include <google/protobuf/io/coded_stream.h>
#include <onnx/onnx_pb.h>

#include <climits>
#include <set>
#include <unordered_set>

#include "passes/import/onnx/tensors.h"
#include "passes/import/onnx/wire.h"
#include "passes/ir/limits.h"
#include "support/diagnostic.h"

namespace ingot::onnx_import {
namespace {

// Fields that are newer than the oldest ONNX library that we build with.
constexpr int kNodeOverloadField = 8, kFunctionDefaultsField = 11, kFunctionOverloadField = 13;

// The contents of a string or message field, whether or not the library knows it.
std::vector<std::string> FieldsByNumber(const google::protobuf::Message& message, int number) {
  const auto& reflection = *message.GetReflection();
  std::vector<std::string> values;
  if (const auto* field = message.GetDescriptor()->FindFieldByNumber(number)) {
    if (!field->is_repeated()) return {reflection.GetString(message, field)};
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      values.push_back(reflection.GetRepeatedMessage(message, field, i).SerializeAsString());
    }
  }
  const auto& unknown = reflection.GetUnknownFields(message);
  for (int i = 0; i < unknown.field_count(); ++i) {
    const auto& field = unknown.field(i);
    if (field.number() == number && field.type() == field.TYPE_LENGTH_DELIMITED) {
      values.push_back(field.length_delimited());
    }
  }
  return values;
}

std::string StringByNumber(const google::protobuf::Message& message, int number) {
  const std::vector<std::string> values = FieldsByNumber(message, number);
  return values.empty() ? "" : values.back();
}

void ParseMessage(const std::string& bytes, google::protobuf::Message& message) {
  if (bytes.size() > INT_MAX) {
    throw Error({.code = code::kOverLimit,
                 .message = "the model's structure takes more than 2 GiB",
                 .hint = "save the model with its weights as external data"});
  }
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  // A subgraph lies three messages deep: in an attribute, of a node, of a graph.
  stream.SetRecursionLimit(3 * limits::kSubgraphDepth + 16);
  if (!message.ParseFromCodedStream(&stream) || !stream.ConsumedEntireMessage()) {
    Fail(code::kInvalidModel, "the file is not an ONNX model, or it is damaged");
  }
}

std::string CanonicalDomain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

template <typename Imports>
Opsets OpsetsOf(const Imports& imports) {
  Opsets opsets;
  for (const auto& opset : imports) opsets[CanonicalDomain(opset.domain())] = opset.version();
  return opsets;
}

// The low `width` bytes of each number.
template <typename Numbers>
Bytes PackNumbers(const Numbers& numbers, size_t width) {
  std::string bytes;
  width = std::min(width, sizeof(numbers[0]));
  bytes.reserve(numbers.size() * width);
  for (const auto& number : numbers) bytes.append(reinterpret_cast<const char*>(&number), width);
  return Bytes(std::move(bytes));
}

Bytes TypedData(const onnx::TensorProto& tensor) {
  const size_t width = CeilDiv(BitsOf(Element{tensor.data_type()}), 8);
  if (tensor.float_data_size() > 0) return PackNumbers(tensor.float_data(), width);
  if (tensor.double_data_size() > 0) return PackNumbers(tensor.double_data(), width);
  if (tensor.int64_data_size() > 0) return PackNumbers(tensor.int64_data(), width);
  if (tensor.uint64_data_size() > 0) return PackNumbers(tensor.uint64_data(), width);
  return PackNumbers(tensor.int32_data(), width);
}

ValueDef ValueDefOf(const onnx::ValueInfoProto& info) {
  ValueDef value{.name = info.name()};
  value.is_tensor = info.type().has_tensor_type() || info.type().value_case() == 0;
  const auto& type = info.type().tensor_type();
  value.element = Element{type.elem_type()};
  if (!type.has_shape()) return value;
  value.shape.emplace();
  for (const auto& dim : type.shape().dim()) {
    if (!dim.dim_param().empty()) value.symbols[value.shape->size()] = dim.dim_param();
    value.shape->push_back(dim.has_dim_value() ? std::max<int64_t>(dim.dim_value(), -1) : -1);
  }
  return value;
}

// Adds the names that `graph` reads but does not define.
void CollectCaptures(const GraphDef& graph, std::set<std::string>& captures) {
  std::unordered_set<std::string_view> defined = {""};
  for (const ValueDef& input : graph.inputs) defined.insert(input.name);
  for (const TensorDef& tensor : graph.initializers) defined.insert(tensor.name);
  for (const NodeDef& node : graph.nodes) defined.insert(node.outputs.begin(), node.outputs.end());
  const auto read = [&](const std::string& name) {
    if (!defined.contains(name)) captures.insert(name);
  };
  for (const ValueDef& output : graph.outputs) read(output.name);
  for (const NodeDef& node : graph.nodes) {
    for (const std::string& name : node.inputs) read(name);
    for (const std::string& name : node.captures) read(name);
  }
}

class ProtoConverter {
 public:
  explicit ProtoConverter(const Bytes& file) : file_(file) {}

  GraphDef Convert(const onnx::GraphProto& proto) const {
    GraphDef graph;
    for (const auto& node : proto.node()) graph.nodes.push_back(Convert(node));
    for (const auto& tensor : proto.initializer()) graph.initializers.push_back(Convert(tensor));
    for (const auto& tensor : proto.sparse_initializer()) {
      graph.initializers.push_back(Convert(tensor));
    }
    for (const auto& info : proto.input()) graph.inputs.push_back(ValueDefOf(info));
    for (const auto& info : proto.output()) graph.outputs.push_back(ValueDefOf(info));
    for (const auto& info : proto.value_info()) graph.intermediates.push_back(ValueDefOf(info));
    return graph;
  }

  FunctionDef Convert(const onnx::FunctionProto& proto) const {
    FunctionDef function{.domain = CanonicalDomain(proto.domain()),
                         .name = proto.name(),
                         .overload = StringByNumber(proto, kFunctionOverloadField),
                         .opsets = OpsetsOf(proto.opset_import())};
    for (const std::string& bytes : FieldsByNumber(proto, kFunctionDefaultsField)) {
      onnx::AttributeProto attribute;
      ParseMessage(bytes, attribute);
      function.defaults.push_back(Convert(attribute));
    }
    for (const auto& node : proto.node()) function.body.nodes.push_back(Convert(node));
    for (const std::string& name : proto.input()) function.body.inputs.push_back({.name = name});
    for (const std::string& name : proto.output()) function.body.outputs.push_back({.name = name});
    return function;
  }

 private:
  TensorDef Convert(const onnx::TensorProto& proto) const {
    TensorDef tensor{.name = proto.name(),
                     .element = Element{proto.data_type()},
                     .shape = {proto.dims().begin(), proto.dims().end()}};
    if (proto.has_raw_data()) tensor.data = LocateRawData(file_, proto.raw_data());
    if (tensor.data.empty()) tensor.data = TypedData(proto);
    if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
      tensor.external.emplace();
      for (const auto& entry : proto.external_data())
        (*tensor.external)[entry.key()] = entry.value();
    }
    return tensor;
  }

  TensorDef Convert(const onnx::SparseTensorProto& proto) const {
    return {.name = proto.values().name(),
            .element = Element{proto.values().data_type()},
            .shape = {proto.dims().begin(), proto.dims().end()},
            .sparse = {Convert(proto.values()), Convert(proto.indices())}};
  }

  AttributeDef Convert(const onnx::AttributeProto& proto) const {
    using Proto = onnx::AttributeProto;
    AttributeDef attribute{.name = proto.name(),
                           .reference = proto.ref_attr_name(),
                           .ints = {proto.ints().begin(), proto.ints().end()},
                           .floats = {proto.floats().begin(), proto.floats().end()},
                           .strings = {proto.strings().begin(), proto.strings().end()}};
    // Writers of proto3 leave zeros out, and the oldest writers leave the type out.
    const auto holds = [&](Proto::AttributeType type, bool present) {
      return proto.type() == type || (proto.type() == Proto::UNDEFINED && present);
    };
    if (holds(Proto::INT, proto.has_i())) attribute.ints = {proto.i()};
    if (holds(Proto::FLOAT, proto.has_f())) attribute.floats = {proto.f()};
    if (holds(Proto::STRING, proto.has_s())) attribute.strings = {proto.s()};
    if (proto.has_t()) attribute.tensor = std::make_shared<TensorDef>(Convert(proto.t()));
    if (proto.has_sparse_tensor()) {
      attribute.tensor = std::make_shared<TensorDef>(Convert(proto.sparse_tensor()));
    }
    if (proto.has_g()) attribute.graph = std::make_shared<GraphDef>(Convert(proto.g()));
    return attribute;
  }

  NodeDef Convert(const onnx::NodeProto& proto) const {
    NodeDef node{.name = proto.name(),
                 .domain = CanonicalDomain(proto.domain()),
                 .op = proto.op_type(),
                 .overload = StringByNumber(proto, kNodeOverloadField),
                 .inputs = {proto.input().begin(), proto.input().end()},
                 .outputs = {proto.output().begin(), proto.output().end()}};
    std::set<std::string> captures;
    for (const auto& attribute : proto.attribute()) {
      node.attributes.push_back(Convert(attribute));
      if (const auto& graph = node.attributes.back().graph) CollectCaptures(*graph, captures);
    }
    node.captures.assign(captures.begin(), captures.end());
    return node;
  }

  const Bytes& file_;
};

}  // namespace

ModelDef ParseModel(const Bytes& file) {
  onnx::ModelProto proto;
  ParseMessage(WithoutRawData(file.view()), proto);
  // Opsets follow the graph in the file, and all but the first two IR versions state them.
  if (!proto.has_graph() || (proto.opset_import_size() == 0 && proto.ir_version() >= 3)) {
    throw Error({.code = code::kInvalidModel,
                 .message = fmt::format("the file is cut short, or is not a model: it has no {}",
                                        proto.has_graph() ? "opset" : "graph"),
                 .hint = "check that the export or download finished"});
  }
  const ProtoConverter converter(file);
  ModelDef model{.opsets = OpsetsOf(proto.opset_import()),
                 .graph = converter.Convert(proto.graph())};
  if (proto.opset_import_size() == 0) model.opsets[""] = 1;
  for (const auto& entry : proto.metadata_props()) model.metadata[entry.key()] = entry.value();
  for (const auto& function : proto.functions()) {
    model.functions.push_back(converter.Convert(function));
    model.functions.back().opsets.insert(model.opsets.begin(), model.opsets.end());
  }
  return model;
}

}  // namespace ingot::onnx_import
