#include "daemon/build/emit.h"

#include <algorithm>

#include "daemon/build/calibration/quantizer.h"
#include "daemon/build/library/library.h"

namespace ingot {
namespace {

constexpr EmitKind kEmitKinds[] = {
    {.name = "c"},
    {.name = "lib", .identity = LibraryIdentity, .emit = EmitLibrary},
    {.name = "mlf"},
    {.name = "qdq", .identity = QdqIdentity},
};

}  // namespace

void OutputFiles::Write(const std::string& name,
                        const std::function<void(const Append&)>& produce) {
  constexpr size_t kBytesPerCheckpoint = 4 << 20;
  size_t unchecked = 0;
  cache::StoredFile file = store_.Add([&](const Append& append) {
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

std::vector<const EmitKind*> EmitKindsOf(const v1::CompileOptions& options) {
  std::vector<const EmitKind*> kinds;
  std::vector<std::string_view> known;
  for (const EmitKind& kind : kEmitKinds) {
    known.push_back(kind.name);
    if (std::count(options.emit().begin(), options.emit().end(), kind.name)) kinds.push_back(&kind);
  }
  for (const std::string& name : options.emit()) {
    if (std::find(known.begin(), known.end(), name) == known.end()) {
      Fail(code::kInvalidOption, "cannot emit '{}'; the kinds are {}", name,
           fmt::join(known, ", "));
    }
  }
  return kinds;
}

}  // namespace ingot
