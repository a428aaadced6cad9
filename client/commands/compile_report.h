#pragma once

// Telling people and scripts what a compile did.

#include <string>
#include <vector>

#include "client/commands/console.h"
#include "client/commands/job.h"

namespace ingot::cli {

// Adds the report's fields and the call's costs to the console's result.
void AddOutcomeToResult(Console& console, const CompileOutcome& outcome);

// One line: RAM, flash and cache reuse. `outcome` must be a success.
std::string Summarize(const CompileOutcome& outcome);

// Reports diagnostics, any explanation and the summary, and fills the console's result.
ExitStatus PresentOutcome(Console& console, const CompileOutcome& outcome);
// The same for each outcome, as an item of the result's list "results".
ExitStatus PresentOutcomeList(Console& console, const std::vector<CompileOutcome>& outcomes);
// As the first for one outcome, and as the second for several.
ExitStatus PresentOutcomes(Console& console, const std::vector<CompileOutcome>& outcomes);

}  // namespace ingot::cli
