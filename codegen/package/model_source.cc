#include "codegen/package/model_source.h"

#include <set>

#include "codegen/package/arena_head.h"
#include "codegen/package/kernels_source.h"
#include "codegen/package/run_steps.h"
#include "codegen/package/runtime.h"
#include "codegen/package/self_test.h"
#include "codegen/package/shape_functions.h"
#include "codegen/package/shared_scratch.h"
#include "codegen/package/weight_access.h"
#include "passes/ir/random.h"

namespace ingot {
namespace {

class ModelWriter {
 public:
  ModelWriter(const CompiledProgram& compiled, const WeightLayout& weights)
      : compiled_(compiled),
        weights_(weights),
        access_(compiled, weights),
        prefix_(compiled.MacroPrefix()),
        threaded_(compiled.arena_options.threads > 1) {}

  std::string Text() {
    WriteDeclarations();
    WriteRunSteps(c_, compiled_, weights_);
    WriteInit();
    WriteSeed();
    WritePortFunction("input", PortPlaces(/*inputs=*/true));
    WritePortFunction("output", PortPlaces(/*inputs=*/false));
    WriteShapeFunctions(c_, compiled_);
    WriteRun();
    if (compiled_.api.steps > 0) WriteStep();
    access_.WriteQuantizationFunctions(c_);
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

  // One whose first parameter is `memory`, and which calls that `arena`.
  void ArenaFunction(std::string_view head, const CWriter::Body& body) {
    Function(head, [&] {
      c_.Line("uint8_t* const arena = (uint8_t*)memory;");
      body();
    });
  }

  std::vector<std::string> PortPlaces(bool inputs) const {
    const ArenaPlaces places(compiled_);
    const PortLayout layout(compiled_);
    const std::vector<Ref>& refs = inputs ? compiled_.program.inputs : compiled_.program.outputs;
    std::vector<std::string> result;
    for (size_t i = 0; i < refs.size(); ++i) {
      const int64_t offset = (inputs ? layout.inputs : layout.outputs)[i];
      result.push_back(compiled_.external_io ? places.Of(offset, 1) : places.Of(refs[i]));
    }
    return result;
  }

  void WriteDeclarations() {
    c_.Line("\n#ifndef $0_LAYER_HOOK\n#define $0_LAYER_HOOK(index) ((void)0)\n#endif\n", prefix_);
    access_.WriteDeclarations(c_);
    DefineHead(c_, compiled_);
    c_.Line("");
    for (const Kernel* kernel : compiled_.Kernels()) {
      c_.Line("$0;", KernelSignature(Substitute("$0_$1", compiled_.Library(), kernel->id)));
    }
    std::set<std::string> custom;
    for (const Step& step : compiled_.program.steps) {
      if (step.function.empty() || !custom.insert(step.function).second) continue;
      c_.Line("int32_t $0(const void* const* inputs, void* const* outputs);", step.function);
    }
  }

  void WriteInitialStates() {
    for (size_t i = 0; i < compiled_.model.states.size(); ++i) {
      const int64_t offset = compiled_.program.buffers[compiled_.program.states[i]].offset;
      const int64_t bytes = compiled_.program.buffers[compiled_.program.states[i]].type.bytes();
      const WeightLayout::State& stored = weights_.states[i];
      if (bytes == 0) continue;
      const std::string place = Substitute("arena + $0", offset);
      access_.WriteCopy(c_, place, std::to_string(stored.offset), stored.is_one_byte ? 1 : bytes);
      if (stored.is_one_byte)
        c_.Line("memset($place, *($place), $bytes);", "place"_a = place, "bytes"_a = bytes);
    }
  }

  void WriteSeed() {
    const std::optional<size_t> state = FindSeedState(compiled_.model);
    if (!state) return;
    Function("void $0_seed(void* arena, uint32_t seed)", [&] {
      c_.Line("const uint32_t state[2] = {seed, 0};");
      c_.Line("memcpy((uint8_t*)arena + $0, state, sizeof state);",
              compiled_.program.buffers[compiled_.program.states[*state]].offset);
    });
  }

  void WriteInit() {
    const auto require_aligned = [&](std::string_view pointer) {
      c_.Line("if (!$0 || (uintptr_t)$0 % $1_ARENA_ALIGN != 0) return $1_ERROR_ARENA;", pointer,
              prefix_);
      if (compiled_.target.isa == Isa::kArmM && compiled_.target.thumb2)
        c_.Line("if (ingot_forbids_unaligned($0)) return $1_ERROR_ARENA;", pointer, prefix_);
    };
    const bool tests_cpu = compiled_.target.vectors != nullptr;
    const std::string before_test = tests_cpu ? "INGOT_ANY_CPU " : "";
    ArenaFunction(before_test + "int32_t $0_init_with(void* memory, const $0_config* config)", [&] {
      c_.Line("(void)config;");
      if (tests_cpu) c_.Line("if (!INGOT_CPU_IS_FIT) return $0_ERROR_CPU;", prefix_);
      if (compiled_.target.float16)
        c_.Line("if (!INGOT_CPU_HAS_FLOAT16) return $0_ERROR_CPU;", prefix_);
      require_aligned("arena");
      if (compiled_.api.shared_scratch) {
        c_.Line("SCRATCH = config && config->scratch ? (uint8_t*)config->scratch : arena + $0;",
                ScratchSplit(compiled_).scratch_start);
        require_aligned("SCRATCH");
      }
      if (compiled_.api.steps > 0) c_.Line("STEP_LABEL = 0;");
      access_.WriteAdoption(c_);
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

  void WritePortFunction(std::string_view kind, const std::vector<std::string>& places) {
    ArenaFunction(Substitute("void* $$0_$0(void* memory, int index)", kind), [&] {
      if (places.empty()) c_.Line("(void)arena, (void)index;");
      for (size_t i = 0; i < places.size(); ++i)
        c_.Line("if (index == $0) return $1;", i, places[i]);
      c_.Line("return 0;");
    });
  }

  // Gives the arguments that name the arena's own inputs and outputs to run_steps.
  std::string DeclareOwnPorts() {
    if (!compiled_.external_io) return "0, 0";
    const auto array = [&](std::string_view declaration, const std::vector<std::string>& places) {
      c_.Line("$0[] = {", declaration);
      for (const std::string& place : places) c_.Line("    $0,", place);
      c_.Line("    0};");
    };
    array("const void* const inputs", PortPlaces(/*inputs=*/true));
    array("void* const outputs", PortPlaces(/*inputs=*/false));
    return "inputs, outputs";
  }

  void WriteWholeRun(std::string_view ports) {
    const std::string call = fmt::format("{}(arena, {})", compiled_.Local("run_steps"), ports);
    access_.WriteCheck(c_);
    if (compiled_.api.steps == 0) return c_.Line("return $0;", call);
    c_.Line("int32_t status;");
    c_.Line("STEP_LABEL = 0;");
    c_.Line("do status = $0;", call);
    c_.Line("while (STEP_LABEL != 0);");
    c_.Line("return status;");
  }

  void WriteRun() {
    if (compiled_.external_io) {
      ArenaFunction(
          "int32_t $0_run_io(void* memory, const void* const* inputs, void* const* outputs)",
          [&] { WriteWholeRun("inputs, outputs"); });
    }
    ArenaFunction("int32_t $0_run(void* memory)", [&] { WriteWholeRun(DeclareOwnPorts()); });
  }

  void WriteStep() {
    ArenaFunction("int32_t $0_step(void* memory, int* done)", [&] {
      const std::string ports = DeclareOwnPorts();
      c_.Line("*done = 1;");
      access_.WriteCheck(c_);
      c_.Line("const int32_t status = $run(arena, $ports);", "run"_a = compiled_.Local("run_steps"),
              "ports"_a = ports);
      c_.Line("*done = STEP_LABEL == 0;");
      c_.Line("return status;");
    });
  }

  const CompiledProgram& compiled_;
  const WeightLayout& weights_;
  WeightAccess access_;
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
  if (first.arena_options.threads > 1)
    head.Line("\n#define INGOT_THREADS $0_THREADS", first.MacroPrefix());
  std::string body;
  for (const PlacedProgram& program : programs)
    body += ModelWriter(*program.compiled, program.weights).Text();
  return head.text() + RuntimeLinker(first.target.vectors).SectionsFor(body) + body;
}

}  // namespace ingot
