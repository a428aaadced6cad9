#pragma once

#include <optional>
#include <string>

#include "daemon/backends/backend.h"
#include "daemon/requests/emit.h"

// For a target with an Ethos-U, Arm's Vela takes the model first. It is a back end like the others,
// but its file is then the model that Ingot compiles.
namespace ingot {

// Empty for other targets. Throws for options that Vela cannot serve.
std::string VelaIdentity(const BuildResources& resources, const v1::CompileOptions& options);

struct VelaResult {
  Bytes model;
  BackendResult said;
};

// Through the cache. Nothing if the target has no Ethos-U, or if Vela has had the model already.
std::optional<VelaResult> RunVela(const EmitContext& context);

}  // namespace ingot
