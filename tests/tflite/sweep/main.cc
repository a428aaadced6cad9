// interpret_cases FOLDER...: checks the TFLite importer on cases, without generating code.
#include <fmt/format.h>

#include <climits>

#include "tests/tflite/sweep/cases.h"

int main(int argc, char** argv) {
  int failed = 0;
  for (int i = 1; i < argc; ++i) {
    const std::string problem = ingot::testing::InterpretCase(argv[i], INT_MAX);
    if (problem.empty()) continue;
    fmt::print("{}: {}\n", argv[i], problem);
    ++failed;
  }
  fmt::print("{} of {} cases pass\n", argc - 1 - failed, argc - 1);
  return failed == 0 ? 0 : 1;
}
