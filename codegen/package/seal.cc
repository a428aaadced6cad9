#include "codegen/package/seal.h"

#include <zlib.h>

#include <cstring>

#include "support/digest.h"

namespace ingot {
namespace {

constexpr uint32_t kSealFormat = 0x31574749;  // "IGW1"

void DescribeLayout(const PlacedProgram& placed, Hasher& hasher) {
  const auto numbers = [&](const auto& list) {
    hasher.Field(fmt::format("{}", fmt::join(list, ",")));
  };
  const Program& program = placed.compiled->program;
  const auto refs = [&](const std::vector<Ref>& list) {
    std::vector<int64_t> places;
    for (const Ref& ref : list) {
      const auto stored = placed.weights.buffers.find(ref.buffer);
      const Buffer& buffer = program.buffers[ref.buffer];
      places.insert(places.end(),
                    {static_cast<int64_t>(buffer.space), buffer.port, ref.offset,
                     stored == placed.weights.buffers.end() ? buffer.offset : stored->second});
    }
    numbers(places);
  };
  refs(program.inputs);
  refs(program.outputs);
  for (const Step& step : program.steps) {
    hasher.Field(fmt::format("{} {} {}", static_cast<int>(step.kind), step.bytes, step.function));
    refs(step.inputs);
    refs(step.outputs);
    for (const int32_t group : step.Groups()) {
      hasher.Field(placed.compiled->layers[group].kernel->id);
      numbers(placed.weights.blocks[group]);
    }
  }
  for (const WeightLayout::State& state : placed.weights.states)
    hasher.Field(fmt::format("{} {}", state.offset, state.is_one_byte));
  numbers(placed.weights.answers);
}

}  // namespace

uint64_t LayoutId(const PlacedPrograms& programs) {
  Hasher hasher;
  for (const PlacedProgram& program : programs) DescribeLayout(program, hasher);
  uint64_t id = 0;
  std::memcpy(&id, hasher.Finish().bytes.data(), sizeof id);
  return id;
}

std::string MakeSeal(uint64_t layout_id, uint32_t& checksum) {
  uint32_t words[] = {kSealFormat, static_cast<uint32_t>(layout_id),
                      static_cast<uint32_t>(layout_id >> 32), 0, 0};
  checksum = words[3] = words[4] =
      crc32_z(checksum, reinterpret_cast<const Bytef*>(words), 3 * sizeof words[0]);
  return {reinterpret_cast<const char*>(words), sizeof words};
}

std::string SealMatches(std::string_view address, const WeightLayout& weights) {
  return fmt::format("ingot_seal_matches({}, {:#010x}u, {:#010x}u)", address,
                     static_cast<uint32_t>(weights.id), static_cast<uint32_t>(weights.id >> 32));
}

std::string WeightsAreIntact(std::string_view address, const WeightLayout& weights) {
  return fmt::format("ingot_is_intact({}, {}u)", address, weights.bytes);
}

}  // namespace ingot
