#pragma once

#include <vector>

#include "passes/memory/program.h"

namespace ingot {

// The steps during which a buffer's contents matter. What the caller writes lives from step -1, and
// what it reads, or the next run does, lives to the step after the last.
struct Lifetime {
  int32_t first = INT32_MAX;
  int32_t last = -2;

  bool used() const { return first <= last; }
  bool Meets(const Lifetime& other) const { return first <= other.last && other.first <= last; }
};

// One per buffer.
std::vector<Lifetime> LifetimesOf(const Program& program);

}  // namespace ingot
