#pragma once

#include <cstdint>
#include <vector>

// Places blocks of memory so that those in use together keep apart, in as little room as a bounded,
// deterministic search finds. It takes memory in proportion to the slots, however many are in use
// at once.
namespace ingot {

// The times from `first` to `last`, which are not negative.
struct TimeSpan {
  int32_t first, last;
};

// Slots that are in use at one time do not overlap.
struct Slot {
  int64_t bytes = 0;
  int alignment = 1;
  int64_t fixed_offset = -1;  // Set if it has no choice.
  int32_t first_use = 0;      // Only guides the search.
  std::vector<TimeSpan> uses;
};

// A further rule, for slots of which one takes over from the other: `a` must start at least
// `a_below` bytes below `b`, or else `b` at least `b_below` below `a`.
struct Separation {
  int32_t a, b;
  int64_t a_below, b_below;
};

// An offset per slot. The search stops early once the top is at `good_enough`.
std::vector<int64_t> PackSlots(const std::vector<Slot>& slots,
                               const std::vector<Separation>& separations, int64_t good_enough);

// Places the slots of `order` one by one, and leaves at -1 those that would pass `limit`, and all
// others.
std::vector<int64_t> PackWhatFits(const std::vector<Slot>& slots,
                                  const std::vector<Separation>& separations,
                                  const std::vector<int32_t>& order, int64_t limit);

}  // namespace ingot
