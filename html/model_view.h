#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <utility>
#include <vector>

#include "html/html.h"
#include "ingot/v1/compiler.pb.h"

namespace ingot {

// A compiled model's sizes, inputs and outputs, layers, and a picture of its arena over time.
// `result` has its report and its layers.
Html ModelView(const v1::CompileResult& result);

// The builds of one model that no other beats in time, RAM and weights together. Each is the value
// of --optimize and its report.
Html BuildsView(const std::vector<std::pair<std::string, std::string>>& builds);

// The report's estimate for a run, or nothing.
std::string EstimateText(const nlohmann::ordered_json& report);

}  // namespace ingot
