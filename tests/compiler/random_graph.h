#pragma once

#include "tests/testing/harness.h"

namespace ingot::test {

// A seeded model of about `size` nodes that mixes every primitive, in floats and in integers, with
// branches, loops and state. Its floats stay small, so that rounding errors do too.
Model RandomModel(uint32_t seed, int size);

}  // namespace ingot::test
