#include "codegen/package/package.h"

#include "codegen/package/header.h"
#include "codegen/package/kernels_source.h"
#include "codegen/package/model_source.h"
#include "codegen/package/report.h"

namespace ingot {

Package WritePackage(const CompiledProgram& compiled, FileSink& sink) {
  Package package;
  WriteWeights(compiled, sink,
               [&](WeightStream& stream) { package.weights = stream.Add(compiled); });
  package.report = ReportText(compiled, package.weights);
  sink.WriteText(compiled.name + ".h", HeaderSource(compiled));
  sink.WriteText(compiled.name + ".c", ModelSource(compiled, package.weights));
  sink.WriteText(compiled.name + "_kernels.c", KernelsSource(compiled.name, compiled.Kernels()));
  sink.WriteText(compiled.name + ".json", package.report);
  return package;
}

}  // namespace ingot
