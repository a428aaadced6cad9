#include "codegen/package/arena_head.h"

namespace ingot {
namespace {

struct HeadSlot {
  bool is_wanted;
  std::string_view macro;
  std::string type;
  int64_t bytes = 8;
};

std::vector<HeadSlot> HeadSlots(const CompiledProgram& compiled) {
  const ApiOptions& api = compiled.api;
  const bool reads = api.weights == WeightsForm::kCallback;
  std::vector<HeadSlot> slots = {
      {api.fast_arena > 0, "FAST_ARENA", "uint8_t*"},
      {api.shared_scratch, "SCRATCH", "uint8_t*"},
      {api.weights == WeightsForm::kBlob, "WEIGHTS", "uint8_t*"},
      {reads, "READ_WEIGHTS", compiled.name + "_weight_reader"},
      {reads, "READ_CONTEXT", "void*"},
      // Where a run that goes in steps has got to: a label, a row, and the rows of a chain.
      {api.steps > 0, "STEP_LABEL", "int32_t", 4},
      {api.steps > 0, "STEP_TICK", "int32_t", 4},
      {api.steps > 0, "STEP_LINES", "ingot_lines", 8 * std::ssize(compiled.layers)},
  };
  std::erase_if(slots, [](const HeadSlot& slot) { return !slot.is_wanted; });
  return slots;
}

int64_t PoolBytes(int threads) { return threads > 1 ? RoundUp(512 + 32 * threads, 64) : 0; }

}  // namespace

int64_t HeadBytes(const CompiledProgram& compiled) {
  int64_t bytes = PoolBytes(compiled.api.threads);
  for (const HeadSlot& slot : HeadSlots(compiled)) bytes += slot.bytes;
  return bytes;
}

void DefineHead(CWriter& c, const CompiledProgram& compiled) {
  int64_t offset = PoolBytes(compiled.api.threads);
  if (offset > 0) {
    c.Line("typedef char $name[sizeof(ingot_pool) <= $bytes ? 1 : -1];",
           "name"_a = compiled.Local("pool_fits"), "bytes"_a = offset);
  }
  for (const HeadSlot& slot : HeadSlots(compiled)) {
    c.Line("#define $macro (*($type*)(arena + $offset))", "macro"_a = slot.macro,
           "type"_a = slot.type, "offset"_a = offset);
    offset += slot.bytes;
  }
}

}  // namespace ingot
