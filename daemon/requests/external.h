#pragma once

#include "daemon/requests/emit.h"

// The kinds of --emit that an external back end makes: all that the daemon does not make itself.
namespace ingot {

// Throws if one of them is not installed.
std::string ExternalIdentity(const BuildResources& resources, const v1::CompileOptions& options);
void EmitExternal(const EmitContext& context);

}  // namespace ingot
