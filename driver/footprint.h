#pragma once

#include "driver/stages.h"

// How much memory a build takes, and what to say if that is too much.
namespace ingot {

// Code is measured if the host builds it. Otherwise it is an estimate that errs high, which may
// steer a compile but not refuse it.
struct FlashUse {
  int64_t code_bytes = 0;
  int64_t weight_bytes = 0;

  int64_t bytes() const { return code_bytes + weight_bytes; }
};

// Of planned programs. Their code is left out if the weights alone exceed `limit`.
FlashUse FlashOf(const Programs& programs, int64_t limit, Compilation& c);
// Sets each candidate's `code_bytes`.
void MeasureCandidates(Compilation& c);

// These name what takes the room.
Diagnostic TooMuchRam(const CompiledProgram& compiled, int64_t limit);
Diagnostic TooMuchFlash(const Programs& programs, const FlashUse& use, int64_t limit);

}  // namespace ingot
