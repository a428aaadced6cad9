#include "passes/memory/packing.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <random>

#include "support/tensor.h"

namespace ingot {
namespace {

// How many slots and neighbours the search may visit, and how many orders it may try.
constexpr int64_t kPackingBudget = 600'000;
constexpr int64_t kMostOrders = 1500;

// Any best packing is what first fit gives for some order of the slots, so the search is over
// orders.
class Packer {
 public:
  Packer(const std::vector<Slot>& slots, const std::vector<Separation>& separations)
      : slots_(slots), neighbours_(slots.size()) {
    for (const Separation& s : separations) {
      neighbours_[s.a].push_back({s.b, s.a_below, s.b_below});
      neighbours_[s.b].push_back({s.a, s.b_below, s.a_below});
    }
    orders_left_ = std::min(
        kMostOrders, kPackingBudget / static_cast<int64_t>(slots.size() + separations.size() + 1));
  }

  std::vector<int64_t> Run(int64_t good_enough) {
    // Outputs sit below the inputs that they overlap, so chains pack best from the last back.
    const std::function<int64_t(const Slot&)> priorities[] = {
        [](const Slot& s) { return s.bytes; },
        [](const Slot& s) { return s.first_use; },
        [](const Slot& s) { return -s.first_use; },
    };
    for (const auto& priority : priorities) {
      std::vector<int32_t> order(slots_.size());
      std::iota(order.begin(), order.end(), 0);
      std::stable_sort(order.begin(), order.end(), [&](int32_t a, int32_t b) {
        return priority(slots_[a]) > priority(slots_[b]);
      });
      Consider(std::move(order));
    }
    if (slots_.empty()) return {};
    std::mt19937 random(1);  // The standard fixes its sequence.
    while (best_.top > good_enough && orders_left_-- > 0) Consider(Perturbed(random));
    return best_.offsets;
  }

  std::vector<int64_t> WhatFits(const std::vector<int32_t>& order, int64_t limit) {
    std::vector<int64_t> offsets(slots_.size(), -1);
    for (const int32_t slot : order) {
      const int64_t offset = FirstFit(slot, offsets);
      if (offset + slots_[slot].bytes <= limit) offsets[slot] = offset;
    }
    return offsets;
  }

 private:
  struct Neighbour {
    int32_t slot;
    int64_t below, above;  // How far below or above it this slot must start.
  };
  struct Packing {
    std::vector<int32_t> order;
    std::vector<int64_t> offsets;
    int64_t top = INT64_MAX;
    int64_t at_top = 0;  // How many slots reach it.
  };

  int64_t FirstFit(int32_t slot, const std::vector<int64_t>& offsets) {
    forbidden_.clear();
    for (const Neighbour& other : neighbours_[slot]) {
      const int64_t at = offsets[other.slot];
      if (at >= 0) forbidden_.emplace_back(at - other.below, at + other.above);
    }
    std::sort(forbidden_.begin(), forbidden_.end());
    int64_t offset = 0;
    for (const auto& [after, until] : forbidden_) {
      if (offset > after && offset < until) offset = RoundUp(until, slots_[slot].alignment);
    }
    return offset;
  }

  // Keeps an order that is no worse, so that the search can cross level ground.
  void Consider(std::vector<int32_t> order) {
    Packing packing{.order = std::move(order), .top = 0};
    for (const Slot& slot : slots_) packing.offsets.push_back(slot.fixed_offset);
    for (const int32_t slot : packing.order) {
      if (packing.offsets[slot] < 0) packing.offsets[slot] = FirstFit(slot, packing.offsets);
      const int64_t end = packing.offsets[slot] + slots_[slot].bytes;
      if (end > best_.top) return;
      packing.at_top = end > packing.top ? 1 : packing.at_top + (end == packing.top ? 1 : 0);
      packing.top = std::max(packing.top, end);
    }
    if (std::tie(packing.top, packing.at_top) <= std::tie(best_.top, best_.at_top))
      best_ = std::move(packing);
  }

  // Moves the topmost slot, or one a few neighbours away from it, elsewhere in the order.
  std::vector<int32_t> Perturbed(std::mt19937& random) const {
    int32_t slot = 0;
    while (best_.offsets[slot] + slots_[slot].bytes != best_.top) ++slot;
    std::vector<int32_t> order = best_.order;
    for (size_t moves = 1 + random() % 2; moves > 0; --moves) {
      for (size_t hops = random() % 5; hops > 0 && !neighbours_[slot].empty(); --hops) {
        slot = neighbours_[slot][random() % neighbours_[slot].size()].slot;
      }
      std::erase(order, slot);
      order.insert(order.begin() + random() % (order.size() + 1), slot);
    }
    return order;
  }

  const std::vector<Slot>& slots_;
  std::vector<std::vector<Neighbour>> neighbours_;
  std::vector<std::pair<int64_t, int64_t>> forbidden_;  // Open intervals.
  int64_t orders_left_ = 0;
  Packing best_;
};

}  // namespace

std::vector<int64_t> PackSlots(const std::vector<Slot>& slots,
                               const std::vector<Separation>& separations, int64_t good_enough) {
  return Packer(slots, separations).Run(good_enough);
}

std::vector<int64_t> PackWhatFits(const std::vector<Slot>& slots,
                                  const std::vector<Separation>& separations,
                                  const std::vector<int32_t>& order, int64_t limit) {
  return Packer(slots, separations).WhatFits(order, limit);
}

}  // namespace ingot
