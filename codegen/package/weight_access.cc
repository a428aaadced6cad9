#include "codegen/package/weight_access.h"

#include <algorithm>

#include "codegen/package/seal.h"
#include "codegen/package/shared_scratch.h"
#include "codegen/package/weights_source.h"

namespace ingot {
namespace {

// init checks the weights in pieces of the staging area's size.
constexpr int64_t kLeastStaging = 256;

// A block of a layer, or else a constant that a step reads as an input.
struct StagedBlock {
  int32_t group = -1;
  size_t index = 0;
  BufferId buffer = -1;
  int64_t bytes = 0, place = 0;
};

std::vector<StagedBlock> StagedBlocks(const CompiledProgram& compiled, const Step& step) {
  std::vector<StagedBlock> blocks;
  int64_t end = 0;
  const auto add = [&](StagedBlock block, int alignment) {
    block.place = RoundUp(end, alignment);
    end = block.place + block.bytes;
    blocks.push_back(block);
  };
  for (const int32_t group : step.Groups()) {
    const std::vector<PackedBlock>& own = compiled.layers[group].blocks;
    for (size_t i = 0; i < own.size(); ++i)
      add({.group = group, .index = i, .bytes = own[i].bytes}, own[i].alignment);
  }
  for (const Ref& input : step.inputs) {
    const Buffer& buffer = compiled.program.buffers[input.buffer];
    if (buffer.space != Space::kWeights) continue;
    add({.buffer = input.buffer, .bytes = buffer.type.bytes() + buffer.overread},
        std::max(buffer.alignment, 8));
  }
  return blocks;
}

constexpr std::string_view kAdoptBlob =
    R"(const uint8_t* weights = config ? (const uint8_t*)config->weights : 0;
WEIGHTS = 0;
if (weights && config->weights_bytes < ${prefix}_WEIGHTS_BYTES) $refusal
#ifndef ${prefix}_NO_BUILT_IN_WEIGHTS
if (!weights) weights = $built_in;
#endif
if (!weights || (uintptr_t)weights % ${prefix}_ARENA_ALIGN != 0) $refusal
if (!$belong || !$intact) $refusal
WEIGHTS = (uint8_t*)weights;)";

constexpr std::string_view kBuiltInReader = R"(
#ifndef ${prefix}_NO_BUILT_IN_WEIGHTS
static int32_t read_built_in(void* context, uint32_t offset, void* to, uint32_t bytes) {
  (void)context;
  memcpy(to, $built_in + offset, bytes);
  return 0;
}
#endif)";

constexpr std::string_view kAdoptReader =
    R"(${name}_weight_reader reader = config ? config->read_weights : 0;
uint32_t seal[$seal_words];
READ_WEIGHTS = 0;
READ_CONTEXT = config ? config->context : 0;
#ifndef ${prefix}_NO_BUILT_IN_WEIGHTS
if (!reader) reader = read_built_in;
#endif
if (!reader || reader(READ_CONTEXT, $seal, seal, sizeof seal) != 0) $refusal
if (!$belong) $refusal
if (!ingot_reads_intact(reader, READ_CONTEXT, $bytes, seal, $staging, $staging_bytes)) $refusal
READ_WEIGHTS = reader;)";

}  // namespace

int64_t StagingBytes(const CompiledProgram& compiled) {
  if (compiled.api.weights != WeightsForm::kCallback) return 0;
  int64_t most = kLeastStaging;
  for (const Step& step : compiled.program.steps) {
    for (const StagedBlock& block : StagedBlocks(compiled, step))
      most = std::max(most, block.place + block.bytes);
  }
  return RoundUp(most, compiled.target.alignment());
}

WeightAccess::WeightAccess(const CompiledProgram& compiled, const WeightLayout& weights)
    : compiled_(compiled),
      weights_(weights),
      refusal_(Substitute("return $0_ERROR_WEIGHTS;", compiled.MacroPrefix())) {
  if (compiled.api.weights == WeightsForm::kCallback)
    staging_ = ArenaPlaces(compiled).Of(compiled.staging_offset, kLeastStaging);
}

void WeightAccess::WriteDeclarations(CWriter& c) const {
  const std::string built_in = WeightsAddress(compiled_, weights_.bytes);
  c.Line("\n$0", WeightsDeclaration(compiled_, weights_.bytes));
  if (!compiled_.api.has_replaceable_weights()) c.Line("#define WEIGHTS ($0)", built_in);
  if (compiled_.api.weights == WeightsForm::kCallback)
    c.Line(kBuiltInReader, "prefix"_a = compiled_.MacroPrefix(), "built_in"_a = built_in);
}

void WeightAccess::WriteAdoption(CWriter& c) const {
  const std::string seal = std::to_string(weights_.bytes - kSealBytes);
  if (compiled_.api.weights == WeightsForm::kBlob) {
    c.Line(kAdoptBlob, "prefix"_a = compiled_.MacroPrefix(), "refusal"_a = refusal_,
           "built_in"_a = WeightsAddress(compiled_, weights_.bytes),
           "belong"_a = SealMatches("weights + " + seal, weights_),
           "intact"_a = WeightsAreIntact("weights", weights_));
  } else if (compiled_.api.weights == WeightsForm::kCallback) {
    c.Line(kAdoptReader, "name"_a = compiled_.name, "prefix"_a = compiled_.MacroPrefix(),
           "refusal"_a = refusal_, "seal"_a = seal, "seal_words"_a = kSealBytes / 4,
           "belong"_a = SealMatches("seal", weights_), "bytes"_a = weights_.bytes,
           "staging"_a = staging_, "staging_bytes"_a = StagingBytes(compiled_));
  } else {
    WriteCheck(c);
  }
}

// Runs check too, since many callers ignore what init returns.
void WeightAccess::WriteCheck(CWriter& c) const {
  if (compiled_.api.weights == WeightsForm::kCallback)
    return c.Line("if (!READ_WEIGHTS) $0", refusal_);
  if (compiled_.api.weights == WeightsForm::kBlob) c.Line("if (!WEIGHTS) $0", refusal_);
  c.Line("if (!$belong) $refusal",
         "belong"_a = SealMatches(Address(weights_.bytes - kSealBytes), weights_),
         "refusal"_a = refusal_);
}

void WeightAccess::WriteCopy(CWriter& c, std::string_view to, std::string_view offset,
                             int64_t bytes) const {
  c.Line(compiled_.api.weights == WeightsForm::kCallback
             ? "if (READ_WEIGHTS(READ_CONTEXT, $offset, $to, $bytes) != 0) $refusal"
             : "memcpy($to, WEIGHTS + $offset, $bytes);",
         "to"_a = to, "offset"_a = offset, "bytes"_a = bytes, "refusal"_a = refusal_);
}

void WeightAccess::WriteQuantizationFunctions(CWriter& c) const {
  if (weights_.quantization < 0) return;
  int64_t offset = weights_.quantization;
  for (const bool inputs : {true, false}) {
    const size_t count = (inputs ? compiled_.model.inputs : compiled_.model.outputs).size();
    c.Line("");
    c.Block(Substitute("int32_t ${name}_${kind}_quantization(void* memory, int index, "
                       "${name}_quantization* result)",
                       "name"_a = compiled_.name, "kind"_a = inputs ? "input" : "output"),
            [&] {
              c.Line("uint8_t* const arena = (uint8_t*)memory;");
              c.Line("if (index < 0 || index >= $count) return ${prefix}_ERROR_INDEX;",
                     "count"_a = count, "prefix"_a = compiled_.MacroPrefix());
              WriteCheck(c);
              WriteCopy(c, "result", Substitute("($0 + 8 * (uint32_t)index)", offset), 8);
              c.Line("return $0_OK;", compiled_.MacroPrefix());
            });
    offset += 8 * static_cast<int64_t>(count);
  }
}

void WeightAccess::WriteFetch(CWriter& c, const Step& step) {
  if (compiled_.api.weights != WeightsForm::kCallback) return;
  staged_.clear();
  for (const StagedBlock& block : StagedBlocks(compiled_, step)) {
    const int64_t offset = block.buffer >= 0 ? weights_.buffers.at(block.buffer)
                                             : weights_.blocks[block.group][block.index];
    if (block.bytes == 0 || !staged_.emplace(offset, block.place).second) continue;
    WriteCopy(c, Staging(block.place), std::to_string(offset), block.bytes);
  }
}

std::string WeightAccess::Address(int64_t offset, int64_t within) const {
  if (compiled_.api.weights != WeightsForm::kCallback)
    return Substitute("WEIGHTS + $0", offset + within);
  const auto found = staged_.find(offset);  // An empty block is not fetched.
  return Staging(found == staged_.end() ? 0 : found->second + within);
}

std::string WeightAccess::Staging(int64_t within) const {
  return fmt::format("{} + {}", staging_, within);
}

}  // namespace ingot
