#pragma once

// --emit lib. Each kernel is compiled alone, under a name that holds nothing of the model, and its
// object is cached by its source. The model's name is put into the object afterwards, and the
// weights' object is written directly, so a retrained model starts no C compiler at all.

#include <string>

#include "daemon/requests/emit.h"

namespace ingot {

std::string LibraryIdentity(const BuildResources& resources, const v1::CompileOptions& options);
void EmitLibrary(const EmitContext& context);

}  // namespace ingot
