#pragma once

#include "driver/options.h"
#include "driver/report.h"

namespace ingot {

// Throws `weights-do-not-fit-code`, with the first cause, unless the weights of `report` serve the
// code that is in the field.
void CheckUpdate(const Report& report, const ShippedCode& shipped);

}  // namespace ingot
