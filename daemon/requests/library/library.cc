#include "daemon/requests/library/library.h"

#include "daemon/requests/caching_host.h"
#include "daemon/requests/library/archive.h"
#include "daemon/requests/library/elf.h"
#include "daemon/requests/library/objects.h"

namespace ingot {
namespace {

ArchiveMember CodeMember(std::string name, const Bytes& object) {
  return {std::move(name), DefinedSymbols(object.view()), object.size(),
          [object](const Append& append) { append(object.view()); }};
}

// The weights are its last member, and are usually an output of their own.
void WriteLibrary(const EmitContext& context, std::vector<ArchiveMember> members,
                  const Bytes& sibling) {
  const LinkParts::Weights& weights = context.compiled.link_parts.weights;
  const uint64_t size = weights.file.empty() ? weights.data.size()
                                             : context.outputs.all().at(weights.file).blob.size();
  const std::string start = DataObjectHead(
      sibling.view(), {weights.symbol, weights.section, size, uint64_t(weights.alignment)});
  std::string head;
  std::string tail;
  std::string* part = &head;
  members.push_back({"weights.o", {weights.symbol}, start.size() + size, [&](const Append& append) {
                       append(start);
                       part = &tail;
                     }});
  WriteArchive(members, [&](std::string_view piece) { *part += piece; });

  const std::string name = "lib" + context.options.name() + ".a";
  if (!weights.file.empty()) return context.outputs.WriteAround(name, head, weights.file, tail);
  context.outputs.Write(name, [&](const Append& append) {
    append(head);
    append(weights.data.view());
    append(tail);
  });
}

}  // namespace

std::string LibraryIdentity(const BuildResources& resources, const v1::CompileOptions& options) {
  return RecipeFor(resources, options, /*for_size=*/false).tools->identity();
}

void EmitLibrary(const EmitContext& context) {
  const LinkParts& parts = context.compiled.link_parts;
  const std::vector<LinkParts::Piece> pieces = parts.Pieces();
  const std::vector<Bytes> objects = context.host.BuildObjects(pieces);
  Report& report = context.compiled.report;
  report.flash_bytes = report.weight_bytes;
  for (const Bytes& object : objects) *report.flash_bytes += StoredBytes(object.view());

  Renames renames;
  for (size_t i = 0; i + 1 < pieces.size(); ++i)
    renames[pieces[i].source_symbol] = pieces[i].symbol;
  // Assembly routines are weak symbols of each object that has them.
  for (size_t i = 0; i + 1 < objects.size(); ++i) {
    for (const std::string& symbol : DefinedSymbols(objects[i].view()))
      renames.emplace(symbol, report.name + "_" + symbol);
  }
  const Bytes& driver = objects.back();
  std::vector<ArchiveMember> members = {CodeMember("model.o", driver)};
  for (size_t i = 0; i + 1 < objects.size(); ++i) {
    const char* kind = i < parts.kernels.size() ? "kernel" : "routine";
    members.push_back(CodeMember(fmt::format("{}{}.o", kind, i),
                                 Bytes(RenameSymbols(objects[i].view(), renames))));
  }
  context.work.set_objects(objects.size() - 1);
  WriteLibrary(context, std::move(members), driver);
}

}  // namespace ingot
