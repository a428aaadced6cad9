#include "codegen/package/weights.h"

#include <zlib.h>

#include <deque>
#include <future>
#include <thread>
#include "codegen/loops/c_writer.h"
#include "codegen/package/seal.h"
#include "support/diagnostic.h"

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

// Gives the blocks of a program's layers in order, while other cores make those that come next.
class BlocksAhead {
 public:
  explicit BlocksAhead(const CompiledProgram& compiled) {
    for (const Layer& layer : compiled.layers) {
      for (const PackedBlock& block : layer.blocks) blocks_.push_back(&block);
    }
  }

  Bytes Next() {
    constexpr int64_t kWorthAThread = 128 << 10, kMostBytesAhead = 64 << 20;
    for (size_t next = taken_ + made_.size(); next < blocks_.size(); ++next) {
      const PackedBlock& block = *blocks_[next];
      if (!made_.empty() && (threads_ > cores_ || bytes_ + block.bytes > kMostBytesAhead)) break;
      const bool is_large = block.bytes >= kWorthAThread;
      const auto policy =
          is_large ? std::launch::async | std::launch::deferred : std::launch::deferred;
      made_.push_back(std::async(policy, std::cref(block.make)));
      threads_ += is_large ? 1 : 0;
      bytes_ += block.bytes;
    }
    const int64_t bytes = blocks_[taken_++]->bytes;
    threads_ -= bytes >= kWorthAThread ? 1 : 0;
    bytes_ -= bytes;
    Bytes data = made_.front().get();
    made_.pop_front();
    return data;
  }

 private:
  const unsigned cores_ = std::thread::hardware_concurrency();
  std::vector<const PackedBlock*> blocks_;
  size_t taken_ = 0;
  std::deque<std::future<Bytes>> made_;
  unsigned threads_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace

void WeightStream::Write(std::string_view data) {
  // To zlib, a null pointer asks for the initial value.
  if (data.empty()) return;
  checksum_ = crc32_z(checksum_, reinterpret_cast<const Bytef*>(data.data()), data.size());
  append_(data);
  bytes_ += std::ssize(data);
}

void WeightStream::PadTo(int64_t size) { Write(std::string(size - bytes_, '\0')); }

int64_t WeightStream::Store(const PackedBlock& block, const Bytes& data, int64_t overread) {
  if (data.size() != block.bytes) {
    Fail(code::kInternal, "a packed block has {} bytes, not the {} promised", data.size(),
         block.bytes);
  }
  const int64_t offset = RoundUp(bytes_, block.alignment);
  if (block.bytes >= smallest_shared_ && overread == 0) {
    const std::string sample = Substitute("$0:$1$2", block.bytes, data.view().substr(0, 64),
                                          data.view().substr(data.size() / 2, 64));
    for (auto [it, end] = by_sample_.equal_range(sample); it != end; ++it) {
      const Stored& earlier = it->second;
      if (earlier.offset % block.alignment == 0 && earlier.block.make().view() == data.view())
        return earlier.offset;
    }
    // A few candidates per sample keep the comparisons linear, even for blocks that are mostly
    // zero.
    if (by_sample_.count(sample) < 4) by_sample_.emplace(sample, Stored{block, offset});
  }
  PadTo(offset);
  Write(data.view());
  PadTo(bytes_ + overread);
  return offset;
}

WeightLayout WeightStream::Add(const CompiledProgram& compiled) {
  const bool replaceable = compiled.api.has_replaceable_weights();
  smallest_shared_ = replaceable ? kSmallestSharedIfReplaceable : kSmallestShared;
  WeightLayout layout;
  BlocksAhead ahead(compiled);
  for (const Layer& layer : compiled.layers) {
    const int64_t before = bytes_;
    std::vector<int64_t>& offsets = layout.blocks.emplace_back();
    for (const PackedBlock& block : layer.blocks) offsets.push_back(Store(block, ahead.Next(), 0));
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
  append_(MakeSeal(id, checksum_));
  bytes_ += kSealBytes;
  for (PlacedProgram& program : programs) {
    program.weights.bytes = bytes_;
    program.weights.id = id;
  }
}

}  // namespace ingot
