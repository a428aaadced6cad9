#include "daemon/requests/emit.h"

#include <algorithm>

#include "daemon/requests/external.h"
#include "daemon/requests/library/library.h"
#include "daemon/requests/vela.h"
#include "support/platforms/platforms.h"

namespace ingot {
namespace {

constexpr EmitKind kEmitKinds[] = {
    {.name = "c"},
    {.name = "lib", .identity = LibraryIdentity, .emit = EmitLibrary},
    {.name = "mlf"},
    {.name = "qdq"},
};

}  // namespace

void OutputFiles::Write(const std::string& name,
                        const std::function<void(const Append&)>& produce) {
  constexpr size_t kBytesPerCheckpoint = 4 << 20;
  size_t unchecked = 0;
  cache::StoredFile file = whole_.Add([&](const Append& append) {
    produce([&](std::string_view data) {
      append(data);
      unchecked += data.size();
      if (unchecked < kBytesPerCheckpoint) return;
      unchecked = 0;
      requester_.Checkpoint("writing " + name);
    });
  });
  files_.insert_or_assign(name, std::move(file));
}

void OutputFiles::WriteBlocks(const std::string& name,
                              const std::function<void(BlockWriter&)>& produce) {
  files_.insert_or_assign(name, in_blocks_.Add(produce));
}

void OutputFiles::WriteAround(const std::string& name, std::string_view head,
                              const std::string& body, std::string_view tail) {
  const cache::StoredFile inner = files_.at(body);
  if (inner.blocks.empty()) Fail(code::kInternal, "'{}' was not written in blocks", body);
  const auto produce = [&](cache::BlockFiles::Writer& writer) {
    writer.append(head);
    for (const cache::StoredBlock& block : inner.blocks) writer.Repeat(block);
    writer.append(tail);
  };
  files_.insert_or_assign(name, in_blocks_.Add(produce));
}

std::vector<const EmitKind*> EmitKindsOf(const v1::CompileOptions& options) {
  static constexpr EmitKind kExternal{.identity = ExternalIdentity, .emit = EmitExternal};
  static constexpr EmitKind kVelaFirst{.identity = VelaIdentity};
  std::vector<const EmitKind*> kinds = {&kVelaFirst};
  for (const EmitKind& kind : kEmitKinds) {
    if (std::count(options.emit().begin(), options.emit().end(), kind.name)) kinds.push_back(&kind);
  }
  if (!ExternalEmitKinds(options).empty()) kinds.push_back(&kExternal);
  return kinds;
}

std::vector<std::string> BuiltInEmitKinds() {
  std::vector<std::string> names;
  for (const EmitKind& kind : kEmitKinds) names.emplace_back(kind.name);
  for (const std::string& platform : LibraryPlatforms()) names.push_back(platform);
  return names;
}

std::vector<std::string> ExternalEmitKinds(const v1::CompileOptions& options) {
  std::vector<std::string> names(options.emit().begin(), options.emit().end());
  for (const std::string& kind : BuiltInEmitKinds()) std::erase(names, kind);
  return names;
}

}  // namespace ingot
