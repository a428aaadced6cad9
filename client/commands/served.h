#pragma once

// The two calls of the CommandLine service, which proto/ingot/v1/command_line.proto describes.

#include "ingot/v1/command_line.pb.h"

namespace ingot::cli {

v1::CommandPlan PlanCommand(const v1::CommandRequest& request);
v1::Presentation PresentCommand(const v1::PresentRequest& request);

}  // namespace ingot::cli
