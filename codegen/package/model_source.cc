#include "codegen/package/model_source.h"

#include <set>

#include "codegen/package/kernels_source.h"
#include "codegen/package/run_steps.h"
#include "codegen/package/runtime.h"
#include "codegen/package/seal.h"
#include "codegen/package/self_test.h"
#include "codegen/package/weights_source.h"
#include "support/cores.h"

namespace ingot {
namespace {

// The pointer to the fast arena, where there is one, takes the last of the reserved bytes.
constexpr int64_t kFastArenaSlot = 8;

// A C condition that holds if the processor can run the target's code, or nothing.
std::string_view CpuTest(const Target& target) {
  return target.vectors ? target.vectors->cpu_test : "";
}

class ModelWriter {
 public:
  ModelWriter(const CompiledProgram& compiled, const WeightLayout& weights)
      : compiled_(compiled),
        weights_(weights),
        ports_(compiled),
        prefix_(compiled.MacroPrefix()),
        threaded_(compiled.arena_options.threads > 1) {}

  std::string Text() {
    WriteDeclarations();
    WriteRunSteps(c_, compiled_, weights_);
    WriteInit();
    WritePortFunction("input", ports_.inputs);
    WritePortFunction("output", ports_.outputs);
    WriteShapeFunctions(c_, compiled_);
    WriteRun();
    if (compiled_.self_test) WriteSelfTest(c_, compiled_, weights_);
    Function("void $0_deinit(void* arena)",
             [&] { c_.Line(threaded_ ? "ingot_pool_stop((ingot_pool*)arena);" : "(void)arena;"); });
    return c_.text();
  }

 private:
  void Function(std::string_view head, const CWriter::Body& body) {
    c_.Line("");
    c_.Block(Substitute(head, compiled_.name), body);
  }

  void WriteDeclarations() {
    c_.Line("\n#ifndef $0_LAYER_HOOK\n#define $0_LAYER_HOOK(index) ((void)0)\n#endif\n", prefix_);
    c_.Line("\n$0", WeightsDeclaration(compiled_, weights_.bytes));
    c_.Line("#define WEIGHTS ($0)", WeightsAddress(compiled_, weights_.bytes));
    const int64_t reserved = compiled_.arena_options.reserved_bytes;
    if (compiled_.arena.fast_bytes > 0)
      c_.Line("#define FAST_ARENA (*(uint8_t**)(arena + $0))", reserved - kFastArenaSlot);
    if (threaded_)
      c_.Line("typedef char $0[sizeof(ingot_pool) <= $1 ? 1 : -1];", compiled_.Local("pool_fits"),
              reserved - kFastArenaSlot);
    c_.Line("");
    for (const Kernel* kernel : compiled_.Kernels()) {
      c_.Line("$0;", KernelSignature(Substitute("$0_$1", compiled_.Library(), kernel->id)));
    }
    std::set<std::string> custom;
    for (const Step& step : compiled_.program.steps) {
      if (step.kind != Step::kCall || !custom.insert(step.function).second) continue;
      c_.Line("int32_t $0(const void* const* inputs, void* const* outputs);", step.function);
    }
  }

  // Runs check too, since many callers ignore what init returns.
  void RequireOwnWeights() {
    c_.Line("if (!$0) return $1_ERROR_WEIGHTS;", WeightsBelong("WEIGHTS", weights_), prefix_);
  }

  void WriteInitialStates() {
    for (size_t i = 0; i < compiled_.model.states.size(); ++i) {
      const int64_t offset = compiled_.program.buffers[compiled_.program.states[i]].offset;
      const Bytes data = compiled_.model.states[i].Load().bytes();
      if (weights_.states[i] >= 0) {
        c_.Line("memcpy(arena + $0, WEIGHTS + $1, $2);", offset, weights_.states[i], data.size());
      } else if (!data.empty()) {
        c_.Line("memset(arena + $0, $1, $2);", offset, static_cast<uint8_t>(data.view()[0]),
                data.size());
      }
    }
  }

  void WriteInit() {
    const auto require_aligned = [&](std::string_view pointer) {
      c_.Line("if (!$0 || (uintptr_t)$0 % $1_ARENA_ALIGN != 0) return $1_ERROR_ARENA;", pointer,
              prefix_);
    };
    const std::string_view cpu_test = CpuTest(compiled_.target);
    const std::string before_test = cpu_test.empty() ? "" : "INGOT_ANY_CPU ";
    Function(before_test + "int32_t $0_init_with(void* memory, const $0_config* config)", [&] {
      c_.Line("uint8_t* const arena = (uint8_t*)memory;");
      c_.Line("(void)config;");
      if (!cpu_test.empty()) c_.Line("if (!$0) return $1_ERROR_CPU;", cpu_test, prefix_);
      require_aligned("arena");
      RequireOwnWeights();
      if (compiled_.arena.fast_bytes > 0) {
        c_.Line("FAST_ARENA = config ? (uint8_t*)config->fast_arena : 0;");
        require_aligned("FAST_ARENA");
      }
      WriteInitialStates();
      if (threaded_) {
        c_.Line("if (!ingot_pool_start((ingot_pool*)arena, config ? config->parallel_for : 0,");
        c_.Line("                      config ? config->context : 0)) return $0_ERROR_THREADS;",
                prefix_);
      }
      c_.Line("return $0_OK;", prefix_);
    });
    Function(before_test + "int32_t $0_init(void* arena)",
             [&] { c_.Line("return $0_init_with(arena, 0);", compiled_.name); });
  }

  void WritePortFunction(std::string_view kind, const std::vector<int64_t>& offsets) {
    Function(Substitute("void* $$0_$0(void* arena, int index)", kind), [&] {
      if (offsets.empty()) c_.Line("(void)arena, (void)index;");
      for (size_t i = 0; i < offsets.size(); ++i)
        c_.Line("if (index == $0) return (uint8_t*)arena + $1;", i, offsets[i]);
      c_.Line("return 0;");
    });
  }

  void WriteRun() {
    if (!compiled_.external_io) {
      return Function("int32_t $0_run(void* arena)", [&] {
        RequireOwnWeights();
        c_.Line("return $0((uint8_t*)arena, 0, 0);", compiled_.Local("run_steps"));
      });
    }
    Function(
        "int32_t $0_run_io(void* arena, const void* const* inputs, void* const* outputs)", [&] {
          RequireOwnWeights();
          c_.Line("return $0((uint8_t*)arena, inputs, outputs);", compiled_.Local("run_steps"));
        });
    Function("int32_t $0_run(void* arena)", [&] {
      const auto array = [&](std::string_view declaration, const std::vector<int64_t>& offsets) {
        c_.Line("$0[] = {", declaration);
        for (const int64_t offset : offsets) c_.Line("    (uint8_t*)arena + $0,", offset);
        c_.Line("    0};");
      };
      array("const void* const inputs", ports_.inputs);
      array("void* const outputs", ports_.outputs);
      c_.Line("return $0_run_io(arena, inputs, outputs);", compiled_.name);
    });
  }

  const CompiledProgram& compiled_;
  const WeightLayout& weights_;
  PortLayout ports_;
  std::string prefix_;
  bool threaded_;
  CWriter c_{0};
};

}  // namespace

std::string ModelSource(const PlacedPrograms& programs) {
  const CompiledProgram& first = *programs.front().compiled;
  CWriter head(0);
  head.Line("/* The layers of the model '$0' in order, generated by Ingot. */", first.Library());
  head.Line("#include \"$0.h\"\n\n#include <math.h>\n#include <string.h>", first.Library());
#include "codegen/package/shape_functions.h"
  if (first.arena_options.threads > 1)
    head.Line("\n#define INGOT_THREADS $0_THREADS", first.MacroPrefix());
  std::string body;
  for (const PlacedProgram& program : programs)
    body += ModelWriter(*program.compiled, program.weights).Text();
  return head.text() + RuntimeLinker().SectionsFor(body) + body;
}

int64_t ReservedArenaBytes(int threads, bool fast_arena) {
  if (threads > 1) return RoundUp(512 + 32 * threads, 64);
  return fast_arena ? kFastArenaSlot : 0;
}

}  // namespace ingot
