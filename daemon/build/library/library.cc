#include "daemon/build/library/library.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <nlohmann/json.hpp>

#include "codegen/target/target.h"
#include "daemon/build/library/archive.h"
#include "daemon/build/library/elf.h"
#include "daemon/build/library/toolchains.h"
#include "daemon/pipeline/memory_limits.h"

namespace ingot {
namespace {

struct ObjectRecipe {
  std::shared_ptr<const KnownToolchain> tools;
  std::vector<std::string> flags;
};

ObjectRecipe RecipeFor(const BuildResources& resources, const v1::CompileOptions& options) {
  const Target target = ParseTarget(options.target(), options.float_abi());
  ObjectRecipe recipe{resources.toolchains.Find(target.name, options.toolchain()), target.cflags};
  recipe.flags.insert(recipe.flags.end(), {options.optimize() == "size" ? "-Os" : "-O2",
                                           "-ffunction-sections", "-fdata-sections"});
  // So that the library can go into a shared one.
  if (target.is_hosted() || target.isa == Isa::kPortable) recipe.flags.emplace_back("-fPIC");
  return recipe;
}

// Gets the objects of several sources, from the cache or from as many compilers as may run.
class ObjectBatch {
 public:
  struct Item {
    std::string_view source;
    cache::Key key;
    Bytes object;
    bool compiled = false;
  };

  ObjectBatch(const BuildResources& resources, ObjectRecipe recipe)
      : resources_(resources), recipe_(std::move(recipe)) {}

  // `team` is empty for a source that holds nothing of its model but shapes.
  void Add(std::string_view source, std::string_view team) {
    const std::string flags = fmt::format("{}", fmt::join(recipe_.flags, "\n"));
    items_.push_back(
        {source, cache::Key::Of("object", {team, recipe_.tools->identity, flags, source})});
  }

  const std::vector<Item>& Run(Requester& requester) {
    for (Item& item : items_) {
      item.object = resources_.store.Get(item.key).value_or(Bytes());
      if (item.object.empty()) missing_.push_back(&item);
    }
    // Longest first, so that the last compiler does not run alone for long.
    std::stable_sort(missing_.begin(), missing_.end(), [](const Item* a, const Item* b) {
      return a->source.size() > b->source.size();
    });

    std::vector<std::future<void>> workers;
    try {
      while (workers.size() < std::min<size_t>(missing_.size(), resources_.toolchains.jobs())) {
        workers.push_back(std::async(std::launch::async, [this] { Work(); }));
      }
      for (const std::future<void>& worker : workers) {
        while (worker.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
          requester.Checkpoint(fmt::format("compiling C, {} of {}", done_.load(), missing_.size()));
        }
      }
    } catch (...) {
      given_up_ = true;
      throw;
    }
    if (failure_) std::rethrow_exception(failure_);
    return items_;
  }

 private:
  void Work() {
    const cache::Checkpoint checkpoint = [this] {
      if (given_up_) Fail(code::kCancelled, "the library is no longer wanted");
    };
    try {
      for (size_t index = next_++; index < missing_.size(); index = next_++, ++done_) {
        Item& item = *missing_[index];
        item.object = resources_.store.GetOrCompute(item.key, checkpoint, [&] {
          item.compiled = true;
          return resources_.toolchains.Compile(recipe_.tools->toolchain, recipe_.flags, item.source,
                                               checkpoint);
        });
      }
    } catch (...) {
      if (!given_up_.exchange(true)) failure_ = std::current_exception();
    }
  }

  const BuildResources& resources_;
  const ObjectRecipe recipe_;
  std::vector<Item> items_;
  std::vector<Item*> missing_;
  std::atomic<size_t> next_ = 0;
  std::atomic<size_t> done_ = 0;
  std::atomic<bool> given_up_ = false;
  std::exception_ptr failure_;  // The first one.
};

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
void AccountForFlash(const EmitContext& context, const std::vector<ObjectBatch::Item>& items) {
  auto report = nlohmann::ordered_json::parse(context.compiled.report);
  int64_t code_bytes = 0;
  for (const ObjectBatch::Item& item : items) code_bytes += StoredBytes(item.object.view());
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
  return RecipeFor(resources, options).tools->identity;
}

void EmitLibrary(const EmitContext& context) {
  const LinkParts& parts = context.compiled.link_parts;
  ObjectBatch batch(context.resources, RecipeFor(context.resources, context.options));
  const std::string_view owner = context.resources.KernelOwner(context.requester.team());
  for (const LinkParts::Kernel& kernel : parts.kernels) batch.Add(kernel.source, owner);
  batch.Add(parts.driver, context.requester.team());
  const std::vector<ObjectBatch::Item>& items = batch.Run(context.requester);

  AccountForFlash(context, items);

  const Bytes& driver = items.back().object;
  std::vector<ArchiveMember> members = {CodeMember("model.o", driver)};
  for (size_t i = 0; i < parts.kernels.size(); ++i) {
    const LinkParts::Kernel& kernel = parts.kernels[i];
    const Bytes object(RenameSymbol(items[i].object.view(), kernel.source_symbol, kernel.symbol));
    members.push_back(CodeMember(fmt::format("kernel{}.o", i), object));
    context.work.set_objects_compiled(context.work.objects_compiled() +
                                      (items[i].compiled ? 1 : 0));
  }
  context.work.set_objects(parts.kernels.size());
  members.push_back(WeightsMember(context, driver));
  context.outputs.Write("lib" + context.options.name() + ".a",
                        [&](const Append& append) { WriteArchive(members, append); });
}

}  // namespace ingot
