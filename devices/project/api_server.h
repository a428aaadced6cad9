#pragma once

#include "support/files.h"
#include "support/stream.h"

namespace ingot {

// Serves microTVM's Project API for one of Ingot's templates or projects, until the client closes
// `stream` or sends something that is not a request.
void ServeProjectApi(const Path& folder, Stream& stream);

}  // namespace ingot
