#include "codegen/package/cpu_choice.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "codegen/loops/c_writer.h"
#include "codegen/package/header.h"
#include "codegen/package/kernels_source.h"
#include "codegen/package/model_source.h"
#include "codegen/package/runtime.h"
#include "support/cores.h"
#include "support/text.h"

namespace ingot {
namespace {

// The arena starts with the number of the choice, and that program's own arena follows.
constexpr int64_t kChoiceBytes = 64;

// `text` with a suffix on each name of the runtime, so that several units fit one file.
std::string WithRuntimeRenamed(std::string_view text, const CompiledProgram& program) {
  std::set<std::string, std::less<>> symbols;
  for (const Kernel* kernel : program.Kernels())
    symbols.insert(program.Library() + "_" + kernel->id);
  const auto is_part = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  std::string renamed;
  while (!text.empty()) {
    const size_t length =
        std::max<size_t>(1, std::ranges::find_if_not(text, is_part) - text.begin());
    const std::string_view word = text.substr(0, length);
    renamed += word;
    if ((word.starts_with("ingot_") || word.starts_with("INGOT_")) && !symbols.contains(word))
      renamed += "_" + program.label;
    text.remove_prefix(length);
  }
  return renamed;
}

// The files are built with the least target's flags. Where those hold, `text` gets its own.
std::string AsBuiltBeside(const Target& least, const CompiledProgram& program, std::string text) {
  const std::string own = fmt::format("#if {}\n", program.target.vectors->built_if);
  if (const size_t at = text.find(own); at != std::string::npos)
    text.replace(at, own.size(), fmt::format("#if {}\n", least.vectors->built_if));
  return WithRuntimeRenamed(text, program);
}

std::string KernelsWithTheirFlags(const Target& least, const CompiledProgram& program) {
  std::vector<std::string> options;
  options.reserve(program.target.cflags.size());
  for (const std::string& flag : program.target.cflags) options.push_back(flag.substr(2));  // "-m"
  return Substitute(R"(
#if $native && defined(__clang__)
#pragma clang attribute push(__attribute__((target("$options"))), apply_to = function)
#elif $native
#pragma GCC push_options
#pragma GCC target("$options")
#endif
$kernels
#if $native && defined(__clang__)
#pragma clang attribute pop
#elif $native
#pragma GCC pop_options
#endif
)",
                    "native"_a = least.vectors->built_if, "options"_a = fmt::join(options, ","),
                    "kernels"_a = AsBuiltBeside(
                        least, program, KernelsSource(program.Library(), program.Kernels())));
}

// Defines the function that `line` of the header declares, if it takes the arena.
void ForwardToChoice(CWriter& c, std::string_view line, const PlacedPrograms& programs) {
  const std::string name = programs[0].compiled->Library();
  const size_t start = line.find(" " + name + "_"), open = line.find("(void* arena");
  if (start > open || open == std::string_view::npos || !line.ends_with(");")) return;
  const size_t suffix = start + name.size() + 2;
  const std::string_view function = line.substr(suffix, open - suffix);
  if (function == "init" || function == "init_with") return;
  std::string arguments = Substitute("(uint8_t*)arena + $0", kChoiceBytes);
  for (size_t comma = line.find(',', open); comma != std::string_view::npos;) {
    const size_t end = line.find_first_of(",)", comma + 1), word = line.rfind(' ', end);
    arguments.append(",").append(line.substr(word, end - word));
    comma = line[end] == ',' ? end : std::string_view::npos;
  }
  const bool gives = line.substr(0, start) != "void";
  c.Line("");
  c.Block(line.substr(0, line.size() - 1), [&] {
    for (size_t i = programs.size(); i-- > 0;) {
      c.Line("$otherwise$test$give${program}_$function($arguments);",
             "otherwise"_a = i + 1 < programs.size() ? "else " : "",
             "test"_a = i > 0 ? Substitute("if (*(int32_t*)arena == $0) ", i) : "",
             "give"_a = gives ? "return " : "", "program"_a = programs[i].compiled->name,
             "function"_a = function, "arguments"_a = arguments);
    }
  });
}

void WriteChoosingInit(CWriter& c, const PlacedPrograms& programs) {
  const std::string name = programs[0].compiled->Library();
  c.Block(Substitute("\nINGOT_ANY_CPU int32_t $0_init_with(void* arena, const $0_config* config)",
                     name),
          [&] {
            c.Line("if (!arena || (uintptr_t)arena % $0_ARENA_ALIGN != 0) return $0_ERROR_ARENA;",
                   MacroPrefixOf(name));
            for (size_t i = programs.size(); i-- > 0;) {
              const CompiledProgram& program = *programs[i].compiled;
              c.Block(i > 0 ? Substitute("if (INGOT_CPU_IS_FIT_$0)", program.label) : "", [&] {
                c.Line("$0_config copy;", program.name);
                c.Line("if (config) memcpy(&copy, config, sizeof copy);");
                c.Line("*(int32_t*)arena = $0;", i);
                c.Line(
                    "return ${program}_init_with((uint8_t*)arena + $offset, config ? &copy : 0);",
                    "program"_a = program.name, "offset"_a = kChoiceBytes);
              });
            }
          });
  c.Line("\nINGOT_ANY_CPU int32_t $0_init(void* arena) { return $0_init_with(arena, 0); }", name);
}

}  // namespace

bool IsCpuChoice(const PlacedPrograms& programs) {
  return programs.front().compiled->target.name != programs.back().compiled->target.name;
}

CpuChoice::CpuChoice(const PlacedPrograms& programs)
    : facade(std::make_shared<CompiledProgram>(*programs[0].compiled)),
      source(ModelSource(programs)),
      kernels(KernelsSource(facade->Library(), facade->Kernels())) {
  const Target& least = facade->target;
  facade->name = facade->Library();
  facade->label.clear();
  std::string declarations = "#pragma GCC diagnostic ignored \"-Wunused-function\"\n", tests;
  for (const auto& [program, weights] : programs) {
    ArenaPlan& arena = facade->arena;
    arena.bytes = std::max(arena.bytes, kChoiceBytes + program->arena.bytes);
    arena.state_bytes = std::max(arena.state_bytes, kChoiceBytes + program->arena.state_bytes);
    arena.fast_bytes = std::max(arena.fast_bytes, program->arena.fast_bytes);
    CompiledProgram alone = *program;
    alone.label.clear();
    declarations += HeaderSource({{&alone, weights}});
    if (program == programs[0].compiled) continue;
    kernels += KernelsWithTheirFlags(least, *program);
    tests += AsBuiltBeside(least, *program,
                           RuntimeLinker(program->target.vectors).SectionsFor("INGOT_CPU_IS_FIT"));
  }
  header = HeaderSource({{facade.get(), programs[0].weights}});
  source.insert(source.find("#include <"), declarations);
  CWriter c(0);
  WriteChoosingInit(c, programs);
  for (const std::string_view line : SplitLines(header)) ForwardToChoice(c, line, programs);
  source += tests + c.text();
}

}  // namespace ingot
