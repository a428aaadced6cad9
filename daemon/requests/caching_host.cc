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
  if (read_failure_) std::rethrow_exception(read_failure_);
  if (turn_) turn_->Check();
}

void CachingHost::WaitForClient(const std::function<void()>& wait) {
  if (!turn_) return wait();
  turn_->Away(wait, [&] { requester_.Checkpoint("waiting for a turn"); });
}

LocatedFiles CachingHost::Locate(const std::vector<std::string>& paths) {
  LocatedFiles files;
  WaitForClient([&] { files = requester_.Locate(paths); });
  return files;
}

cache::StoredFile CachingHost::Fetch(const v1::File& file) {
  cache::StoredFile stored;
  WaitForClient([&] { stored = requester_.Fetch(file); });
  return stored;
}

std::optional<cache::Blob> CachingHost::Loaded(const Digest& digest) const {
  const auto found = loaded_.find(digest);
  return found == loaded_.end() ? std::nullopt : std::optional(found->second);
}

const cache::Blob& CachingHost::Open(const v1::File& file) {
  const uint64_t size = file.sha256().empty() ? file.content().size() : file.size();
  if (const auto found = loaded_.find(wire::DigestOf(file)); found != loaded_.end()) {
    return found->second;
  }
  if (std::cmp_greater(size, resources_.max_model_size - loaded_bytes_)) {
    throw Error(Diagnostic{.code = code::kOverLimit,
                           .message = "the model's files hold more than the daemon's " +
                                      FormatByteSize(resources_.max_model_size),
                           .hint = "raise ingotd's --max-model-size"});
  }
  const cache::StoredFile stored = Fetch(file);
  loaded_bytes_ += static_cast<int64_t>(stored.blob.size());
  return loaded_[stored.digest] = stored.blob;
}

std::optional<cache::Blob> CachingHost::OpenFile(const std::string& path) {
  try {
    if (!files_read_.contains(path)) files_read_.merge(Locate({path}));
    const std::optional<v1::File>& file = files_read_.at(path);
    if (!file) return std::nullopt;
    return Open(*file);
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
  resources_.store.Put(CacheKeyOf(key).ChargedTo(team()), value);
}

cache::Key CachingHost::AnswersKeyOf(const std::string& id) const {
  return cache::Key::Of("answers", {team(), CompilerId(), id}).ChargedTo(team());
}

std::vector<std::string> CachingHost::FindAnswers(const std::vector<std::string>& ids) {
  std::vector<std::string> found;
  found.reserve(ids.size());
  for (const std::string& id : ids)
    found.emplace_back(resources_.store.Get(AnswersKeyOf(id)).value_or(Bytes()).view());
  return found;
}

void CachingHost::StoreAnswers(const std::map<std::string, std::string>& by_id) {
  for (const auto& [id, answers] : by_id) resources_.store.Put(AnswersKeyOf(id), answers);
}

std::vector<Bytes> CachingHost::BuildObjects(const std::vector<LinkParts::Piece>& pieces) {
  std::vector<Bytes> objects(pieces.size());
  objects_compiled_ = 0;
  for (const bool for_size : {false, true}) {
    std::vector<ObjectOrder> orders;
    std::vector<size_t> places;
    for (size_t i = 0; i < pieces.size(); ++i) {
      const LinkParts::Piece& piece = pieces[i];
      if (piece.for_size != for_size) continue;
      orders.push_back({{piece.source, piece.source_symbol}});
      places.push_back(i);
    }
    FillOrders(resources_, RecipeFor(resources_, options_, for_size), *this, orders);
    for (size_t i = 0; i < orders.size(); ++i) {
      objects[places[i]] = orders[i].object;
      const std::pair name(pieces[places[i]].source_symbol, for_size);
      if (orders[i].compiled && orders[i].is_kernel()) compiled_.insert(name);
      if (compiled_.contains(name)) ++objects_compiled_;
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
  for (const auto& [digest, file] : loaded_) {
    if (!file.IsIntact()) Fail(code::kUnavailable, "a cached input was damaged while in use");
  }
}

}  // namespace ingot
