// TensorFlow Lite Micro's compressed constants: the operator TFLM_DECODE, and the metadata that
// came before it.
#include "passes/import/tflite/palettes.h"

#include <cstring>

#include "passes/import/tflite/operator.h"
#include "passes/ir/infer.h"
#include "passes/ir/narrow.h"

namespace ingot::tflite {
namespace {

// A channel is the first or the last axis, and has a table of its own if it has a scale of its own.
int64_t TablesOf(const TensorInfo& tensor) {
  return std::max<int64_t>(std::ssize(tensor.scales), 1);
}

Value DecodeOperator(Operator& op) {
  enum { kMethod, kVersion, kMethodVersion = 4, kBits, kTableSize, kHeaderBytes = 16 };
  op.Require(op.inputs() == 2 * op.outputs(), "each result needs its indices and its tables");
  for (int i = 0; i < op.outputs(); ++i) {
    const Bytes &indices = op.InInfo(2 * i).data, &tables = op.InInfo(2 * i + 1).data;
    if (indices.empty() || tables.empty()) op.Unsupported("inputs that are not constants");
    op.Require(tables.size() >= kHeaderBytes, "its tables have no header");
    const auto header = [&](int at) { return static_cast<uint8_t>(tables.view()[at]); };
    if (header(kMethod) != 0) op.Unsupported("a method other than look-up tables");
    if (header(kVersion) != 1 || header(kMethodVersion) != 1)
      op.Unsupported("a version other than 1");
    const Palette palette{tables.Slice(kHeaderBytes, tables.size() - kHeaderBytes),
                          header(kBits) & 7, header(kTableSize)};
    const Constant decoded = Depaletted(op.OutInfo(i), indices, palette);
    op.SetOut(i, Held(op.builder().Const(decoded), op.OutInfo(i)));
  }
  return {};
}

}  // namespace

Constant Depaletted(const TensorInfo& tensor, const Bytes& indices, const Palette& palette) {
  const TensorType type{tensor.dtype(), tensor.shape};
  CheckType(type);
  const int64_t tables = TablesOf(tensor), size = SizeOf(type.dtype), count = type.elements();
  const bool is_last = tables > 1 && tensor.quantized_axis == type.rank() - 1;
  const auto require = [&](bool holds) {
    if (!holds)
      Fail(code::kInvalidModel, "the palette of tensor '{}' does not fit it", tensor.name);
  };
  require(palette.bits >= 1 && palette.bits <= 7 &&
          std::ssize(indices) * 8 >= count * palette.bits &&
          std::ssize(palette.values) >= tables * palette.size * size && tensor.packed_bits() == 0 &&
          (tables == 1 || (type.rank() > 0 && (is_last || tensor.quantized_axis == 0) &&
                           type.shape[tensor.quantized_axis] == tables)));
  Tensor values = Tensor::Build<char>(type, [&](char* out) {
    // Indices follow each other from the highest bit of a byte down.
    uint32_t window = 0;
    for (int64_t i = 0, next = 0, held = 0; i < count; ++i) {
      if (held < palette.bits) {
        window = window << 8 | static_cast<uint8_t>(indices.data()[next++]);
        held += 8;
      }
      held -= palette.bits;
      const int64_t index = window >> held & ((1 << palette.bits) - 1);
      const int64_t table = is_last ? i % tables : i / (count / tables);
      require(index < palette.size);
      std::memcpy(out + i * size, palette.values.data() + (table * palette.size + index) * size,
                  size);
    }
  });
  if (type.dtype == DType::kBool)
    values = Tensor::FromInts(type, Tensor({DType::kU8, type.shape}, values.bytes()).ToInts());
  const Constant constant(std::move(values));
  return type.dtype == DType::kI8 ? constant.WithNarrow({NarrowForm::Kind::kPalette, palette.bits})
                                  : constant;
}

void ReadPalettes(std::string_view metadata, const std::function<Bytes(uint32_t)>& buffer,
                  std::vector<Subgraph>& subgraphs) {
  enum { kVersion, kSubgraphs };
  enum { kTensor, kValues, kBits };
  const Table root = Table::Root(metadata);
  const std::vector<Table> graphs = root.Children(kSubgraphs);
  if (root.Scalar<uint32_t>(kVersion, 1) > 1 || graphs.size() > subgraphs.size())
    Fail(code::kInvalidModel,
         "the compression metadata is of a newer version, or of another model");
  for (size_t i = 0; i < graphs.size(); ++i) {
    for (const Table& entry : graphs[i].Children(0)) {
      const auto index = entry.Scalar<uint32_t>(kTensor);
      if (index >= subgraphs[i].tensors.size())
        Fail(code::kInvalidModel, "the compression metadata names tensor {}, which does not exist",
             index);
      TensorInfo& tensor = subgraphs[i].tensors[index];
      const Bytes values = buffer(entry.Scalar<uint32_t>(kValues));
      tensor.palette = {values, entry.Scalar<uint8_t>(kBits),
                        std::ssize(values) / SizeOf(tensor.dtype()) / TablesOf(tensor)};
    }
  }
}

std::span<const Row> PaletteRows() {
  static constexpr Row kRows[] = {{.name = "TFLM_DECODE",
                                   .types = kAny,
                                   .import = DecodeOperator,
                                   .limits = "Look-up tables, on constants",
                                   .is_custom = true}};
  return kRows;
}

}  // namespace ingot::tflite
