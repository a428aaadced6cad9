#pragma once

#include "cache/store.h"

namespace ingot {

class Toolchains;

// What all of a daemon's builds share. Each part is thread-safe, and outlives them.
struct BuildResources {
  cache::Store& store;
  Toolchains& toolchains;
};

}  // namespace ingot
