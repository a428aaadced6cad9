#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "devices/project/recipe.h"
#include "support/files.h"
#include "support/tensor.h"

namespace ingot {

// What goes into a project beside its template's files.
struct ProjectContents {
  std::vector<CompiledModel> models;  // Standalone firmware runs the first.
  ProjectOptions options;
  // For standalone firmware: by input index. Those left out are zeros.
  std::map<int, Tensor> sample_inputs;

  // From an archive for the graph executor: its packed functions, and what its tensors need.
  std::vector<Path> system_library;
  int64_t workspace_bytes = 0;
  int max_arguments = 0;
  Path archive;  // Kept in the project as model.tar, if set.
};

// A folder with a `template.json`, as docs/projects.md describes it.
class ProjectTemplate {
 public:
  static std::vector<std::string> BuiltInPlatforms();
  static ProjectTemplate BuiltIn(std::string_view platform);
  static ProjectTemplate FromFolder(const Path& folder);

  std::vector<std::string> boards() const;
  // The default board if `name` is empty. Throws `invalid-option`, listing the boards.
  std::string BoardName(const std::string& name) const;
  const BoardRecipe& Board(const std::string& name) const { return boards_.at(BoardName(name)); }

  // Makes the project in `folder`, which must be missing, empty or an earlier project. There, no
  // edit of the user's is lost: it is kept, or else the project is refused.
  void Generate(const Path& folder, const ProjectContents& contents) const;

  // Writes the template itself as a folder that serves the Project API.
  void Export(const Path& folder) const;

 private:
  using Files = std::map<std::string, std::string>;
  ProjectTemplate(Files files, std::string_view source);

  Files files_;
  std::string platform_;
  std::string default_board_;
  std::string model_folder_;
  std::string library_, library_folder_;
  std::string firmware_folder_;
  std::map<std::string, BoardRecipe> boards_;
};

// Throws unless `folder` is missing or empty.
void RequireUnusedFolder(const Path& folder);

}  // namespace ingot
