#include "daemon/requests/library/library.h"

#include <nlohmann/json.hpp>

#include "codegen/target/target.h"
#include "daemon/requests/library/archive.h"
#include "daemon/requests/library/elf.h"
#include "daemon/requests/library/objects.h"
#include "driver/memory_limits.h"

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

// Adds the library's size to the report, and holds it to the flash limit.
void AccountForFlash(const EmitContext& context, const std::vector<ObjectOrder>& orders) {
  auto report = nlohmann::ordered_json::parse(context.compiled.report);
  int64_t code_bytes = 0;
  for (const ObjectOrder& order : orders) code_bytes += StoredBytes(order.object.view());
  const int64_t bytes = code_bytes + report["weight_bytes"].get<int64_t>();
  const v1::CompileOptions& options = context.options;
  const int64_t limit = FlashLimit(ParseTarget(options.target(), options.float_abi()),
                                   {.flash_limit = options.flash_limit()});
  if (limit > 0 && bytes > limit) {
    throw Error(
        {.code = code::kDoesNotFit,
         .message = fmt::format("needs {} bytes of flash, {} of them for code; the limit is {}",
                                bytes, code_bytes, limit),
         .hint = options.optimize() == "size" ? "make the largest layers narrower"
                                              : "try --optimize size"});
  }
  report["flash_bytes"] = bytes;
  context.compiled.report = report.dump(2) + "\n";
}

}  // namespace

std::string LibraryIdentity(const BuildResources& resources, const v1::CompileOptions& options) {
  return RecipeFor(resources, options).tools->identity();
}

void EmitLibrary(const EmitContext& context) {
  const LinkParts& parts = context.compiled.link_parts;
  const std::string_view owner = context.resources.KernelOwner(context.requester.team());
  std::vector<ObjectOrder> orders;
  Renames renames;
  for (const auto* pieces : {&parts.kernels, &parts.routines}) {
    for (const LinkParts::Function& piece : *pieces) {
      orders.push_back({piece.source, owner});
      renames[piece.source_symbol] = piece.symbol;
    }
  }
  orders.push_back({parts.driver, context.requester.team()});
  FillOrders(context.resources, RecipeFor(context.resources, context.options), context.requester,
             orders);
  AccountForFlash(context, orders);

  const Bytes& driver = orders.back().object;
  std::vector<ArchiveMember> members = {CodeMember("model.o", driver)};
  for (size_t i = 0; i + 1 < orders.size(); ++i) {
    const char* kind = i < parts.kernels.size() ? "kernel" : "routine";
    members.push_back(CodeMember(fmt::format("{}{}.o", kind, i),
                                 Bytes(RenameSymbols(orders[i].object.view(), renames))));
    if (orders[i].compiled) context.work.set_objects_compiled(context.work.objects_compiled() + 1);
  }
  context.work.set_objects(orders.size() - 1);
  members.push_back(WeightsMember(context, driver));
  context.outputs.Write("lib" + context.options.name() + ".a",
                        [&](const Append& append) { WriteArchive(members, append); });
}

}  // namespace ingot
