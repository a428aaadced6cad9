#pragma once

#include "client/cli/subcommand.h"
#include "devices/runner/runner.h"

namespace ingot::cli {

// Compares the layer digests of the last run of `device` with those of `reference`, which has run
// the same code on the same inputs. Throws `device-failed`, naming the first layer that differs.
void CheckLayers(Context& context, Runner& device, Runner& reference);

}  // namespace ingot::cli
