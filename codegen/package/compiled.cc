#include "codegen/package/compiled.h"

#include <set>

namespace ingot {

std::vector<const Kernel*> CompiledProgram::Kernels() const {
  std::vector<const Kernel*> kernels;
  std::set<std::string_view> seen;
  for (const Layer& layer : layers) {
    if (seen.insert(layer.kernel->id).second) kernels.push_back(layer.kernel.get());
  }
  return kernels;
}

std::string MacroPrefixOf(std::string name) {
  for (char& c : name) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return name;
}

std::string CompiledProgram::MacroPrefix() const { return MacroPrefixOf(name); }

std::string CompiledProgram::Library() const {
  return label.empty() ? name : name.substr(0, name.size() - label.size() - 1);
}

std::string CompiledProgram::Local(std::string_view identifier) const {
  return std::string(identifier) + (label.empty() ? "" : "_" + label);
}

PortLayout::PortLayout(const CompiledProgram& compiled) : arena_bytes(compiled.arena.bytes) {
  const auto place = [&](const Ref& ref) {
    const Buffer& buffer = compiled.program.buffers[ref.buffer];
    if (!compiled.external_io) return buffer.offset + ref.offset;
    return std::exchange(arena_bytes,
                         RoundUp(arena_bytes + buffer.type.bytes(), compiled.target.alignment()));
  };
  for (const Ref& input : compiled.program.inputs) inputs.push_back(place(input));
  for (const Ref& output : compiled.program.outputs) outputs.push_back(place(output));
}

}  // namespace ingot
