#include "devices/project/archive.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/archives/members.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

// A host allocates each of the graph's buffers on the device, with this alignment.
constexpr int64_t kGraphBufferAlignment = 64;

void AddGraphExecutor(const Path& folder, const nlohmann::json& module, ProjectContents& contents) {
  const std::string& name = contents.models[0].name;
  contents.system_library = {folder / "codegen/host/src" / (name + "_lib0.c")};
  contents.workspace_bytes = kGraphBufferAlignment;
  for (const nlohmann::json& buffer : module.at("memory").at("sids")) {
    contents.workspace_bytes += RoundUp(buffer.at("size_bytes"), kGraphBufferAlignment);
  }
  const auto graph =
      nlohmann::json::parse(ReadFile(folder / "executor-config/graph" / (name + ".graph")));
  for (size_t i = 0; i < graph.at("nodes").size(); ++i) {
    const int outputs =
        graph.at("node_row_ptr").at(i + 1).get<int>() - graph.at("node_row_ptr").at(i).get<int>();
    const int inputs = static_cast<int>(graph["nodes"][i].at("inputs").size());
    contents.max_arguments = std::max(contents.max_arguments, inputs + outputs);
  }
}

}  // namespace

bool IsTarArchive(const Path& file) {
  std::string magic(5, '\0');
  if (is_regular_file(file)) ReadAt(OpenForReading(file), file, 257, magic.data(), magic.size());
  return magic == "ustar";
}

UnpackedArchive::UnpackedArchive(const Path& file) {
  const std::string shown = Printable(file.string());
  OpenForReading(file);
  if (!IsTarArchive(file)) Fail(code::kInvalidInput, "'{}' is not an uncompressed tar file", shown);
  for (const auto& [name, data] : ArchiveMembers(ReadFile(file), uint64_t{1} << 34)) {
    const std::string path = Path(name).lexically_normal();
    if (!IsPlainRelativePath(path))
      Fail(code::kInvalidInput, "'{}' leads out of '{}'", name, shown);
    WriteFile(folder_ / path, data);
  }
  if (!exists(folder_ / "metadata.json") || !exists(folder_ / "ingot")) {
    throw Error({.code = code::kInvalidInput,
                 .message = fmt::format("'{}' was not made by Ingot", shown),
                 .hint = "compile the model with `ingot compile --emit mlf`"});
  }
  try {
    const auto modules = nlohmann::json::parse(ReadFile(folder_ / "metadata.json")).at("modules");
    const nlohmann::json& module = modules.at(modules.empty() ? "" : modules.begin().key());
    const std::string name = module.at("model_name");
    contents_.models = {CompiledModel::Load(folder_ / "ingot", name)};
    contents_.archive = absolute(file);
    if (module.at("executors").at(0) == "graph")
      AddGraphExecutor(folder_.path(), module, contents_);
  } catch (const nlohmann::json::exception& error) {
    Fail(code::kInvalidInput, "'{}' is damaged: {}", shown, Printable(error.what()));
  }
}

}  // namespace ingot
