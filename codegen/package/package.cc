#include "codegen/package/package.h"

#include <algorithm>

#include "codegen/package/braces.h"
#include "codegen/package/cpu_choice.h"
#include "codegen/package/header.h"
#include "codegen/package/javascript.h"
#include "codegen/package/kernels_source.h"
#include "codegen/package/model_source.h"
#include "codegen/package/weights_source.h"

namespace ingot {
namespace {

std::vector<const Kernel*> DistinctKernels(const std::vector<const CompiledProgram*>& programs) {
  std::vector<const Kernel*> kernels;
  std::set<std::string_view> seen;
  for (const CompiledProgram* program : programs) {
    for (const Kernel* kernel : program->Kernels()) {
      if (seen.insert(kernel->id).second) kernels.push_back(kernel);
    }
  }
  return kernels;
}

// `weights` holds the array's bytes, unless they are in a file.
LinkParts CutForLinking(const PlacedProgram& first, const std::vector<const Kernel*>& kernels,
                        std::string driver, std::string weights) {
  const CompiledProgram& compiled = *first.compiled;
  const std::string name = compiled.Library();
  LinkParts parts;
  std::set<std::string> routines;
  for (const Kernel* kernel : kernels) parts.kernels.push_back(PieceOf(*kernel, name, routines));
  // Routines are as hot as the kernels that call them, and the driver is never hot.
  const auto small = std::ranges::count(parts.kernels, true, &LinkParts::Piece::for_size);
  for (const std::string& routine : routines) {
    parts.routines.push_back(
        {RoutineSource(routine), routine, name + "_" + routine, small == std::ssize(kernels)});
  }
  parts.driver = {.source = std::move(driver) + "extern const uint32_t " + name + "_weights[];\n" +
                            FarWeightsPointer(compiled, first.weights.bytes),
                  .for_size = small > 0};
  parts.weights = {.symbol = name + "_weights",
                   .section = WeightsSection(compiled, first.weights.bytes),
                   .alignment = compiled.target.alignment(),
                   .file = compiled.incbin ? name + "_weights.bin" : "",
                   .data = Bytes(std::move(weights))};
  return parts;
}

}  // namespace

LinkParts::Piece PieceOf(const Kernel& kernel, const std::string& name,
                         std::set<std::string>& routines) {
  return {KernelsSource("ingot", {&kernel}, &routines), "ingot_" + kernel.id,
          name + "_" + kernel.id, kernel.spec.goal == Goal::kSize};
}

Package WritePackage(const std::vector<const CompiledProgram*>& programs, FileSink& sink,
                     bool with_link_parts) {
  Package package;
  std::string weights;
  const auto fill = [&](WeightStream& stream) {
    for (const CompiledProgram* program : programs)
      package.programs.push_back({program, stream.Add(*program)});
    stream.Seal(package.programs);
  };
  const bool replaceable = programs.front()->api.has_replaceable_weights();
  WriteWeights(*programs.front(), sink, fill, with_link_parts || replaceable ? &weights : nullptr);

  const std::string name = programs.front()->Library();
  if (replaceable) sink.WriteText(name + "_weights.bin", weights);
  if (IsCpuChoice(package.programs)) {
    const CpuChoice choice(package.programs);
    sink.WriteText(name + ".h", choice.header);
    sink.WriteText(name + ".c", choice.source);
    sink.WriteText(name + "_kernels.c", choice.kernels);
    return {.programs = {{choice.facade.get(), package.programs[0].weights}},
            .facade = choice.facade};
  }
  const std::string header = HeaderSource(package.programs);
  const std::string source = WithBraces(ModelSource(package.programs));
  const std::vector<const Kernel*> kernels = DistinctKernels(programs);
  sink.WriteText(name + ".h", header);
  sink.WriteText(name + ".c", source);
  sink.WriteText(name + "_kernels.c", WithBraces(KernelsSource(name, kernels)));
  for (const CompiledProgram* program : programs) {
    if (program->target.system == System::kWebAssembly) WriteJavaScript(*program, sink);
  }
  if (with_link_parts) {
    package.link_parts =
        CutForLinking(package.programs.front(), kernels,
                      StandaloneDriver(name + ".h", header, source), std::move(weights));
  }
  return package;
}

}  // namespace ingot
