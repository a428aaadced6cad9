#include "daemon/build/explain.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

namespace ingot {
namespace {

using KeyParts = std::map<std::string, std::string>;

// Finding the most similar kernel is quadratic, so it stops here; labels still match beyond it.
constexpr size_t kMostComparisons = 1 << 18;

KeyParts PartsOf(const v1::Kernel& record) {
  KeyParts parts;
  for (const v1::KeyChange& part : record.changes()) parts[part.part()] += part.after();
  return parts;
}

size_t CommonPrefix(std::string_view a, std::string_view b) {
  return std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
}

size_t Agreement(const KeyParts& a, const KeyParts& b) {
  size_t length = 0;
  for (const auto& [name, value] : a) {
    if (const auto other = b.find(name); other != b.end())
      length += CommonPrefix(value, other->second);
  }
  return length;
}

// The stretch of `text` around `position`, where it starts to differ from another.
std::string Around(std::string_view text, size_t position) {
  constexpr size_t kWidth = 100;
  const size_t start = text.size() <= kWidth ? 0 : position - std::min(position, kWidth / 3);
  return fmt::format("{}{}{}", start > 0 ? "..." : "", Printable(text.substr(start, kWidth)),
                     start + kWidth < text.size() ? "..." : "");
}

void DescribeChanges(KeyParts before, KeyParts after, v1::Kernel& kernel) {
  for (const auto& [name, value] : before) after.try_emplace(name);
  for (const auto& [name, value] : after) {
    const std::string& old_value = before[name];
    if (old_value == value) continue;
    const size_t position = CommonPrefix(old_value, value);
    v1::KeyChange& change = *kernel.add_changes();
    change.set_part(name);
    change.set_before(Around(old_value, position));
    change.set_after(Around(value, position));
  }
}

// The earlier kernels that are gone, each of which a new one may have replaced.
class Predecessors {
 public:
  void Add(const std::string& label, KeyParts parts) { gone_.emplace(label, std::move(parts)); }

  // Of the same node's kernels, or else of those whose node is gone (it may have been renamed or
  // renumbered), the one whose key agrees for longest. Null if there is none.
  const KeyParts* Find(const std::string& label, const KeyParts& parts,
                       const std::set<std::string>& labels_in_use) {
    auto [candidate, end] = gone_.equal_range(label);
    const bool by_label = candidate != end;
    if (!by_label && (comparisons_ += gone_.size()) <= kMostComparisons) {
      candidate = gone_.begin();
      end = gone_.end();
    }
    const KeyParts* best = nullptr;
    for (; candidate != end; ++candidate) {
      if (!by_label && labels_in_use.contains(candidate->first)) continue;
      if (best == nullptr || Agreement(parts, candidate->second) > Agreement(parts, *best)) {
        best = &candidate->second;
      }
    }
    return best;
  }

 private:
  std::multimap<std::string, KeyParts> gone_;
  size_t comparisons_ = 0;
};

}  // namespace

v1::Kernel RecordKernel(const KernelKey& key, const std::string& label, bool cached) {
  v1::Kernel record;
  record.set_label(Printable(label));
  record.set_cached(cached);
  for (const auto& [name, value] : key.parts) {
    std::string line = value;
    std::replace(line.begin(), line.end(), '\n', ' ');
    v1::KeyChange& part = *record.add_changes();
    part.set_part(name);
    part.set_after(Printable(line));
  }
  return record;
}

void ExplainKernels(const KernelRecords* earlier, KernelRecords& kernels) {
  std::set<KeyParts> keys_now;
  std::set<std::string> labels_now;
  for (const v1::Kernel& kernel : kernels) {
    keys_now.insert(PartsOf(kernel));
    labels_now.insert(kernel.label());
  }
  std::set<KeyParts> keys_before;
  Predecessors predecessors;
  if (earlier != nullptr) {
    for (const v1::Kernel& kernel : *earlier) {
      const KeyParts& parts = *keys_before.insert(PartsOf(kernel)).first;
      if (!keys_now.contains(parts)) predecessors.Add(kernel.label(), parts);
    }
  }

  for (v1::Kernel& kernel : kernels) {
    const KeyParts parts = PartsOf(kernel);
    kernel.clear_changes();
    if (earlier == nullptr) {
      kernel.set_history(v1::Kernel::HISTORY_FIRST_COMPILE);
    } else if (keys_before.contains(parts)) {
      kernel.set_history(v1::Kernel::HISTORY_SAME);
    } else {
      const KeyParts* before = predecessors.Find(kernel.label(), parts, labels_now);
      kernel.set_history(before ? v1::Kernel::HISTORY_CHANGED : v1::Kernel::HISTORY_ADDED);
      if (before != nullptr) DescribeChanges(*before, parts, kernel);
    }
  }
}

}  // namespace ingot
