#include "daemon/requests/caching_host.h"

#include <utility>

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

std::string CachingHost::GetOrLower(const KernelKey& key, const std::string& label,
                                    const std::function<std::string()>& lower) {
  const Digest digest = key.digest();
  bool cached = true;
  const Bytes kernel = resources_.store.GetOrCompute(
      cache::Key::Of("kernel",
                     {resources_.KernelOwner(requester_.team()), CompilerId(), digest.raw()}),
      [&] { Checkpoint("waiting for a kernel"); },
      [&] {
        cached = false;
        return lower();
      });
  // Each of a model's shapes asks for the kernels that they have in common.
  if (recorded_.insert(digest).second) *kernels_.Add() = RecordKernel(key, label, cached);
  return std::string(kernel.view());
}

void CachingHost::StartRun(Chooser choose) {
  choose_ = std::move(choose);
  kernels_.Clear();
  recorded_.clear();
}

void CachingHost::CheckOutcome() {
  Checkpoint("finishing");
  if (read_failure_) std::rethrow_exception(read_failure_);
  for (const auto& [digest, file] : loaded_) {
    if (!file.first.IsIntact()) Fail(code::kUnavailable, "a cached input was damaged while in use");
  }
}

}  // namespace ingot
