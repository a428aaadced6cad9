#include "client/commands/manifest.h"

#include <map>
#include <utility>

#include "support/flags/settings_file.h"

namespace ingot::cli {
namespace {

// The model's table, after those of the file's own keys that it does not override.
SettingsTable WithDefaults(SettingsTable model, SettingsTable defaults) {
  if (model.kind != SettingsTable::Kind::kTable)
    model.Refuse("each model needs a table headed [[model]], with two brackets");
  for (const SettingsTable& setting : model.items) defaults.Take(setting.key);
  model.items.insert(model.items.begin(), defaults.items.begin(), defaults.items.end());
  return model;
}

CompileJob JobOfModel(const SettingsTable& model, CompileFlags compile) {
  Path output_dir = model.folder / "models";
  Flags flags;
  flags.Add("--file", "FILE", "", &compile.model);
  flags.Add("--output", "DIR", "", &output_dir);
  compile.DefineOptions(flags);
  model.ApplyTo(flags);
  if (compile.model.empty()) model.Refuse("this model has no 'file'");
  return compile.JobForAllTargets(output_dir, /*always_subfolders=*/true);
}

}  // namespace

std::vector<CompileJob> ReadManifest(const Path& path, const Path& output_dir,
                                     const CompileFlags& blank) {
  SettingsTable defaults = ReadSettingsFile(path, *blank.tree);
  std::vector<SettingsTable> models = defaults.Take("model");
  if (models.empty()) {
    defaults.Refuse("there is no model", "add a [[model]] table with file = \"net.onnx\"");
  }

  std::vector<CompileJob> jobs;
  std::map<Path, std::string> claimed;  // Output files' common stem, to the model's location.
  for (SettingsTable& table : models) {
    const SettingsTable model = WithDefaults(std::move(table), defaults);
    for (CompileJob::Target& target : jobs.emplace_back(JobOfModel(model, blank)).targets) {
      if (!output_dir.empty()) target.output_dir = output_dir / target.output_dir.filename();
      const Path stem = (target.output_dir / target.options.name()).lexically_normal();
      if (const auto [other, fresh] = claimed.emplace(stem, model.location); !fresh) {
        model.Refuse(fmt::format("this model and the one at {} would both write '{}.c'",
                                 other->second, stem.string()),
                     "give one of them another 'name'");
      }
    }
  }
  return jobs;
}

}  // namespace ingot::cli
