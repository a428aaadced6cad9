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

ArchiveMember WeightsMember(const EmitContext& context, const Bytes& sibling) {
  const LinkParts::Weights& weights = context.compiled.link_parts.weights;
  const cache::Blob data = weights.file.empty() ? cache::Blob(weights.data)
                                                : context.outputs.all().at(weights.file).blob;
  const std::string head = DataObjectHead(
      sibling.view(), {weights.symbol, weights.section, data.size(), uint64_t(weights.alignment)});
  return {
      "weights.o", {weights.symbol}, head.size() + data.size(), [head, data](const Append& append) {
        append(head);
        data.Read(append);
        if (!data.IsIntact()) Fail(code::kUnavailable, "cached weights were damaged while in use");
      }};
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
  const Bytes& driver = objects.back();
  std::vector<ArchiveMember> members = {CodeMember("model.o", driver)};
  for (size_t i = 0; i + 1 < objects.size(); ++i) {
    const char* kind = i < parts.kernels.size() ? "kernel" : "routine";
    members.push_back(CodeMember(fmt::format("{}{}.o", kind, i),
                                 Bytes(RenameSymbols(objects[i].view(), renames))));
  }
  context.work.set_objects(objects.size() - 1);
  members.push_back(WeightsMember(context, driver));
  context.outputs.Write("lib" + context.options.name() + ".a",
                        [&](const Append& append) { WriteArchive(members, append); });
}

}  // namespace ingot
