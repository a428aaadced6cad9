#pragma once

#include <span>
#include <string>
#include <vector>

#include "devices/runner/runner.h"
#include "support/embedded.h"
#include "support/files.h"

namespace ingot {

// The files of `harness/`.
std::span<const EmbeddedFile> HarnessFiles();

// How the harness is built for one kind of device.
struct HarnessPlatform {
  std::string core;    // Chooses the toolchain. If it is not the models', they lose their -m flags.
  std::string source;  // The file of `harness/` that implements `platform.h`.
  std::vector<std::string> defines;
  std::vector<std::string> link_flags;
  bool bare_metal = false;
};

// A program that serves the protocol of `harness/harness.c`.
struct HarnessProgram {
  TempDir folder;
  std::string core;

  Path path() const { return folder / "harness"; }
  // The function at `address`, or empty if that cannot be told.
  std::string FunctionAt(uint64_t address) const;
};

HarnessProgram BuildHarness(const std::vector<CompiledModel>& models,
                            const HarnessPlatform& platform, const RunnerOptions& options);

}  // namespace ingot
