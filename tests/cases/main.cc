// interpret_cases FOLDER...: checks the importers on cases and on ONNX's backend tests, without
// generating code. A backend test also runs with sizes that vary, and may then be refused.
#include <fmt/format.h>

#include <climits>

#include "tests/cases/cases.h"
#include "tests/cases/onnx_backend.h"

int main(int argc, char** argv) {
  using Kind = ingot::test::BackendOutcome::Kind;
  int tried = 0, failed = 0;
  for (int i = 1; i < argc; ++i) {
    const ingot::Path folder = argv[i];
    std::string problem;
    if (exists(folder / "case.json")) {
      problem = ingot::test::InterpretCase(folder, INT_MAX);
    } else if (exists(folder / "test_data_set_0")) {
      const auto outcome = ingot::test::InterpretBackendTest(folder);
      if (outcome.kind == Kind::kOutOfScope) continue;
      problem = outcome.detail;
      for (const auto& varied : ingot::test::InterpretWithinRanges(folder)) {
        if (varied.kind == Kind::kWrong) problem = varied.detail;
      }
    } else {
      continue;
    }
    ++tried;
    if (problem.empty()) continue;
    fmt::print("{}: {}\n", argv[i], problem);
    ++failed;
  }
  fmt::print("{} of {} cases pass\n", tried - failed, tried);
  return failed == 0 ? 0 : 1;
}
