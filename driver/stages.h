#pragma once

#include <memory>
#include <vector>

#include "codegen/package/weights.h"
#include "driver/compiler.h"
#include "driver/examined_weights.h"
#include "driver/kernel_table.h"
#include "driver/options.h"

// The stages of CompileModel, for those who start from a graph or stop
// before the files.
namespace ingot {

// What the stages of one compile share.
struct Compilation {
  // Throws for a mistyped option, and so before a large model is read.
  Compilation(const CompilerOptions& given, CompilerHost& host, FileSink& sink);

  // Whether --opt-level and --disable-pass leave this pass on.
  bool Runs(std::string_view pass) const;
  // NAME, or NAME_LABEL.
  std::string NameAt(const std::string& label) const {
    return label.empty() ? options.name : options.name + "_" + label;
  }

  const CompilerOptions options;
  const Target target;
  CompilerHost& host;
  FileSink& sink;
  KernelTable kernels;
  ExaminedWeights examined;
  CompilerResult result;  // Stages add to it as they go.
  int dumps = 0;          // Of the program at work, by --dump-passes.
};

struct ImportedModel {
  Model model;
  std::string label;
  quantize::NodeTypes node_types;                   // If it is to be quantised.
  std::map<std::string, std::string> node_results;  // The name of each node's first.
};

// One for each shape. They do not move, since their packed blocks refer to their groups.
using Programs = std::vector<std::unique_ptr<CompiledProgram>>;

// Reads the file with the options' shapes, bindings, cuts and states.
ImportedModel ImportStage(const Bytes& file, const LabelledShapes& shape, Compilation& c);
// Changes nothing unless the options quantise.
ImportedModel QuantizeStage(ImportedModel imported, Compilation& c);
// Streams the model, and puts a front end, a camera or another model before it.
ImportedModel SensorStage(ImportedModel imported, Compilation& c);
// Runs the passes, and decomposes what no tuned emitter claims.
std::unique_ptr<CompiledProgram> RewriteStage(ImportedModel imported, Compilation& c);
// Cuts the graph into groups, and gives each its fastest kernel.
std::unique_ptr<CompiledProgram> LowerStage(std::unique_ptr<CompiledProgram> compiled,
                                            Compilation& c);
// Plans the arenas, and trades speed for memory as far as the limits demand. Throws `does-not-fit`.
void FitStage(Programs& programs, Compilation& c);
// Writes the files.
CompilerResult PackageStage(const Programs& programs, Compilation& c);

// The stages from rewriting to fitting, for a model that is not in a file.
Programs LowerModel(Model model, Compilation& c);

std::vector<const CompiledProgram*> PointersTo(const Programs& programs);
// Fills in what the report says of a package that WritePackage wrote.
void ReportPackage(const PlacedPrograms& programs, Report& report);

// The sink of a compile whose files nobody wants.
class DiscardingSink final : public FileSink {
 public:
  void Write(const std::string&, const std::function<void(const Append&)>& produce) override {
    produce([](std::string_view) {});
  }
};

}  // namespace ingot
