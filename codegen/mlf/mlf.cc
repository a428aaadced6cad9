#include "codegen/mlf/mlf.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "codegen/mlf/aot.h"
#include "codegen/mlf/graph.h"
#include "codegen/mlf/tar.h"
#include "codegen/mlf/tvm_c.h"
#include "passes/ir/print.h"
#include "support/diagnostic.h"
#include "support/files.h"

namespace ingot {
namespace {

using Metadata = nlohmann::json;

constexpr int kMlfVersion = 7;
constexpr int kTvmCpuDevice = 1;

std::string TvmTargetString(const Target& target) {
  if (target.isa != Isa::kArmM) return "c -keys=cpu -model=host";
  return "c -keys=arm_cpu,cpu -mcpu=" + target.name;
}

class ModelLibrary {
 public:
  ModelLibrary(const CompiledProgram& compiled, const std::map<std::string, std::string>& package,
               int64_t weight_bytes)
      : compiled_(compiled), package_(package), name_(compiled.name) {
    module_ = {{"model_name", name_},
               {"export_datetime", "1970-01-01 00:00:00Z"},  // Archives are reproducible.
               {"target", Metadata::array({TvmTargetString(compiled.target)})},
               {"style", "full-model"},
               {"external_dependencies", Metadata::array()}};
    main_ = {{"device", kTvmCpuDevice},
             {"workspace_size_bytes", PortLayout(compiled).arena_bytes + compiled.arena.fast_bytes},
             {"constants_size_bytes", weight_bytes},
             {"io_size_bytes", 0}};
    DescribePorts("inputs", mlf::TvmInputs(compiled));
    DescribePorts("outputs", mlf::TvmOutputs(compiled));
    files_["src/" + name_ + ".relay"] =
        "// The model in Ingot's IR, which is not Relay.\n" + Print(compiled.model.graph);
  }

  void AddAotExecutor() {
    const mlf::AotInterface aot = mlf::MakeAotInterface(compiled_);
    module_["executors"] = {"aot"};
    files_["codegen/host/include/tvmgen_" + name_ + ".h"] = aot.header;
    files_["parameters/" + name_ + ".params"] = mlf::ParamsFile({});
    AddSource(0, ModelSource() + "\n" + aot.header + "\n" + aot.source);
    // TVM's tutorials look for such a declaration among the operators' first lines.
    AddSource(1,
              fmt::format("#include <stdint.h>\n#ifndef TVM_DLL\n#define TVM_DLL\n#endif\n{};\n\n",
                          aot.main_signature) +
                  Part("_kernels.c") + Part("_weights.c"));
  }

  void AddGraphExecutor() {
    mlf::ExecutorGraph graph = mlf::MakeExecutorGraph(compiled_);
    module_["executors"] = {"graph"};
    files_["executor-config/graph/" + name_ + ".graph"] = std::move(graph.json);
    files_["parameters/" + name_ + ".params"] = std::move(graph.params);
    AddSource(0, (graph.is_one_operator ? Part(".h") + "\n" : "") + graph.source);
    AddSource(1, Part("_kernels.c"));
    if (graph.is_one_operator) {
      AddSource(2, ModelSource() + Part("_weights.c"));
    } else {
      main_["workspace_size_bytes"] = graph.workspace_bytes;
      main_["constants_size_bytes"] = graph.parameter_bytes;
    }
    Metadata& storage = module_["memory"]["sids"];
    for (const auto& [bytes, input] : graph.storage) {
      storage.push_back({{"storage_id", storage.size()}, {"size_bytes", bytes}});
      if (!input.empty()) storage.back()["input_binding"] = input;
    }
    for (const std::string& function : graph.functions) {
      const Metadata workspace = {{"device", kTvmCpuDevice}, {"workspace_size_bytes", 0}};
      operators_.push_back(
          {{"function_name", function}, {"workspace", Metadata::array({workspace})}});
    }
  }

  void Write(const std::map<std::string, Bytes>& runtime, FileSink& sink) {
    module_["memory"]["functions"] = {{"main", Metadata::array({main_})},
                                      {"operator_functions", operators_}};
    if (!runtime.empty()) {
      module_["external_dependencies"].push_back({{"short_name", "tvm_standalone_crt"},
                                                  {"url", "./runtime"},
                                                  {"url_type", "mlf_path"},
                                                  {"version_spec", "0.18.0"}});
    }
    Metadata metadata = {{"version", kMlfVersion}};
    metadata["modules"][name_] = module_;
    files_["metadata.json"] =
        metadata.dump(2, ' ', true, Metadata::error_handler_t::replace) + "\n";

    std::map<std::string, std::string_view> members(files_.begin(), files_.end());
    // The plain C library goes along, for Ingot's own templates.
    for (const auto& [path, text] : package_) members["ingot/" + path] = text;
    for (const auto& [path, data] : runtime) {
      if (!IsPlainRelativePath(path)) {
        Fail(code::kInvalidOption, "the runtime's file '{}' is outside its folder",
             Printable(path));
      }
      members["runtime/" + path] = data.view();
    }
    sink.Write(name_ + ".tar", [&](const Append& append) { mlf::WriteTar(members, append); });
  }

 private:
  const std::string& Part(const char* suffix) const { return package_.at(name_ + suffix); }

  // Templates copy only .c files, and put no folder of ours on the include path.
  std::string ModelSource() const {
    const std::string include = fmt::format("#include \"{}.h\"\n", name_);
    std::string source = Part(".c");
    return source.replace(source.find(include), include.size(), Part(".h"));
  }

  void AddSource(int number, std::string text) {
    files_[fmt::format("codegen/host/src/{}_lib{}.c", name_, number)] = std::move(text);
  }

  void DescribePorts(const char* kind, const std::vector<mlf::TvmPort>& ports) {
    main_[kind] = Metadata::object();
    for (const auto& [name, type] : ports) {
      main_[kind][name] = {{"dtype", DTypeName(type.dtype)}, {"size", type.bytes()}};
      main_["io_size_bytes"] = main_["io_size_bytes"].get<int64_t>() + type.bytes();
    }
  }

  const CompiledProgram& compiled_;
  const std::map<std::string, std::string>& package_;
  const std::string name_;
  std::map<std::string, std::string> files_;
  Metadata module_;
  Metadata main_;
  Metadata operators_ = Metadata::array();
};

}  // namespace

void WriteModelLibrary(const CompiledProgram& compiled,
                       const std::map<std::string, std::string>& package, int64_t weight_bytes,
                       const MlfOptions& options, FileSink& sink) {
  ModelLibrary library(compiled, package, weight_bytes);
  options.graph_executor ? library.AddGraphExecutor() : library.AddAotExecutor();
  library.Write(options.runtime, sink);
}

}  // namespace ingot
