#pragma once

#include <functional>
#include <memory>

#include "devices/project/project.h"

// Drives other people's templates and projects through microTVM's Project API. Their server is
// `launch_microtvm_api_server.sh`, or else `microtvm_api_server.py` under the `python3` on PATH.
// Options are checked and converted by what the server says of them.
namespace ingot {

bool ServesProjectApi(const Path& folder);

// `runtime` is the `standalone_crt` folder that the template expects.
void GenerateApiProject(const Path& template_folder, const Path& archive, const Path& runtime,
                        const Path& project_folder, const ProjectOptions& options);

std::unique_ptr<Project> OpenApiProject(const Path& folder, const ProjectOptions& options,
                                        const std::function<void()>& checkpoint);

}  // namespace ingot
