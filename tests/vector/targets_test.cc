#include <gmock/gmock.h>

#include "codegen/target/target.h"
#include "support/cores.h"
#include "support/files.h"
#include "support/process.h"
#include "support/toolchain.h"

namespace ingot {
namespace {

// The assembly that the target's usual compiler makes of a product of doubles.
std::string AssemblyOfDoubleProduct(std::string_view name) {
  const Target target = ParseTarget(name);
  const Toolchain toolchain = FindToolchain(target.name);
  const TempDir folder;
  WriteFile(folder / "f.c", "double f(double a, double b) { return a * b; }\n");
  Command command{.argv = {toolchain.compiler, "-O2", "-S", "-o", "-", folder / "f.c"}};
  command.argv.insert(command.argv.end(), toolchain.flags.begin(), toolchain.flags.end());
  command.argv.insert(command.argv.end(), target.cflags.begin(), target.cflags.end());
  return RunTool(command);
}

TEST(Targets, UseDoublePrecisionOnlyWhereTheFpuIsSureToHaveIt) {
  for (const char* name : {"cortex-m4", "cortex-m7", "cortex-m7+fp64+nofp", "cortex-m33"}) {
    EXPECT_THAT(AssemblyOfDoubleProduct(name), testing::HasSubstr("__aeabi_dmul")) << name;
  }
  EXPECT_THAT(AssemblyOfDoubleProduct("cortex-m7+fp64"), testing::HasSubstr("vmul.f64"));
}

TEST(Targets, RunTheCodeOfLesserVariantsOfTheirCore) {
  const auto runs = [](const char* device, const char* code) {
    return ParseTarget(device).Runs(ParseTarget(code));
  };
  EXPECT_TRUE(runs("aarch64+dotprod", "aarch64"));
  EXPECT_FALSE(runs("aarch64", "aarch64+dotprod"));
  EXPECT_TRUE(runs("cortex-m7+fp64", "cortex-m7+nofp"));
  EXPECT_FALSE(runs("cortex-m7", "cortex-m7+fp64"));
  EXPECT_FALSE(runs("cortex-m33+nodsp", "cortex-m33"));
  EXPECT_FALSE(runs("cortex-m4", "cortex-m3"));
}

}  // namespace
}  // namespace ingot
