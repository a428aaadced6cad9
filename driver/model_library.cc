#include "driver/model_library.h"

#include <nlohmann/json.hpp>

#include "codegen/mlf/mlf.h"
#include "driver/stages.h"

namespace ingot {
namespace {

// An archive is put together in memory, and its weights go through a C compiler.
constexpr size_t kLargestArchivedFile = size_t{1} << 30;

// Passes files on, and keeps a copy of each.
class CopyingSink final : public FileSink {
 public:
  explicit CopyingSink(FileSink& sink) : sink_(sink) {}

  void Write(const std::string& name, const std::function<void(const Append&)>& produce) override {
    std::string& copy = copies_[name];
    produce([&](std::string_view piece) {
      copy += piece;
      if (copy.size() <= kLargestArchivedFile) return;
      Fail(code::kOverLimit, "--emit mlf takes up to 1 GiB of C, and {} is larger", name);
    });
    sink_.WriteText(name, copy);
  }

  const std::map<std::string, std::string>& copies() const { return copies_; }

 private:
  FileSink& sink_;
  std::map<std::string, std::string> copies_;
};

}  // namespace

CompilerOptions OptionsForModelLibrary(CompilerOptions options) {
  if (!options.model_library) {
    if (!options.graph_executor && options.tvm_runtime.empty()) return options;
    throw Error({.code = code::kInvalidOption,
                 .message = "--executor graph and --runtime apply only to an archive",
                 .hint = "add --emit mlf"});
  }
  if (options.incbin.value_or(false)) {
    throw Error({.code = code::kInvalidOption,
                 .message = "an archive holds its weights as C",
                 .hint = "leave out --weights incbin"});
  }
  if (!options.shapes.empty()) Fail(code::kInvalidOption, "an archive holds a model at one shape");
  options.incbin = false;
  if (options.graph_executor) {
    options.disabled_passes.insert(options.disabled_passes.end(),
                                   {"alias-views", "overlap-buffers"});
  }
  return options;
}

CompilerResult PackageModelLibrary(const CompiledProgram& compiled, const CompilerOptions& options,
                                   CompilerHost& host, FileSink& sink) {
  CopyingSink package(sink);
  CompilerResult result = PackageModel(compiled, options, host, package);
  WriteModelLibrary(compiled, package.copies(),
                    nlohmann::json::parse(result.report).at("weight_bytes"),
                    {options.graph_executor, options.tvm_runtime}, sink);
  return result;
}

}  // namespace ingot
