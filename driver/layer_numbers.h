#pragma once

#include "driver/host.h"
#include "driver/options.h"

namespace ingot {

// `options` with each "#N" of --cut-at and --keep-float replaced by the model's own names: the
// tensor that layer N gives, or the nodes that it computes. Layers count as `ingot inspect` shows
// them for the other options, so this lowers the model if there is any such number.
CompilerOptions ResolveLayerNumbers(const Bytes& file, CompilerOptions options, CompilerHost& host);

}  // namespace ingot
