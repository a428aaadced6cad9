#pragma once

#include <cstdint>
#include <string>

#include "codegen/package/compiled.h"
#include "driver/options.h"
#include "support/diagnostic.h"

// How long a planned program takes on a microcontroller, as an estimate with no run.
namespace ingot {

// A branch counts as its slower side, and a loop as its constant bound if it has one, or else once.
int64_t EstimateCycles(const CompiledProgram& compiled);

// What the estimate rests on, for people.
std::string EstimateBasis(const Target& target);

// The limit on one run in cycles, or zero. Throws `invalid-option` if the target has no estimate,
// or no clock for a limit in time.
int64_t CycleLimitOn(const Target& target, const Limits& limits);

Diagnostic TooSlow(const CompiledProgram& compiled, int64_t cycle_limit);

}  // namespace ingot
