#pragma once

#include "client/cli/subcommand.h"
#include "client/commands/compiling.h"

namespace ingot::cli {

// `ingot compile`, `inspect` and `build`, and the base of `watch`.
class CompileCommand : public Subcommand {
 public:
  explicit CompileCommand(CompilingCommand::Kind kind) : command_(kind) {}

  void Define(Flags& flags) override { command_.Define(flags); }
  ExitStatus Run(Context& context) override;

 protected:
  // Each refuses to write anything if a side file could not be written.
  std::vector<CompileJob> Jobs(Context& context);
  // The page, the depfile and the stamp.
  void WriteSideFiles(Context& context);

  CompilingCommand command_;
};

}  // namespace ingot::cli
