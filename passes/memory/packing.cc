#include "passes/memory/packing.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <random>

#include "support/tensor.h"

namespace ingot {
namespace {

// How many placed slots the search may look at, and how many orders it may try.
constexpr int64_t kPackingBudget = 8'000'000;
constexpr int64_t kMostOrders = 1500;

using OpenInterval = std::pair<int64_t, int64_t>;

// The slots that have a place so far. Time is cut into periods, each with a list of the uses that
// lie within it; longer uses share one more list. So most queries read only two short lists.
class Occupancy {
 public:
  explicit Occupancy(const std::vector<Slot>& slots) {
    int32_t end = 0;
    for (const Slot& slot : slots) {
      for (const TimeSpan& use : slot.uses) end = std::max(end, use.last);
    }
    while (period_ * period_ < end) period_ *= 2;
    lists_.resize(end / period_ + 2);
  }

  void Clear() {
    for (std::vector<Block>& list : lists_) list.clear();
  }

  void Add(const Slot& slot, int64_t offset) {
    for (const TimeSpan& use : slot.uses) {
      const bool is_short = use.first / period_ == use.last / period_;
      std::vector<Block>& list = is_short ? lists_[use.first / period_] : lists_.back();
      list.insert(std::ranges::upper_bound(list, offset, {}, &Block::start),
                  {offset, offset + slot.bytes, use});
    }
  }

  // Adds the offsets at which `slot` would overlap another.
  void Forbid(const Slot& slot, std::vector<OpenInterval>& forbidden) {
    for (const TimeSpan& use : slot.uses) {
      for (int64_t period = use.first / period_; period <= use.last / period_; ++period)
        Scan(lists_[period], use, slot.bytes, forbidden);
      Scan(lists_.back(), use, slot.bytes, forbidden);
    }
  }

  int64_t visits() const { return visits_; }

 private:
  struct Block {
    int64_t start, end;
    TimeSpan use;
  };

  // Joins neighbouring intervals as it goes, so that there are few to sort.
  void Scan(const std::vector<Block>& list, TimeSpan use, int64_t bytes,
            std::vector<OpenInterval>& forbidden) {
    visits_ += 1 + std::ssize(list);
    int64_t after = 0, until = INT64_MIN;
    for (const Block *block = list.data(), *end = block + list.size(); block != end; ++block) {
      if (block->use.last < use.first || use.last < block->use.first) continue;
      if (block->start - bytes >= until) {
        if (after < until) forbidden.emplace_back(after, until);
        after = block->start - bytes;
      }
      if (block->end > until) until = block->end;
    }
    if (after < until) forbidden.emplace_back(after, until);
  }

  int64_t period_ = 32;
  std::vector<std::vector<Block>> lists_;  // Each by rising start.
  int64_t visits_ = 0;
};

// Also if one takes over from the other.
bool AreInUseTogether(const Slot& a, const Slot& b) {
  for (const TimeSpan& x : a.uses) {
    for (const TimeSpan& y : b.uses) {
      if (x.first <= y.last + 1 && y.first <= x.last + 1) return true;
    }
  }
  return false;
}

// Any best packing is what first fit gives for some order of the slots, so the search is over
// orders.
class Packer {
 public:
  Packer(const std::vector<Slot>& slots, const std::vector<Separation>& separations)
      : slots_(slots), neighbours_(slots.size()), occupancy_(slots) {
    for (const Separation& s : separations) {
      neighbours_[s.a].push_back({s.b, s.a_below, s.b_below});
      neighbours_[s.b].push_back({s.a, s.b_below, s.a_below});
    }
  }

  std::vector<int64_t> Run(int64_t good_enough) {
    if (slots_.empty()) return {};
    // Outputs sit below the inputs that they overlap, so chains pack best from the last back, and
    // with no smaller slot in between to push the rest of the chain up.
    const int64_t largest = std::ranges::max(slots_, {}, &Slot::bytes).bytes;
    const auto chains_of_at_least = [largest](int64_t bytes) {
      return [=](const Slot& s) { return s.bytes >= bytes ? largest + s.first_use : s.bytes; };
    };
    const std::function<int64_t(const Slot&)> priorities[] = {
        [](const Slot& s) { return s.bytes; },
        chains_of_at_least(largest / 2),
        chains_of_at_least(largest / 4),
        chains_of_at_least(0),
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
    std::mt19937 random(1);  // The standard fixes its sequence.
    for (int64_t tried = 0;
         tried < kMostOrders && best_.top > good_enough && occupancy_.visits() < kPackingBudget;
         ++tried) {
      Consider(Perturbed(random));
    }
    return best_.offsets;
  }

  std::vector<int64_t> WhatFits(const std::vector<int32_t>& order, int64_t limit) {
    std::vector<int64_t> offsets(slots_.size(), -1);
    for (const int32_t slot : order) {
      const int64_t offset = FirstFit(slot, offsets);
      if (offset + slots_[slot].bytes > limit) continue;
      offsets[slot] = offset;
      occupancy_.Add(slots_[slot], offset);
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
    occupancy_.Forbid(slots_[slot], forbidden_);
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
    occupancy_.Clear();
    for (const Slot& slot : slots_) {
      packing.offsets.push_back(slot.fixed_offset);
      if (slot.fixed_offset >= 0) occupancy_.Add(slot, slot.fixed_offset);
    }
    for (const int32_t slot : packing.order) {
      if (packing.offsets[slot] < 0) {
        packing.offsets[slot] = FirstFit(slot, packing.offsets);
        occupancy_.Add(slots_[slot], packing.offsets[slot]);
      }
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
      for (size_t hops = random() % 5; hops > 0; --hops) {
        std::vector<int32_t> near;
        for (int32_t other = 0; other < slots_.size(); ++other) {
          if (other != slot && AreInUseTogether(slots_[slot], slots_[other])) near.push_back(other);
        }
        if (!near.empty()) slot = near[random() % near.size()];
      }
      std::erase(order, slot);
      order.insert(order.begin() + random() % (order.size() + 1), slot);
    }
    return order;
  }

  const std::vector<Slot>& slots_;
  std::vector<std::vector<Neighbour>> neighbours_;
  Occupancy occupancy_;
  std::vector<OpenInterval> forbidden_;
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
