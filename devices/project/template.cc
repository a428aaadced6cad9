#include "devices/project/template.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "devices/project/firmware_files.h"
#include "support/diagnostic.h"
#include "support/digest.h"
#include "support/platforms/platforms.h"
#include "support/toolchain.h"

namespace ingot {
namespace {

using NamedTexts = std::map<std::string, std::string>;

void WriteProjectFile(const Path& path, std::string_view text) {
  WriteFileIfChanged(path, text);
  if (text.starts_with("#!")) {
    using std::filesystem::perms;
    permissions(path, perms::owner_exec | perms::group_exec | perms::others_exec,
                std::filesystem::perm_options::add);
  }
}

bool IsStandalone(const ProjectOptions& options) {
  const auto type = options.find("project_type");
  if (type == options.end() || type->second == "host_driven") return false;
  if (type->second == "standalone") return true;
  throw Error({.code = code::kInvalidOption,
               .message = fmt::format("there is no project type '{}'", Printable(type->second)),
               .hint = "use host_driven or standalone"});
}

// Flags go into build files as they are, and an archive's report may come from anywhere.
std::string JoinedPlainFlags(const std::vector<std::string>& flags) {
  for (const std::string& flag : flags) {
    if (!flag.starts_with('-') ||
        flag.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-+=._") != std::string::npos) {
      Fail(code::kInvalidInput, "the report holds the unexpected flag '{}'", Printable(flag));
    }
  }
  return fmt::format("{}", fmt::join(flags, " "));
}

// The model's own flags, if they suit the board. A process on this machine runs any target's
// sources as portable C.
std::vector<std::string> BoardFlags(const CompiledModel& model, const BoardRecipe& recipe) {
  const bool native = CoreOf(model.core).is_native();
  if (recipe.target == "host") return native ? model.cflags : std::vector<std::string>{};
  if (native) {
    throw Error({.code = code::kInvalidOption,
                 .message = fmt::format("the model was compiled for {}, not for this board",
                                        Printable(model.target)),
                 .hint = fmt::format("compile it with -t {}", recipe.target)});
  }
  return model.cflags;
}

// The files of the template's `folders`, with the variables of those that end in ".in" filled in.
NamedTexts InstantiateFolders(const NamedTexts& files, const std::vector<std::string>& folders,
                              const ProjectOptions& variables) {
  NamedTexts result;
  for (const std::string& folder : folders) {
    for (const auto& [path, text] : files) {
      if (!path.starts_with(folder + "/")) continue;
      const std::string name = path.substr(folder.size() + 1);
      if (name.ends_with(".in")) {
        result[name.substr(0, name.size() - 3)] = FillVariables(text, variables);
      } else {
        result[name] = text;
      }
    }
  }
  return result;
}

// The digests of the files that were last generated in `folder`, by path.
NamedTexts EarlierProjectFiles(const Path& folder) {
  if (!exists(folder / kProjectManifest)) {
    RequireUnusedFolder(folder);
    return {};
  }
  try {
    NamedTexts files = nlohmann::json::parse(ReadFile(folder / kProjectManifest)).at("files");
    std::erase_if(files, [](const auto& file) { return !IsPlainRelativePath(file.first); });
    return files;
  } catch (const nlohmann::json::exception& error) {
    Fail(code::kInvalidInput, "{} is damaged: {}", kProjectManifest, Printable(error.what()));
  }
}

// Writes `files` and returns their digests. A file that the user changed is kept as long as its
// generated text stays the same. If both have changed, nothing is written.
NamedTexts UpdateProjectFolder(const Path& folder, const NamedTexts& files) {
  NamedTexts earlier = EarlierProjectFiles(folder);
  NamedTexts digests;
  for (const auto& [path, text] : files) digests[path] = Digest::Of(text).Hex();
  const auto on_disk = [&](const std::string& path) {
    return exists(folder / path) ? Digest::Of(ReadFile(folder / path)).Hex() : "";
  };

  std::vector<std::string> changes;
  NamedTexts all = digests;
  all.insert(earlier.begin(), earlier.end());
  for (const auto& entry : all) {
    const std::string& path = entry.first;
    const std::string current = on_disk(path);
    const std::string wanted = digests.contains(path) ? digests[path] : "";
    if (current == wanted || (!current.empty() && wanted == earlier[path])) continue;
    if (!current.empty() && current != earlier[path]) {
      throw Error({.code = code::kInvalidOption,
                   .message = fmt::format("'{}' was edited, and the new project would replace it",
                                          Printable((folder / path).string())),
                   .hint = "move that file away, or choose another folder"});
    }
    changes.push_back(path);
  }
  for (const std::string& path : changes) {
    if (files.contains(path)) {
      WriteProjectFile(folder / path, files.at(path));
    } else {
      std::filesystem::remove(folder / path);
    }
  }
  return digests;
}

}  // namespace

void RequireUnusedFolder(const Path& folder) {
  if (!exists(folder) || (is_directory(folder) && is_empty(folder))) return;
  throw Error({.code = code::kInvalidOption,
               .message = fmt::format("'{}' is already in use", Printable(folder.string())),
               .hint = "name a new or empty folder"});
}

ProjectTemplate::ProjectTemplate(Files files, std::string_view source) : files_(std::move(files)) {
  const std::string where = fmt::format("{}/{}", source, kTemplateManifest);
  try {
    const nlohmann::json manifest = nlohmann::json::parse(files_[kTemplateManifest]);
    if (manifest.at("format") != kProjectFormatVersion) {
      Fail(code::kInvalidInput, "{} is for another version of Ingot", Printable(where));
    }
    platform_ = manifest.at("platform");
    default_board_ = manifest.value("default_board", "");
    model_folder_ = manifest.at("model_folder");
    firmware_folder_ = manifest.at("firmware_folder");
    library_ = manifest.value("library", "");
    library_folder_ = manifest.value("library_folder", "");
    for (const auto& board : manifest.at("boards").items()) {
      nlohmann::json recipe = manifest.value("defaults", nlohmann::json::object());
      recipe.merge_patch(board.value());
      boards_[board.key()] = BoardRecipe::Parse(recipe.dump(), where + ": " + board.key());
    }
  } catch (const nlohmann::json::exception& error) {
    Fail(code::kInvalidInput, "{}: {}", Printable(where), Printable(error.what()));
  }
  if (!IsPlainRelativePath(model_folder_) || !IsPlainRelativePath(firmware_folder_) ||
      !(library_folder_.empty() || IsPlainRelativePath(library_folder_))) {
    Fail(code::kInvalidInput, "{} names a folder outside the project", Printable(where));
  }
}

std::vector<std::string> ProjectTemplate::BuiltInPlatforms() {
  std::vector<std::string> platforms;
  for (const EmbeddedFile& file : TemplateFiles()) {
    const Path path = file.path;
    if (path.filename() == kTemplateManifest) platforms.push_back(path.parent_path());
  }
  return platforms;
}

ProjectTemplate ProjectTemplate::BuiltIn(std::string_view platform) {
  const std::string prefix = fmt::format("{}/", platform);
  Files files;
  for (const EmbeddedFile& file : TemplateFiles()) {
    if (file.path.starts_with(prefix)) files.emplace(file.path.substr(prefix.size()), file.text);
  }
  if (!files.contains(kTemplateManifest)) {
    throw Error({.code = code::kInvalidOption,
                 .message = fmt::format("there is no platform '{}'", Printable(platform)),
                 .hint = fmt::format("there are {}", fmt::join(BuiltInPlatforms(), ", "))});
  }
  return {std::move(files), platform};
}

ProjectTemplate ProjectTemplate::FromFolder(const Path& folder) {
  Files files = {{kTemplateManifest, ReadFile(folder / kTemplateManifest)}};
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) files[entry.path().lexically_relative(folder)] = ReadFile(entry);
  }
  return {std::move(files), folder.string()};
}

std::vector<std::string> ProjectTemplate::boards() const {
  std::vector<std::string> names;
  for (const auto& board : boards_) names.push_back(board.first);
  return names;
}

std::string ProjectTemplate::BoardName(const std::string& name) const {
  std::string board = name.empty() ? default_board_ : name;
  if (board.ends_with("-qemu")) board.resize(board.size() - 5);  // As TVM's tutorial spells it.
  if (boards_.contains(board)) return board;
  throw Error({.code = code::kInvalidOption,
               .message = board.empty() ? fmt::format("the platform {} needs a board", platform_)
                                        : fmt::format("the platform {} has no board '{}'",
                                                      platform_, Printable(name)),
               .hint = fmt::format("it has {}", fmt::join(boards(), ", "))});
}

void ProjectTemplate::Generate(const Path& folder, const ProjectContents& contents) const {
  CheckProjectOptions(contents.options);
  ProjectOptions options = contents.options;
  const std::string board = options["board"] = BoardName(options["board"]);
  const bool standalone = IsStandalone(options);
  const BoardRecipe& recipe = Board(board);
  const CompiledModel& model = contents.models.at(0);

  ProjectOptions variables = options;
  variables.insert({{"name", model.name},
                    {"NAME", model.MacroPrefix()},
                    {"cflags", JoinedPlainFlags(BoardFlags(model, recipe))},
                    {"ldflags", JoinedPlainFlags(model.ldflags)}});
  variables.insert(recipe.variables.begin(), recipe.variables.end());

  NamedTexts files = InstantiateFolders(files_, recipe.folders, variables);
  PlatformLibrary library{.name = model.name};
  for (auto& [name, text] : ModelFolderFiles(contents, standalone)) {
    if (name.ends_with(".c")) library.sources.push_back(name);
    library.uses_libm = library.uses_libm || (name.ends_with(".c") && UsesLibm(text));
    files[model_folder_ + "/" + name] = std::move(text);
  }
  if (!library_.empty()) {
    for (auto& [name, text] : PlatformLibraryFiles(library_, library))
      files.emplace(Path(library_folder_) / name, std::move(text));
  }
  for (auto& [name, text] : FirmwareFolderFiles(contents, standalone)) {
    files[firmware_folder_ + "/" + name] = std::move(text);
  }
  files[kApiLaunchScript] = ApiLaunchScript();
  if (!contents.archive.empty()) files["model.tar"] = ReadFile(contents.archive);

  const nlohmann::json manifest = {
      {"format", kProjectFormatVersion},
      {"platform", platform_},
      {"options", options},
      {"standalone", standalone},
      {"report", fmt::format("{}/{}.json", model_folder_, model.name)},
      {"digest", FirmwareDigest(contents.models)},
      {"recipe", nlohmann::json::parse(recipe.json)},
      {"files", UpdateProjectFolder(folder, files)},
  };
  WriteFileIfChanged(folder / kProjectManifest,
                     manifest.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
}

void ProjectTemplate::Export(const Path& folder) const {
  RequireUnusedFolder(folder);
  for (const auto& [path, text] : files_) WriteProjectFile(folder / path, text);
  WriteProjectFile(folder / kApiLaunchScript, ApiLaunchScript());
}

}  // namespace ingot
