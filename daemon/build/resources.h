#pragma once

#include "cache/store.h"

namespace ingot {

// What all of a daemon's builds share. Each part is thread-safe, and outlives them.
struct BuildResources {
  cache::Store& store;
};

}  // namespace ingot
