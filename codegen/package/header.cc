#include "codegen/package/header.h"

#include <algorithm>
#include <set>

#include "codegen/loops/c_writer.h"
#include "codegen/package/shape_functions.h"
#include "codegen/package/shared_scratch.h"

namespace ingot {
namespace {

// In these texts $0 is the name and $1 the macro prefix.
constexpr std::string_view kStatuses =
    R"(/* What the functions return. A custom operator's own status is passed on as it is. */
#define $1_OK 0
#define $1_ERROR_ARENA (-1)   /* An arena is null, misaligned, or in Device memory. */
#define $1_ERROR_CPU (-2)     /* This processor lacks instructions that the code uses. */
#define $1_ERROR_THREADS (-3) /* A thread could not be started. */
#define $1_ERROR_BRANCH (-4)  /* The inputs select a branch that is not valid at these shapes. */
#define $1_ERROR_SELF_TEST (-5) /* The self-test found damaged weights or a wrong answer. */
#define $1_ERROR_INDEX (-6)   /* An index is out of range. */
#define $1_ERROR_SHAPE (-7)   /* Shapes disagree, or the model is not valid at them. */
#define $1_ERROR_BOUND (-8)   /* A size has outgrown its bound. */
#define $1_ERROR_DOMAIN (-9)  /* An integer is divided by zero, or has no root. */
#define $1_ERROR_WEIGHTS (-10) /* The weights are not those of this code. */
)";

constexpr std::string_view kFunctions =
    R"(/* Optional settings. Members that are zero have their defaults. */
typedef struct $0_config {
  /* $1_FAST_ARENA_BYTES of quicker memory, aligned like the arena. */
  void* fast_arena;
  /* Used in place of the model's own threads. It must call task(data, i) once for each i below
   * `count`, which is at most $1_THREADS, and return when all have finished. */
  void (*parallel_for)(void* context, int32_t count, void (*task)(void* data, int32_t i), void* data);
  void* context;$2
} $0_config;

/* Call once, and again to reset a stateful model. Several arenas may be in use at once. */
int32_t $0_init(void* arena);
int32_t $0_init_with(void* arena, const $0_config* config);
/* Fill every input before each run: a run may overwrite them. Null for a bad index. */
void* $0_input(void* arena, int index);
int32_t $0_run(void* arena);
/* Outputs may share memory with inputs: read them before filling those again. */
void* $0_output(void* arena, int index);
/* Stops the threads, if there are any. */
void $0_deinit(void* arena);
)";

constexpr std::string_view kScratchMember = R"(
  /* $1_SCRATCH_BYTES, aligned like the arena, which other models may use between runs. It holds
   * the inputs and outputs. The arena then needs only $1_OWN_ARENA_BYTES. */
  void* scratch;)";

constexpr std::string_view kBlobMembers = R"(
  /* A $0_weights.bin, aligned like the arena, and the bytes that can be read there. */
  const void* weights;
  uint32_t weights_bytes;)";

constexpr std::string_view kReaderMember = R"(
  /* Reads from a $0_weights.bin. It is given `context`. */
  $0_weight_reader read_weights;)";

constexpr std::string_view kReader = R"(
/* Copies `bytes` of the weights, from `offset` on, and returns zero; or else any other value. */
typedef int32_t (*$0_weight_reader)(void* context, uint32_t offset, void* to, uint32_t bytes);)";

constexpr std::string_view kReplaceable = R"(
/* $0_init_with takes any weights of this layout, and checks every byte. Without any, it takes those
 * of $0_weights.c. To leave that file out, define $1_NO_BUILT_IN_WEIGHTS when $0.c is built. */
#define $1_WEIGHTS_BYTES $2
#define $1_WEIGHTS_LAYOUT "$3"
/* A stored value q means (q - zero_point) * scale. Both come with the weights. */
typedef struct $0_quantization {
  float scale;
  int32_t zero_point;
} $0_quantization;
int32_t $0_input_quantization(void* arena, int index, $0_quantization* result);
int32_t $0_output_quantization(void* arena, int index, $0_quantization* result);
)";

constexpr std::string_view kStep = R"(
/* Does the next part of a run: about 1/$1 of it at most. Sets *done once the run has ended, well or
 * not, and the call after that starts another. The whole arena must be kept meanwhile. */
int32_t $0_step(void* arena, int* done);
)";

constexpr std::string_view kExternalIo = R"(
/* Runs on the caller's buffers, which must not overlap and need only their elements' alignment.
 * Inputs are left as they are. An arena that is used only this way may be of the smaller size. */
#define $1_RUN_IO_ARENA_BYTES $2
int32_t $0_run_io(void* arena, const void* const* inputs, void* const* outputs);
)";

constexpr std::string_view kShapeFunctions = R"(
/* Tensors are dense at their present shapes; the macros below give the largest. Set the shapes of
 * all inputs before asking for their addresses. A shape is kept until it is set again, and starts
 * as the largest. That of an output holds after a run. The last two give null for a bad index. */
int32_t $0_set_input_shape(void* arena, int index, const int32_t* shape);
const int32_t* $0_input_shape(void* arena, int index);
const int32_t* $0_output_shape(void* arena, int index);
)";

constexpr std::string_view kSelfTest = R"(
/* Checks every byte of the weights, then runs one built-in input and checks the outputs. Call it
 * right after $0_init, and for a stateful model call $0_init again afterwards. */
int32_t $0_self_test(void* arena);
)";

std::string Lowercase(std::string text) {
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

// `kind` is "input" or "output".
void DescribePorts(CWriter& c, const CompiledProgram& compiled, const std::string& kind) {
  const bool inputs = kind == "input";
  const std::vector<Port>& ports = inputs ? compiled.model.inputs : compiled.model.outputs;
  const std::string macros = compiled.MacroPrefix() + (inputs ? "_INPUT" : "_OUTPUT");
  c.Line("\n#define $0_COUNT $1", macros, ports.size());
  std::set<std::string> accessors;
  const auto define_accessor = [&](const std::string& part, size_t i) {
    const DType type = (inputs ? compiled.InputType(i) : compiled.OutputType(i)).dtype;
    const std::string pointer = Substitute(inputs ? "$0*" : "const $0*", CType(type));
    c.Block(
        Substitute("static inline $0 $1_$2_$3(void* arena)", pointer, compiled.name, kind, part),
        [&] { c.Line("return ($0)$1_$2(arena, $3);", pointer, compiled.name, kind, i); });
  };
  for (size_t i = 0; i < ports.size(); ++i) {
    const TensorType& type = inputs ? compiled.InputType(i) : compiled.OutputType(i);
    const std::string macro = Substitute("$0_$1", macros, i);
    c.Line("\n/* $0 $1, '$2': $3 */", kind, i, CComment(ports[i].name), type.ToString());
    c.Line("#define $0_RANK $1", macro, type.rank());
    if (type.rank() > 0)
      c.Line("#define $0_SHAPE {$1}", macro, fmt::format("{}", fmt::join(type.shape, ", ")));
    if (const auto& least = ports[i].least_shape)
      c.Line("#define $0_MIN_SHAPE {$1}", macro, fmt::format("{}", fmt::join(*least, ", ")));
    c.Line("#define $0_ELEMENTS $1", macro, type.elements());
    c.Line("#define $0_BYTES $1", macro, type.bytes());
    if (const auto& quantization = ports[i].quantization;
        quantization && !compiled.api.has_replaceable_weights()) {
      c.Line("#define $0_SCALE $1", macro,
             CLiteral(Tensor::FromDoubles({DType::kF32, {}}, {quantization->scale})));
      c.Line("#define $0_ZERO_POINT ($1)", macro, quantization->zero_point);
    }
    // Names that are empty or alike as identifiers are told apart by position.
    std::string part = Lowercase(CIdentifierPart(ports[i].name)).substr(0, 64);
    while (part.empty() || !accessors.insert(part).second)
      part += Substitute(part.empty() ? "$0" : "_$0", i);
    define_accessor(part, i);
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    const std::string part = Lowercase(CIdentifierPart(ports[i].signature_name)).substr(0, 64);
    if (!part.empty() && accessors.insert(part).second) define_accessor(part, i);
  }
}

// What the options add to NAME_config.
std::string OptionalMembers(const CompiledProgram& compiled) {
  std::string members;
  if (compiled.api.shared_scratch) members += kScratchMember;
  if (compiled.api.weights == WeightsForm::kBlob) members += kBlobMembers;
  if (compiled.api.weights == WeightsForm::kCallback) members += kReaderMember;
  return Substitute(members, compiled.name, compiled.MacroPrefix());
}

void DeclareProgram(CWriter& c, const CompiledProgram& compiled, const WeightLayout& weights) {
  const std::string prefix = compiled.MacroPrefix();
  c.Line("\n/* All the memory that a run needs, besides a little stack. */");
  c.Line("#define $0_ARENA_BYTES $1", prefix, PortLayout(compiled).arena_bytes);
  c.Line("#define $0_ARENA_ALIGN $1", prefix, compiled.target.alignment());
  c.Line("/* The arena's start, which is kept between runs. The rest is free then. */");
  c.Line("#define $0_STATE_BYTES $1", prefix, compiled.arena.state_bytes);
  if (compiled.api.shared_scratch) {
    const ScratchSplit split(compiled);
    c.Line("#define $0_OWN_ARENA_BYTES $1", prefix, split.own_bytes);
    c.Line("#define $0_SCRATCH_BYTES $1", prefix, split.scratch_bytes);
  }
  c.Line("#define $0_FAST_ARENA_BYTES $1", prefix, compiled.arena.fast_bytes);
  c.Line("#define $0_THREADS $1", prefix, compiled.arena_options.threads);
  c.Line("/* If $0_LAYER_HOOK(index) is defined when $1.c is built, it runs after each layer. */",
         prefix, compiled.Library());
  c.Line("#define $0_LAYER_COUNT $1", prefix, compiled.layers.size());
  if (compiled.api.weights == WeightsForm::kCallback) c.Line(kReader, compiled.name);
  for (const std::string_view part : {kStatuses, kFunctions})
    c.Raw("\n" + Substitute(part, compiled.name, prefix, OptionalMembers(compiled)));
  if (compiled.api.has_replaceable_weights())
    c.Line(kReplaceable, compiled.name, prefix, weights.bytes, fmt::format("{:016x}", weights.id));
  if (compiled.api.steps > 0) c.Line(kStep, compiled.name, compiled.api.steps);
  if (compiled.external_io) c.Line(kExternalIo, compiled.name, prefix, compiled.arena.bytes);
  if (HasVaryingPorts(compiled.model)) c.Line(kShapeFunctions, compiled.name);
  if (compiled.self_test) c.Line(kSelfTest, compiled.name);
  DescribePorts(c, compiled, "input");
  DescribePorts(c, compiled, "output");
}

void IntroduceShapes(CWriter& c, const PlacedPrograms& programs, const std::string& prefix) {
  c.Line(
      "\n/* Each shape has functions and macros of its own, below. One arena of this size serves "
      "any");
  c.Line(" * of them, one at a time, from that shape's init to its deinit. */");
  c.Line("#define $0_ARENA_BYTES $1", prefix, LargestArena(programs));
  c.Line("#define $0_ARENA_ALIGN $1", prefix, programs.front().compiled->target.alignment());
}

}  // namespace

int64_t LargestArena(const PlacedPrograms& programs) {
  int64_t bytes = 0;
  for (const PlacedProgram& program : programs)
    bytes = std::max(bytes, PortLayout(*program.compiled).arena_bytes);
  return bytes;
}

std::string HeaderSource(const PlacedPrograms& programs) {
  const CompiledProgram& first = *programs.front().compiled;
  const std::string name = first.Library();
  CWriter c(0);
  c.Line("/* The model '$0' for $1, generated by Ingot.", name, first.target.name);
  c.Line(" * Build $0.c, $0_kernels.c and $0_weights.c with the flags in $0.json. */", name);
  c.Line("#ifndef $0_INGOT_H\n#define $0_INGOT_H\n\n#include <stdint.h>\n", MacroPrefixOf(name));
  c.Line("\n#ifdef __cplusplus\nextern \"C\" {\n#endif");
  if (!first.label.empty()) IntroduceShapes(c, programs, MacroPrefixOf(name));
  for (const PlacedProgram& program : programs) {
    if (!first.label.empty()) c.Line("\n/* ---- The shape '$0' ---- */", program.compiled->label);
    DeclareProgram(c, *program.compiled, program.weights);
  }
  c.Line("\n#ifdef __cplusplus\n}\n#endif\n\n#endif");
  return c.text();
}

}  // namespace ingot
