#include "codegen/package/weights.h"

#include <zlib.h>

#include "codegen/package/seal.h"
#include "support/digest.h"
#include "support/plain_data.h"

namespace ingot {
namespace {

// Smaller blocks are equal by chance, and sharing them would move the rest at each retraining.
constexpr int64_t kSmallestShared = 256;
// So are tables of activations, at times, and then new weights would not fit the old code.
constexpr int64_t kSmallestSharedIfReplaceable = 4096;

PackedBlock QuantizationBlock(const Model& model) {
  std::string bytes;
  for (const std::vector<Port>* ports : {&model.inputs, &model.outputs}) {
    for (const Port& port : *ports) {
      const Port::Quantization given = port.quantization.value_or(Port::Quantization{1, 0});
      const struct {
        float scale;
        int32_t zero_point;
      } entry{static_cast<float>(given.scale), static_cast<int32_t>(given.zero_point)};
      bytes.append(reinterpret_cast<const char*>(&entry), sizeof entry);
    }
  }
  return BlockOf(std::move(bytes));
}

}  // namespace

void WeightStream::PadTo(int64_t size) {
  const std::string zeros(size - bytes_, '\0');
  checksum_ = crc32_z(checksum_, reinterpret_cast<const Bytef*>(zeros.data()), zeros.size());
  writer_.append(zeros);
  bytes_ = size;
}

int64_t WeightStream::Store(const PackedBlock& block, const MadeBlock& made, int64_t overread) {
  const int64_t offset = RoundUp(bytes_, block.alignment);
  if (block.bytes >= smallest_shared_ && overread == 0) {
    for (auto [it, end] = by_fingerprint_.equal_range(made.summary.fingerprint); it != end; ++it) {
      const Stored& earlier = it->second;
      if (earlier.offset % block.alignment != 0) continue;
      if (!made.key.empty() && made.key == earlier.key) return earlier.offset;
      if (earlier.block.make().view() == (made.data ? *made.data : block.make()).view())
        return earlier.offset;
    }
    by_fingerprint_.emplace(made.summary.fingerprint, Stored{block, made.key, offset});
  }
  PadTo(offset);
  const bool is_apart = block.bytes >= smallest_apart_;
  if (is_apart) writer_.EndBlock("", "");
  if (made.data) {
    writer_.append(made.data->view());
    if (is_apart) writer_.EndBlock(made.key, EncodePlain(made.summary));
  } else {
    writer_.Repeat(made.key);
  }
  checksum_ = crc32_combine(checksum_, made.summary.checksum, block.bytes);
  contents_ += EncodePlain(offset) + made.summary.fingerprint;
  bytes_ += block.bytes;
  PadTo(bytes_ + overread);
  return offset;
}

std::string WeightStream::ContentName() const { return Digest::Of(contents_).Hex().substr(0, 32); }

WeightLayout WeightStream::Add(const CompiledProgram& compiled) {
  const bool replaceable = compiled.api.has_replaceable_weights();
  smallest_shared_ = replaceable ? kSmallestSharedIfReplaceable : kSmallestShared;
  WeightLayout layout;
  LayerBlocks blocks(compiled, writer_);
  smallest_apart_ = blocks.smallest_apart();
  for (const Layer& layer : compiled.layers) {
    const int64_t before = bytes_;
    std::vector<int64_t>& offsets = layout.blocks.emplace_back();
    for (const PackedBlock& block : layer.blocks) offsets.push_back(Store(block, blocks.Next(), 0));
    layout.layer_bytes.push_back(bytes_ - before);
  }
  for (const Step& step : compiled.program.steps) {
    for (const Ref& input : step.inputs) {
      const Buffer& buffer = compiled.program.buffers[input.buffer];
      if (buffer.space != Space::kWeights || layout.buffers.contains(input.buffer)) continue;
      PackedBlock block = BlockOf(*buffer.constant);
      block.alignment = buffer.alignment;
      layout.buffers[input.buffer] = Store(block, buffer.overread);
    }
  }
  for (const Constant& state : compiled.model.states) {
    const Bytes data = state.Load().bytes();
    const bool uniform =
        data.empty() || data.view().find_first_not_of(data.view()[0]) == std::string_view::npos;
    layout.states.push_back(
        {Store(uniform ? BlockOf(std::string(data.view().substr(0, 1)), 1) : BlockOf(state)),
         uniform});
  }
  if (compiled.self_test) {
    for (const Constant& answer : *compiled.self_test)
      layout.answers.push_back(Store(BlockOf(answer)));
  }
  if (replaceable) layout.quantization = Store(QuantizationBlock(compiled.model));
  layout.bytes = bytes_;
  return layout;
}

void WeightStream::Seal(PlacedPrograms& programs) {
  PadTo(RoundUp(bytes_, 4));
  const uint64_t id = LayoutId(programs);
  writer_.append(MakeSeal(id, checksum_));
  bytes_ += kSealBytes;
  for (PlacedProgram& program : programs) {
    program.weights.bytes = bytes_;
    program.weights.id = id;
  }
}

}  // namespace ingot
