#include "tests/tflite_writer/writer.h"

#include <flatbuffers/flatbuffers.h>

#include <algorithm>

#include "passes/import/tflite/file.h"
#include "passes/ir/ops.h"

namespace ingot::test {
namespace {

using Offset = flatbuffers::Offset<void>;

int8_t TypeCode(DType type) {
  // In the order of DType.
  static constexpr int8_t kCodes[] = {6, 9, 3, 7, 16, 2, 15, 4, 12, 1, 0, 10};
  return kCodes[static_cast<int>(type)];
}

int32_t OperatorCode(const std::string& name) {
  for (int32_t code = 0; !tflite::BuiltinName(code).empty(); ++code) {
    if (tflite::BuiltinName(code) == name) return code;
  }
  return OperatorCode("CUSTOM");
}

class FileWriter {
 public:
  // Constants follow the FlatBuffer from `appendix_offset`, unless that is zero.
  explicit FileWriter(uint64_t appendix_offset) : appendix_offset_(appendix_offset) {
    out_.ForceDefaults(true);
    buffers_.push_back(WriteTable({}));
  }

  std::string Write(const std::vector<TfliteGraph>& graphs) {
    std::vector<Offset> subgraphs;
    std::vector<Offset> signatures;
    for (const TfliteGraph& graph : graphs) {
      if (!graph.signature.empty()) {
        signatures.push_back(WriteTable({WriteNames("x", graph.inputs),
                                         WriteNames("y", graph.outputs),
                                         Text(graph.signature),
                                         {},
                                         static_cast<int32_t>(subgraphs.size())}));
      }
      subgraphs.push_back(WriteGraph(graph));
    }
    out_.Finish(
        WriteTable(
            {3, List(codes_), List(subgraphs), {}, List(buffers_), {}, {}, List(signatures)}),
        "TFL3");
    return {reinterpret_cast<const char*>(out_.GetBufferPointer()), out_.GetSize()};
  }

  const std::string& appendix() const { return appendix_; }

 private:
  using Field = std::variant<std::monostate, int8_t, int32_t, int64_t, uint64_t, float, Offset>;

  Offset WriteTable(const std::vector<Field>& fields) {
    const auto start = out_.StartTable();
    for (size_t i = 0; i < fields.size(); ++i) {
      const auto slot = flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(i));
      std::visit(Overloaded{[](std::monostate) {}, [&](Offset at) { out_.AddOffset(slot, at); },
                            [&](auto number) { out_.AddElement(slot, number, {}); }},
                 fields[i]);
    }
    return out_.EndTable(start);
  }

  template <typename T>
  Offset List(const std::vector<T>& values) {
    return out_.CreateVector(values).Union();
  }
  Offset Text(const std::string& text) { return out_.CreateString(text).Union(); }
  Offset Sizes(const Shape& shape) {
    return List(std::vector<int32_t>(shape.begin(), shape.end()));
  }

  int32_t WriteBuffer(const std::string& data) {
    if (data.empty()) return 0;
    if (appendix_offset_ == 0) {
      out_.ForceVectorAlignment(data.size(), 1, 16);
      buffers_.push_back(WriteTable({List(std::vector<uint8_t>(data.begin(), data.end()))}));
    } else {
      buffers_.push_back(WriteTable({{}, appendix_offset_ + appendix_.size(), data.size()}));
      appendix_ += data;
    }
    return static_cast<int32_t>(buffers_.size() - 1);
  }

  Offset WriteTensor(const TfliteTensor& t) {
    std::vector<int64_t> zero_points = t.zero_points;
    zero_points.resize(t.scales.size());
    constexpr int8_t kBlockwise = 2;
    const Offset quantization =
        t.block_size > 0
            ? WriteTable(
                  {{}, {}, {}, {}, kBlockwise, WriteTable({t.block_scales, -1, t.block_size})})
            : WriteTable({{}, {}, List(t.scales), List(zero_points), {}, {}, t.quantized_axis});
    const int8_t type = t.type_code < 0 ? TypeCode(t.type.dtype) : static_cast<int8_t>(t.type_code);
    return WriteTable({Sizes(t.type.shape),
                       type,
                       WriteBuffer(t.data),
                       Text(t.name),
                       quantization,
                       int8_t{t.is_variable},
                       {},
                       Sizes(t.signature)});
  }

  Offset WriteOperator(const TfliteOperator& op) {
    std::vector<Field> options;
    for (const TfliteOption& option : op.options) {
      options.push_back(
          std::visit(Overloaded{[&](const std::string& text) -> Field { return Text(text); },
                                [&](const std::vector<int32_t>& v) -> Field { return List(v); },
                                [&](const std::vector<int64_t>& v) -> Field { return List(v); },
                                [](auto number) -> Field { return number; }},
                     option));
    }
    const int32_t code = OperatorCode(op.name);
    const Field custom = tflite::BuiltinName(code) == op.name ? Field() : Text(op.name);
    codes_.push_back(WriteTable({static_cast<int8_t>(std::min(code, 127)), custom, 1, code}));
    return WriteTable({static_cast<int32_t>(codes_.size() - 1), List(op.inputs), List(op.outputs),
                       static_cast<int8_t>(op.options_type), WriteTable(options),
                       Text(op.custom_options)});
  }

  Offset WriteNames(const std::string& stem, const std::vector<int32_t>& tensors) {
    std::vector<Offset> names;
    for (const int32_t tensor : tensors)
      names.push_back(WriteTable({Text(stem + std::to_string(names.size())), tensor}));
    return List(names);
  }

  Offset WriteGraph(const TfliteGraph& graph) {
    std::vector<Offset> tensors, operators;
    for (const TfliteTensor& tensor : graph.tensors) tensors.push_back(WriteTensor(tensor));
    for (const TfliteOperator& op : graph.operators) operators.push_back(WriteOperator(op));
    return WriteTable({List(tensors), List(graph.inputs), List(graph.outputs), List(operators)});
  }

  flatbuffers::FlatBufferBuilder out_;
  uint64_t appendix_offset_;
  std::string appendix_;
  std::vector<Offset> buffers_, codes_;
};

}  // namespace

int32_t TfliteGraph::Add(TfliteTensor tensor) {
  tensors.push_back(std::move(tensor));
  return static_cast<int32_t>(tensors.size() - 1);
}

int32_t TfliteGraph::Input(TfliteTensor tensor) {
  return inputs.emplace_back(Add(std::move(tensor)));
}

int32_t TfliteGraph::Const(const Tensor& contents, std::vector<float> scales, int quantized_axis) {
  return Add({.type = contents.type(),
              .scales = std::move(scales),
              .quantized_axis = quantized_axis,
              .data = std::string(contents.bytes().view())});
}

int32_t TfliteGraph::Ints(const std::vector<int64_t>& values) {
  return Const(Tensor::FromInts({DType::kI32, {static_cast<int64_t>(values.size())}}, values));
}

int32_t TfliteGraph::Apply(TfliteOperator op, TfliteTensor result) {
  op.outputs = {Add(std::move(result))};
  return operators.emplace_back(std::move(op)).outputs[0];
}

std::string WriteTflite(const std::vector<TfliteGraph>& graphs, bool append_buffers) {
  if (!append_buffers) return FileWriter(0).Write(graphs);
  // The FlatBuffer's size does not depend on the offsets that it holds.
  FileWriter writer(FileWriter(2).Write(graphs).size());
  const std::string flatbuffer = writer.Write(graphs);
  return flatbuffer + writer.appendix();
}

}  // namespace ingot::test
