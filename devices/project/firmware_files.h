#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "devices/project/template.h"
#include "support/embedded.h"

// The files of a project that do not come from its template. Both maps go from name to text.
namespace ingot {

// The files of `firmware/` and of `templates/`.
std::span<const EmbeddedFile> FirmwareFiles();
std::span<const EmbeddedFile> TemplateFiles();

// The RAM that host-driven firmware needs for `model` beside its arena: mostly copies of the
// inputs.
int64_t HostDrivenOverhead(const CompiledModel& model);

// Identifies the code and weights that firmware was built from.
std::string FirmwareDigest(const std::vector<CompiledModel>& models);

std::map<std::string, std::string> ModelFolderFiles(const ProjectContents& contents,
                                                    bool standalone);
std::map<std::string, std::string> FirmwareFolderFiles(const ProjectContents& contents,
                                                       bool standalone);

// The script through which TVM's client reaches `ingot project serve`.
std::string ApiLaunchScript();

}  // namespace ingot
