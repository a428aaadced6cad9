#include "daemon/requests/explain.h"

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

// The kernels of the last compile, each of which a new one may have replaced.
class Predecessors {
 public:
  Predecessors(const v1::CompileResult& earlier, const std::set<KeyParts>& keys_now) {
    for (const v1::Kernel& kernel : earlier.kernels()) {
      const KeyParts& parts = *keys_.insert(PartsOf(kernel)).first;
      by_label_.emplace(kernel.label(), &parts);
      if (!keys_now.contains(parts)) gone_.push_back(&parts);
    }
    // A record has the label of its kernel's first layer, and later layers have the same symbol.
    std::map<std::string, std::string> label_of_symbol;
    for (const v1::Layer& layer : earlier.layers()) {
      first_label_.emplace(layer.nodes(),
                           label_of_symbol.emplace(layer.symbol(), layer.nodes()).first->second);
    }
  }

  bool Contains(const KeyParts& parts) const { return keys_.contains(parts); }

  // The most similar of the kernels that computed the same nodes. If there are none (the nodes may
  // have been renamed or renumbered), of those that are no longer used. Null if there are none.
  const KeyParts* Find(const std::string& label, const KeyParts& parts) {
    const auto alias = first_label_.find(label);
    const bool is_first = by_label_.contains(label) || alias == first_label_.end();
    std::vector<const KeyParts*> candidates;
    for (auto [it, end] = by_label_.equal_range(is_first ? label : alias->second); it != end;
         ++it) {
      candidates.push_back(it->second);
    }
    if (candidates.empty()) candidates = gone_;
    comparisons_ += candidates.size();
    if (comparisons_ > kMostComparisons && candidates.size() > 1) return nullptr;
    const auto best = std::max_element(candidates.begin(), candidates.end(), [&](auto* a, auto* b) {
      return Agreement(parts, *a) < Agreement(parts, *b);
    });
    return best == candidates.end() ? nullptr : *best;
  }

 private:
  std::set<KeyParts> keys_;
  std::multimap<std::string, const KeyParts*> by_label_;
  std::map<std::string, std::string> first_label_;
  std::vector<const KeyParts*> gone_;
  size_t comparisons_ = 0;
};

}  // namespace

v1::Kernel RecordKernel(const KernelUse& use) {
  const auto& [key, label, cached, tuning] = use;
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

void ExplainKernels(const v1::CompileResult* earlier, KernelRecords& kernels) {
  std::set<KeyParts> keys_now;
  for (const v1::Kernel& kernel : kernels) keys_now.insert(PartsOf(kernel));
  Predecessors predecessors(earlier ? *earlier : v1::CompileResult::default_instance(), keys_now);

  for (v1::Kernel& kernel : kernels) {
    const KeyParts parts = PartsOf(kernel);
    kernel.clear_changes();
    if (earlier == nullptr) {
      kernel.set_history(v1::Kernel::HISTORY_FIRST_COMPILE);
    } else if (predecessors.Contains(parts)) {
      kernel.set_history(v1::Kernel::HISTORY_SAME);
    } else if (const KeyParts* before = predecessors.Find(kernel.label(), parts)) {
      kernel.set_history(v1::Kernel::HISTORY_CHANGED);
      DescribeChanges(*before, parts, kernel);
    } else {
      kernel.set_history(v1::Kernel::HISTORY_ADDED);
    }
  }
}

}  // namespace ingot
