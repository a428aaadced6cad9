#include "passes/import/tflite/file.h"

#include <algorithm>
#include <cmath>

#include "passes/import/tflite/palettes.h"
#include "passes/ir/limits.h"
#include "support/diagnostic.h"

namespace ingot::tflite {
namespace {

// Field numbers of the schema's tables.
// clang-format off
struct ModelField { enum { kVersion, kCodes, kSubgraphs, kBuffers = 4, kMetadata = 6, kSignatures }; };
struct MetadataField { enum { kName, kBuffer }; };
struct SignatureField { enum { kInputs, kOutputs, kKey, kSubgraph = 4 }; };
struct TensorMapField { enum { kName, kTensor }; };
struct CodeField { enum { kOldBuiltin, kCustom, kBuiltin = 3 }; };
struct SubgraphField { enum { kTensors, kInputs, kOutputs, kOperators }; };
struct BufferField { enum { kData, kOffset, kSize }; };
struct TensorField {
  enum { kShape, kType, kBuffer, kName, kQuantization, kIsVariable, kSparsity, kSignature,
         kExternalBuffer = 10 };
};
struct QuantizationField { enum { kScale = 2, kZeroPoint, kDetailsType, kDetails, kAxis }; };
struct BlockField { enum { kScales, kZeroPoints, kSize, kShape }; };
struct OperatorField {
  enum { kCode, kInputs, kOutputs, kOptions = 4, kCustomOptions, kLargeOffset = 9, kLargeSize,
         kOptions2 = 12 };
};
// clang-format on

constexpr int32_t kCustomCode = 32;
constexpr uint8_t kBlockwiseDetails = 2;

void CheckIndex(int32_t tensor, int32_t least, size_t count) {
  if (tensor < least || tensor >= static_cast<int64_t>(count)) {
    Fail(code::kInvalidModel, "the TFLite file refers to tensor {} of {}", tensor, count);
  }
}

class Reader {
 public:
  explicit Reader(const Bytes& file)
      : file_(file),
        model_(Table::Root(file.view())),
        codes_(model_.Children(ModelField::kCodes)),
        buffers_(model_.Children(ModelField::kBuffers)) {}

  ModelFile Read() {
    if (const auto version = model_.Scalar<uint32_t>(ModelField::kVersion); version != 3) {
      Fail(code::kInvalidModel, "the TFLite file has schema version {}; only 3 exists", version);
    }
    std::vector<Subgraph> subgraphs;
    for (const Table& table : model_.Children(ModelField::kSubgraphs)) {
      Spend(1);
      subgraphs.push_back(ReadSubgraph(table));
    }
    if (subgraphs.empty()) Fail(code::kInvalidModel, "the TFLite file has no graph");
    for (const Table& entry : model_.Children(ModelField::kMetadata)) {
      if (entry.String(MetadataField::kName) != "COMPRESSION_METADATA") continue;
      const auto buffer = [&](uint32_t index) {
        Spend(1);
        return Buffer(index);
      };
      ReadPalettes(Buffer(entry.Scalar<uint32_t>(MetadataField::kBuffer)).view(), buffer,
                   subgraphs);
    }
    std::vector<Signature> signatures;
    for (const Table& table : model_.Children(ModelField::kSignatures))
      signatures.push_back(ReadSignature(table, subgraphs));
    return {std::move(subgraphs), std::move(signatures)};
  }

 private:
  // Many tables can point at one long vector, so a small file could decode to any size.
  void Spend(size_t items) {
    decoded_ += items;
    if (decoded_ > 4 * file_.size() + 65536) {
      Fail(code::kInvalidModel, "the TFLite file is damaged: its tables overlap");
    }
  }

  template <typename T>
  std::vector<T> Vector(const Table& table, int field) {
    std::vector<T> values = table.Vector<T>(field);
    Spend(values.size());
    return values;
  }

  Shape Sizes(const Table& table, int field) {
    const std::vector<int32_t> sizes = Vector<int32_t>(table, field);
    return {sizes.begin(), sizes.end()};
  }

  std::vector<int32_t> Indices(const Table& table, int field, int32_t least, size_t count) {
    std::vector<int32_t> indices = Vector<int32_t>(table, field);
    for (const int32_t index : indices) CheckIndex(index, least, count);
    return indices;
  }

  // Data that follows the FlatBuffer, as in files of more than 2 GiB. An offset of 1 means none.
  Bytes Appended(const Table& table, int offset_field, int size_field) const {
    const auto offset = table.Scalar<uint64_t>(offset_field);
    const auto size = table.Scalar<uint64_t>(size_field);
    if (offset <= 1) return {};
    if (offset > file_.size() || size > file_.size() - offset) {
      Fail(code::kInvalidModel,
           "the TFLite file is cut short: it has {} bytes, but refers to {} bytes at offset {}",
           file_.size(), size, offset);
    }
    return file_.Slice(offset, size);
  }

  Bytes Buffer(uint32_t index) const {
    if (index == 0) return {};
    if (index >= buffers_.size()) {
      Fail(code::kInvalidModel, "the TFLite file refers to buffer {} of {}", index,
           buffers_.size());
    }
    const std::string_view data = buffers_[index].String(BufferField::kData);
    if (data.empty()) return Appended(buffers_[index], BufferField::kOffset, BufferField::kSize);
    return file_.Slice(data.data() - file_.data(), data.size());
  }

  TensorInfo::Blocks ReadBlocks(const Table& table, size_t tensors) {
    TensorInfo::Blocks blocks{table.Scalar<int32_t>(BlockField::kScales),
                              table.Scalar<int32_t>(BlockField::kZeroPoints),
                              table.Scalar<int32_t>(BlockField::kSize)};
    // Writers that know no zero points leave the field out, so that it reads as tensor 0.
    if (blocks.zero_points == 0) blocks.zero_points = -1;
    CheckIndex(blocks.scales, 0, tensors);
    CheckIndex(blocks.zero_points, -1, tensors);
    if (!Vector<int32_t>(table, BlockField::kShape).empty()) blocks.size = 0;
    return blocks;
  }

  void ReadQuantization(const Table& table, size_t tensors, TensorInfo& tensor) {
    if (const auto details = table.Scalar<uint8_t>(QuantizationField::kDetailsType);
        details >= kBlockwiseDetails) {
      tensor.blocks = details == kBlockwiseDetails
                          ? ReadBlocks(table.Child(QuantizationField::kDetails), tensors)
                          : TensorInfo::Blocks{};
      return;
    }
    tensor.scales = Vector<float>(table, QuantizationField::kScale);
    tensor.zero_points = Vector<int64_t>(table, QuantizationField::kZeroPoint);
    tensor.quantized_axis = table.Scalar<int32_t>(QuantizationField::kAxis);
    // Some converters write a scale of zero for "not quantised", and one zero point for all.
    if (tensor.scales == std::vector{0.0f}) tensor.scales.clear();
    const int64_t first = tensor.zero_points.empty() ? 0 : tensor.zero_points[0];
    tensor.zero_points.resize(tensor.scales.size(), first);
  }

  TensorInfo ReadTensor(const Table& table, size_t index, size_t tensors) {
    TensorInfo tensor{.name = std::string(table.String(TensorField::kName)),
                      .type_code = table.Scalar<int8_t>(TensorField::kType),
                      .shape = Sizes(table, TensorField::kShape),
                      .signature = Sizes(table, TensorField::kSignature),
                      .data = Buffer(table.Scalar<uint32_t>(TensorField::kBuffer)),
                      .sparsity = table.Child(TensorField::kSparsity),
                      .is_variable = table.Scalar<uint8_t>(TensorField::kIsVariable) != 0};
    Spend(16 + tensor.name.size());
    if (tensor.name.empty()) tensor.name = fmt::format("tensor_{}", index);
    if (tensor.signature.size() != tensor.shape.size()) tensor.signature = tensor.shape;
    if (table.Scalar<uint32_t>(TensorField::kExternalBuffer) != 0) {
      throw Error({.code = code::kMissingFile,
                   .message = fmt::format("tensor '{}' is stored in another file", tensor.name),
                   .hint = "export the model with its weights inside the .tflite file"});
    }
    ReadQuantization(table.Child(TensorField::kQuantization), tensors, tensor);
    return tensor;
  }

  OperatorInfo ReadOperator(const Table& table, size_t tensors) {
    if (++operators_ > limits::kModelNodes) {
      Fail(code::kOverLimit, "the model has more than {} nodes", limits::kModelNodes);
    }
    Spend(16);
    const auto index = table.Scalar<uint32_t>(OperatorField::kCode);
    if (index >= codes_.size()) {
      Fail(code::kInvalidModel, "the TFLite file refers to operator code {} of {}", index,
           codes_.size());
    }
    // Codes outgrew their first field, and writers fill either or both.
    const int32_t code = std::max<int32_t>(codes_[index].Scalar<int8_t>(CodeField::kOldBuiltin),
                                           codes_[index].Scalar<int32_t>(CodeField::kBuiltin));
    OperatorInfo op{.is_custom = code == kCustomCode,
                    .inputs = Indices(table, OperatorField::kInputs, -1, tensors),
                    .outputs = Indices(table, OperatorField::kOutputs, 0, tensors),
                    .options = table.Child(OperatorField::kOptions),
                    .custom_options = table.String(OperatorField::kCustomOptions)};
    op.name = op.is_custom ? codes_[index].String(CodeField::kCustom) : BuiltinName(code);
    Spend(op.name.size());
    if (!op.options) op.options = table.Child(OperatorField::kOptions2);
    if (op.custom_options.empty()) {
      op.custom_options =
          Appended(table, OperatorField::kLargeOffset, OperatorField::kLargeSize).view();
    }
    return op;
  }

  Subgraph ReadSubgraph(const Table& table) {
    Subgraph graph;
    const std::vector<Table> tensors = table.Children(SubgraphField::kTensors);
    for (const Table& tensor : tensors) {
      graph.tensors.push_back(ReadTensor(tensor, graph.tensors.size(), tensors.size()));
    }
    graph.inputs = Indices(table, SubgraphField::kInputs, 0, graph.tensors.size());
    graph.outputs = Indices(table, SubgraphField::kOutputs, 0, graph.tensors.size());
    for (const Table& op : table.Children(SubgraphField::kOperators)) {
      graph.operators.push_back(ReadOperator(op, graph.tensors.size()));
    }
    return graph;
  }

  Signature ReadSignature(const Table& table, const std::vector<Subgraph>& subgraphs) {
    Signature signature{.key = std::string(table.String(SignatureField::kKey)),
                        .subgraph = table.Scalar<uint32_t>(SignatureField::kSubgraph)};
    Spend(16 + signature.key.size());
    if (signature.subgraph >= subgraphs.size())
      Fail(code::kInvalidModel, "the model has no subgraph {}", signature.subgraph);
    const auto read = [&](int field, std::multimap<int32_t, std::string>& names) {
      for (const Table& entry : table.Children(field)) {
        const auto tensor = entry.Scalar<int32_t>(TensorMapField::kTensor);
        CheckIndex(tensor, 0, subgraphs[signature.subgraph].tensors.size());
        Spend(4 + names.emplace(tensor, entry.String(TensorMapField::kName))->second.size());
      }
    };
    read(SignatureField::kInputs, signature.inputs);
    read(SignatureField::kOutputs, signature.outputs);
    return signature;
  }

  const Bytes& file_;
  Table model_;
  std::vector<Table> codes_, buffers_;
  size_t decoded_ = 0;
  int64_t operators_ = 0;
};

}  // namespace

ModelFile ReadModelFile(const Bytes& file) { return Reader(file).Read(); }

}  // namespace ingot::tflite
