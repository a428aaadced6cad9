#include "codegen/package/layer_blocks.h"

#include <libdeflate.h>

#include <algorithm>

#include "codegen/package/packing_key.h"
#include "support/chunker.h"
#include "support/plain_data.h"

namespace ingot {
namespace {

constexpr int64_t kLeastKeptBytes = 64 << 10;  // Packing less is as quick as keeping it.
constexpr int64_t kMostKeptBlocks = 256;       // Each may be an open file of the daemon's.
constexpr int64_t kWorthAThread = 256 << 10;
constexpr int64_t kMostBytesAhead = 48 << 20;

}  // namespace

MadeBlock MadeBlock::Of(const PackedBlock& block, std::string key) {
  Bytes data = block.make();
  if (data.size() != block.bytes) {
    Fail(code::kInternal, "a packed block has {} bytes, not the {} promised", data.size(),
         block.bytes);
  }
  BlockSummary summary{libdeflate_crc32(0, data.data(), data.size()),
                       Fingerprinter::Of(data.view())};
  return {std::move(key), std::move(summary), std::move(data)};
}

LayerBlocks::LayerBlocks(const CompiledProgram& compiled, BlockWriter& writer) {
  std::vector<int64_t> sizes;
  for (const Layer& layer : compiled.layers) {
    for (const PackedBlock& block : layer.blocks) {
      orders_.push_back({&block});
      sizes.push_back(block.bytes);
    }
  }
  std::ranges::sort(sizes, std::greater());
  smallest_apart_ =
      std::max(kLeastKeptBytes, sizes.size() > kMostKeptBlocks ? sizes[kMostKeptBlocks] + 1 : 0);
  if (writer.keeps_blocks()) RecallKept(compiled, writer);

  int64_t work = 0;
  for (Order& order : orders_) {
    order.make = std::packaged_task<MadeBlock()>([&order] {
      if (order.note.empty()) return MadeBlock::Of(*order.block, order.key);
      return MadeBlock{order.key, DecodePlain<BlockSummary>(order.note)};
    });
    order.made = order.make.get_future();
    work += order.cost();
  }
  for (size_t left = std::min<size_t>(helpers_.most(), work / kWorthAThread); left > 0; --left)
    helpers_.Start([this] { MakeAhead(); });
}

LayerBlocks::~LayerBlocks() {
  const Lock lock(mutex_);
  started_ = orders_.size();
}

void LayerBlocks::RecallKept(const CompiledProgram& compiled, BlockWriter& writer) {
  struct Place {
    size_t layer, block;
    Order* order;
  };
  std::vector<Place> places;
  Order* order = orders_.data();
  for (size_t layer = 0; layer < compiled.layers.size(); ++layer) {
    for (size_t block = 0; block < compiled.layers[layer].blocks.size(); ++block, ++order) {
      if (order->block->bytes >= smallest_apart_) places.push_back({layer, block, order});
    }
  }
  std::vector<int64_t> bytes(places.size());
  std::ranges::transform(places, bytes.begin(),
                         [](const Place& place) { return place.order->block->bytes; });
  ForEachInParallel(bytes, [&](size_t i) {
    const auto [layer, block, place] = places[i];
    place->key = PackingKeyOf(compiled.layers[layer], compiled.program.groups[layer]);
    if (!place->key.empty()) place->key += std::to_string(block);
  });
  std::erase_if(places, [](const Place& place) { return place.order->key.empty(); });
  if (places.empty()) return;
  std::vector<std::string> keys;
  for (const Place& place : places) keys.push_back(place.order->key);
  const std::vector<std::string> notes = writer.Recall(keys);
  for (size_t i = 0; i < places.size(); ++i) places[i].order->note = notes.at(i);
}

void LayerBlocks::MakeAhead() {
  while (true) {
    Order* order = nullptr;
    {
      const Lock lock(mutex_);
      lock.Await([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
        return started_ == orders_.size() ||
               bytes_ahead_ + orders_[started_].cost() <= kMostBytesAhead;
      });
      if (started_ == orders_.size()) return;
      order = &orders_[started_++];
      bytes_ahead_ += order->cost();
    }
    order->make();
  }
}

MadeBlock LayerBlocks::Next() {
  Order& order = orders_[taken_++];
  bool is_started = true;
  if (const Lock lock(mutex_); started_ < taken_) {
    is_started = false;
    started_ = taken_;
    bytes_ahead_ += order.cost();
  }
  if (!is_started) order.make();
  MadeBlock made = order.made.get();
  const Lock lock(mutex_);
  bytes_ahead_ -= order.cost();
  return made;
}

}  // namespace ingot
