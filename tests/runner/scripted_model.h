#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "devices/runner/compiled_model.h"
#include "support/files.h"

namespace ingot {

// An output folder written by hand, so that it can misbehave as no compiled model does.
//
// It takes int32 `x`[2] and gives int32 `y`[2]. `body` is its run function, which sees `x`, `y`,
// `state` (one int32 that starts at zero) and `arena` (64 bytes), and may call LAYER(0) and
// LAYER(1).
inline CompiledModel WriteScriptedModel(const Path& folder, std::string_view body,
                                        std::string_view target = "c", std::string_view cflags = "",
                                        const std::string& name = "net") {
  const std::string prefix = CompiledModel{.name = name}.MacroPrefix();
  WriteFile(folder / (name + ".h"), fmt::format(R"(#include <stdint.h>
#define {1}_ARENA_BYTES 64
#define {1}_ARENA_ALIGN 16
#define {1}_STATE_BYTES 4
int32_t {0}_init(void* arena);
void* {0}_input(void* arena, int index);
int32_t {0}_run(void* arena);
void* {0}_output(void* arena, int index);
void {0}_deinit(void* arena);
)",
                                                name, prefix));
  WriteFile(folder / (name + ".c"), fmt::format(R"(#include "{0}.h"
#ifndef {1}_LAYER_HOOK
#define {1}_LAYER_HOOK(index)
#endif
#define LAYER {1}_LAYER_HOOK
int32_t {0}_init(void* arena) {{ return *(int32_t*)arena = 0; }}
void* {0}_input(void* arena, int index) {{ return (int32_t*)arena + 4 + index; }}
void* {0}_output(void* arena, int index) {{ return (int32_t*)arena + 8 + index; }}
void {0}_deinit(void* arena) {{ (void)arena; }}
int32_t {0}_run(void* arena) {{
  volatile int32_t *state = arena, *x = state + 4, *y = state + 8;
  {2}
  return 0;
}}
)",
                                                name, prefix, body));
  WriteFile(folder / (name + "_kernels.c"), "");
  WriteFile(folder / (name + "_weights.c"), "");
  WriteFile(folder / (name + ".json"), fmt::format(R"({{
    "name": "{}", "target": "{}", "cflags": [{}], "ldflags": ["-lm"],
    "inputs": [{{"name": "x", "dtype": "int32", "shape": [2]}}],
    "outputs": [{{"name": "y\"*/\n", "dtype": "int32", "shape": [2]}}],
    "layers": [{{"nodes": "first"}}, {{"nodes": "second"}}],
    "arena_bytes": 64, "state_bytes": 4, "weight_bytes": 0}})",
                                                   name, target, cflags));
  return CompiledModel::Load(folder, name);
}

inline Tensor IntPair(int64_t first, int64_t second) {
  return Tensor::FromInts({DType::kI32, {2}}, {first, second});
}

}  // namespace ingot
