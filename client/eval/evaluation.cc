#include "client/eval/evaluation.h"

#include <algorithm>
#include <cmath>

#include "client/eval/page.h"
#include "support/diagnostic.h"
#include "support/tensor_file.h"

namespace ingot::eval {
namespace {

// Runs `inputs`, and gives the real numbers that the outputs stand for.
std::vector<Tensor> RealOutputs(Runner& runner, const std::vector<Tensor>& inputs,
                                const std::string& file) {
  std::vector<Tensor> outputs = runner.Infer(inputs);
  const std::vector<ModelPort>& ports = runner.model().outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = ports[i].Real(outputs[i]);
    const std::span<const double> values = outputs[i].as<double>();
    if (std::any_of(values.begin(), values.end(), [](double v) { return std::isnan(v); })) {
      Fail(code::kInvalidInput, "'{}' makes the output '{}' NaN", file, ports[i].name);
    }
  }
  return outputs;
}

Scorer::Setup SetupFor(const CompiledModel& model, bool has_outputs,
                       const EvaluationOptions& options) {
  Scorer::Setup setup{model.inputs, model.outputs, options.pictures, options.metrics, has_outputs};
  std::vector<std::string> wanted = Scorer(setup).metrics();
  wanted.insert(wanted.end(), options.also_measure.begin(), options.also_measure.end());
  if (wanted.empty())
    Fail(code::kInvalidOption, "--labels needs a first output with a score per class");
  setup.metrics.clear();
  for (const std::string& metric : wanted) {
    if (std::count(setup.metrics.begin(), setup.metrics.end(), metric) == 0)
      setup.metrics.push_back(metric);
  }
  return setup;
}

void WriteOutputs(const EvaluationOptions& options, const std::string& name, const Scorer& scorer,
                  const std::vector<Tensor>& stored, const std::vector<Tensor>& real) {
  const Path& folder = options.output_dir;
  // An evaluation that ended left its page. One that did not left arrays that are plainly ours.
  const auto is_own = [&](const Path& array) {
    return IsOwnNpy(StartOfFile(array)) || (IsOwnPage(folder / "report.html") && IsOwnArray(array));
  };
  int pictures = 0;
  for (size_t i = 0; i < stored.size(); ++i) {
    const Path array = folder / "outputs" / name / fmt::format("output_{}.npy", i);
    const bool was_evaluated = is_own(array);
    const std::optional<PictureView>& view = scorer.output_views()[i];
    const std::string suffix = pictures == 0 ? ".png" : fmt::format(".{}.png", i);
    const Path picture = folder / "pictures" / (name + suffix);
    if (view) options.own_files->Check(picture, [&](const Path&) { return was_evaluated; });
    options.own_files->Write(array, FormatNpy(stored[i]), is_own);
    if (!view) continue;
    WriteFile(picture, EncodePng(view->ToPicture(real[i])));
    ++pictures;
  }
}

Page::Pictures PicturesOf(const Sample& sample, const std::vector<Tensor>& real,
                          const std::vector<ModelPort>& inputs, const Scorer& scorer) {
  Page::Pictures pictures;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<PictureView>& view = scorer.input_views()[i];
    if (view) pictures.emplace_back("input", view->ToPicture(inputs[i].Real(sample.inputs[i])));
  }
  for (size_t i = 0; i < real.size(); ++i) {
    const std::optional<PictureView>& view = scorer.output_views()[i];
    if (view) pictures.emplace_back("output", view->ToPicture(real[i]));
    if (!view || sample.truth.outputs.empty()) continue;
    pictures.emplace_back(sample.reference_inputs.empty() ? "expected" : "float model",
                          view->ToPicture(sample.truth.outputs[i]));
  }
  return pictures;
}

}  // namespace

Evaluation Evaluate(const DataSet& data, Runner& runner, Runner* reference,
                    const EvaluationOptions& options) {
  const Scorer::Setup setup =
      SetupFor(runner.model(), reference != nullptr || data.has_outputs(), options);
  std::vector<ModelPort> reference_inputs;
  if (reference != nullptr) reference_inputs = reference->model().inputs;
  Scorer scorer(setup);
  Page page(setup.metrics);
  Evaluation result{setup.metrics};
  data.ForEach(setup, reference_inputs, [&](Sample sample) {
    options.progress(
        fmt::format("sample {}: {}", result.samples.size() + 1, Printable(sample.name)));
    if (reference != nullptr) {
      sample.truth.outputs = RealOutputs(*reference, sample.reference_inputs, sample.file);
    }
    const std::vector<Tensor> real = RealOutputs(runner, sample.inputs, sample.file);
    const Scores& scores =
        result.samples.emplace_back(sample.name, scorer.Add(real, sample.truth)).second;
    if (sample.sound) {
      if (sample.window_end == sample.inputs[0].elements()) {
        result.recordings.emplace_back(runner.model().outputs[0]);
      }
      result.recordings.back().Add(sample.sound->SecondsAt(sample.window_end), runner.outputs()[0]);
    }
    if (options.output_dir.empty()) return;
    if (sample.sound && sample.window_end >= std::ssize(sample.sound->samples)) {
      page.AddPlot(sample.file, result.recordings.back().Plot(*sample.sound));
    }
    WriteOutputs(options, sample.name, scorer, runner.outputs(), real);
    page.AddSample(
        sample.name, scores,
        page.wants_pictures() ? PicturesOf(sample, real, setup.inputs, scorer) : Page::Pictures());
  });
  result.overall = scorer.Overall();
  result.summary =
      fmt::format("{} samples on {}, against {}", result.samples.size(), runner.model().target,
                  reference != nullptr ? "the float model"
                  : data.has_outputs() ? "the expected outputs"
                                       : "their labels");
  if (!options.output_dir.empty()) {
    options.own_files->Write(options.output_dir / "report.html",
                             page.Finish(runner.model().name, result.summary, result.overall),
                             IsOwnPage);
  }
  return result;
}

}  // namespace ingot::eval
