#include "codegen/package/packing_key.h"

#include "passes/ir/narrow.h"
#include "support/digest.h"
#include "support/plain_data.h"

namespace ingot {
namespace {

// The bindings are so that a new field cannot be forgotten.
std::string NarrowFormId(const NarrowForm* form) {
  if (form == nullptr) return "";
  const auto& [kind, bits, scaled, is_tied] = *form;
  std::string id = EncodePlain(kind) + EncodePlain(bits) + EncodePlain(is_tied);
  if (!scaled) return id;
  const auto& [integers, scales, zeros, block, rounds_inputs] = *scaled;
  for (const Constant* part : {&integers, &scales, &zeros})
    id += part->ContentId() + EncodePlain(NarrowFormId(part->narrow()));
  return id + EncodePlain(block) + EncodePlain(rounds_inputs);
}

}  // namespace

// Emitter::Pack is a function of the kernel's key, and of the values that the key leaves out.
std::string PackingKeyOf(const Layer& layer, const Graph& group) {
  if (layer.kernel_key.empty()) return "";
  Hasher hasher;
  hasher.Field(layer.kernel_key);
  for (const Node& node : group.nodes) {
    const auto add_values = [&](const auto& op) {
      if constexpr (requires { op.values; }) hasher.Field(EncodePlain(op.values));
    };
    std::visit(add_values, node.op);
    hasher.Field(EncodePlain(node.operands));
  }
  for (const ValueInfo& value : group.values) {
    hasher.Field(value.is_stored() ? value.constant->ContentId() : "");
    hasher.Field(value.constant ? NarrowFormId(value.constant->narrow()) : "");
  }
  return std::string(hasher.Finish().raw());
}

}  // namespace ingot
