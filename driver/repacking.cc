#include "driver/repacking.h"

#include <algorithm>

#include "support/plain_data.h"

namespace ingot {
namespace {

constexpr int64_t kLeastRepackedBytes = 16 << 10;  // Packing less is as quick as looking it up.

// Emitter::Pack is a function of the kernel's key, and of the values that the key leaves out.
// Empty for a layer with narrow weights, whose form is no part of their content.
std::string PackingKeyOf(const KernelKey& kernel, const Graph& group) {
  Hasher hasher;
  hasher.Field(kernel.digest().raw());
  for (const Node& node : group.nodes) {
    const auto add_values = [&](const auto& op) {
      if constexpr (requires { op.values; }) hasher.Field(EncodePlain(op.values));
    };
    std::visit(add_values, node.op);
    hasher.Field(EncodePlain(node.operands));
  }
  for (const ValueInfo& value : group.values) {
    if (value.constant && value.constant->narrow() != nullptr) return "";
    hasher.Field(value.is_stored() ? value.constant->ContentId() : "");
  }
  return std::string(hasher.Finish().raw());
}

void TakeEarlierBlocks(const std::vector<int64_t>& offsets, const Bytes& file,
                       std::vector<PackedBlock>& blocks) {
  if (offsets.size() != blocks.size()) return;
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (offsets[i] < 0 || offsets[i] > std::ssize(file) - blocks[i].bytes) continue;
    blocks[i].make = [slice = file.Slice(offsets[i], blocks[i].bytes)] { return slice; };
  }
}

}  // namespace

Repacking::Repacking(const Programs& programs, Compilation& c) {
  if (!programs.front()->incbin) return;
  const std::optional<EarlierWeights> earlier = c.host.FindWeights();
  if (!earlier) return;
  for (const KernelChoice& choice : c.kernels.choices()) {
    for (const KernelChoice::Call& call : choice.calls) {
      std::vector<PackedBlock>& blocks = call.compiled->layers[call.layer].blocks;
      const auto is_large = [](const PackedBlock& block) {
        return block.bytes >= kLeastRepackedBytes;
      };
      if (std::ranges::none_of(blocks, is_large)) continue;
      std::string key =
          PackingKeyOf(choice.current().use.key, call.compiled->program.groups[call.layer]);
      if (key.empty()) continue;
      if (const auto found = earlier->index.find(key); found != earlier->index.end()) {
        TakeEarlierBlocks(found->second, earlier->file, blocks);
      }
      keys_.emplace_back(call, std::move(key));
    }
  }
}

PackingIndex Repacking::Index(const PlacedPrograms& placed) const {
  PackingIndex index;
  for (const auto& [call, key] : keys_) {
    const auto program = std::ranges::find(placed, call.compiled, &PlacedProgram::compiled);
    if (program != placed.end()) index[key] = program->weights.blocks[call.layer];
  }
  return index;
}

}  // namespace ingot
