// Any bytes must import as an ONNX model, or be refused with a diagnostic that is not `internal`.
//
// With a folder of small models as seeds: build-fuzz/tests/bin/onnx_fuzzer -max_len=8192 SEEDS

#include <cstdint>
#include <cstdlib>

#include "passes/import/onnx/importer.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace ingot;
  // Long unrolled loops are valid, but would take the fuzzer's time.
  constexpr int kMostNodes = 2000;
  const Bytes file(std::string_view(reinterpret_cast<const char*>(data), size), nullptr);
  int nodes = 0;
  const ImportOptions options;
  const ImportHooks hooks{.read_file = [&](const std::string&) { return std::optional(file); },
                          .checkpoint =
                              [&] {
                                if (++nodes > kMostNodes) Fail(code::kCancelled, "enough");
                              }};
  try {
    ImportContext context(options, hooks);
    ImportOnnx(file, context);
    context.Finish();
  } catch (const Error& error) {
    for (const Diagnostic& diagnostic : error.diagnostics()) {
      if (diagnostic.code == code::kInternal) std::abort();
    }
  }
  return 0;
}
