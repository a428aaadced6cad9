#include "daemon/requests/caching_host.h"

#include <utility>

#include "daemon/requests/library/elf.h"
#include "daemon/requests/library/objects.h"
#include "driver/compiler.h"
#include "support/units.h"
#include "wire/convert.h"

namespace ingot {

void CachingHost::AwaitTurn(const Digest& request) {
  turn_.emplace(resources_.scheduler, Scheduler::Job{requester_.team(), request, loaded_bytes_},
                [&] { requester_.Checkpoint("waiting for a turn"); });
}

void CachingHost::Checkpoint(std::string_view stage) {
  requester_.Checkpoint(stage);
  if (turn_) turn_->Check();
}

Bytes CachingHost::Load(const v1::File& file) {
  const uint64_t size = file.sha256().empty() ? file.content().size() : file.size();
  if (!loaded_.contains(wire::DigestOf(file)) &&
      std::cmp_greater(size, resources_.max_model_size - loaded_bytes_)) {
    throw Error(Diagnostic{.code = code::kOverLimit,
                           .message = "the model's files hold more than the daemon's " +
                                      FormatByteSize(resources_.max_model_size),
                           .hint = "raise ingotd's --max-model-size"});
  }
  const cache::StoredFile stored = requester_.Fetch(file);
  auto found = loaded_.find(stored.digest);
  if (found == loaded_.end()) {
    found = loaded_.try_emplace(stored.digest, stored.blob, stored.blob.Load()).first;
    loaded_bytes_ += static_cast<int64_t>(stored.blob.size());
  }
  return found->second.second;
}

std::optional<Bytes> CachingHost::ReadFile(const std::string& path) {
  try {
    if (!files_read_.contains(path)) files_read_.merge(requester_.Locate({path}));
    const std::optional<v1::File>& file = files_read_.at(path);
    if (!file) return std::nullopt;
    return Load(*file);
  } catch (...) {
    read_failure_ = std::current_exception();
    throw;
  }
}

cache::Key CachingHost::CacheKeyOf(const KernelKey& key) const {
  return cache::Key::Of(
      "kernel", {resources_.KernelOwner(requester_.team()), CompilerId(), key.digest().raw()});
}

std::optional<Bytes> CachingHost::FindKernel(const KernelKey& key) {
  return resources_.store.Get(CacheKeyOf(key));
}

void CachingHost::StoreKernel(const KernelKey& key, std::string_view value) {
  resources_.store.Put(CacheKeyOf(key), value);
}

std::vector<Bytes> CachingHost::BuildObjects(const std::vector<LinkParts::Piece>& pieces) {
  std::vector<Bytes> objects(pieces.size());
  const std::string& team = requester_.team();
  for (const bool for_size : {false, true}) {
    std::vector<ObjectOrder> orders;
    std::vector<size_t> places;
    for (size_t i = 0; i < pieces.size(); ++i) {
      const LinkParts::Piece& piece = pieces[i];
      if (piece.for_size != for_size) continue;
      orders.push_back({piece.source, piece.source_symbol.empty() ? std::string_view(team)
                                                                  : resources_.KernelOwner(team)});
      places.push_back(i);
    }
    FillOrders(resources_, RecipeFor(resources_, options_, for_size), requester_, orders);
    for (size_t i = 0; i < orders.size(); ++i) {
      objects[places[i]] = orders[i].object;
      if (orders[i].compiled && !pieces[places[i]].source_symbol.empty()) ++objects_compiled_;
    }
  }
  return objects;
}

std::vector<int64_t> CachingHost::CodeBytes(const std::vector<LinkParts::Piece>& pieces) {
  std::vector<int64_t> sizes;
  for (const Bytes& object : BuildObjects(pieces)) sizes.push_back(StoredBytes(object.view()));
  return sizes;
}

void CachingHost::CountWork(v1::Work& work) const {
  work.set_objects_compiled(objects_compiled_);
  work.set_calibration_runs(probe_.runs());
  work.set_calibration_runs_made(probe_.uncached_runs());
}

void CachingHost::CheckOutcome() {
  Checkpoint("finishing");
  if (read_failure_) std::rethrow_exception(read_failure_);
  for (const auto& [digest, file] : loaded_) {
    if (!file.first.IsIntact()) Fail(code::kUnavailable, "a cached input was damaged while in use");
  }
}

}  // namespace ingot
