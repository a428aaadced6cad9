#include "client/eval/scorer.h"

#include <algorithm>

#include "client/eval/metrics.h"
#include "support/diagnostic.h"

namespace ingot::eval {
namespace {

// Smaller tensors, and matrices, are rarely meant to be looked at.
std::optional<PictureView> ShownView(const ModelPort& port, const PictureOptions& options) {
  const std::optional<PictureView> plain = PictureView::Of(port, {.layout = options.layout});
  if (port.type.rank() < 3 || !plain || std::min(plain->height(), plain->width()) < kSsimWindow) {
    return std::nullopt;
  }
  const auto fits = [&](const std::vector<double>& values) {
    return values.size() <= 1 || values.size() == plain->channels();
  };
  return fits(options.mean) && fits(options.scale) ? PictureView::Of(port, options) : plain;
}

int64_t FirstPictureChannels(const std::vector<ModelPort>& ports, const std::string& layout) {
  for (const ModelPort& port : ports) {
    if (const auto view = ShownView(port, {.layout = layout})) return view->channels();
  }
  return 0;
}

int64_t ClassesOf(const TensorType& type) { return type.shape.empty() ? 1 : type.shape.back(); }

// The share of rows whose right class is among the `k` best.
double TopK(const Tensor& got, const Truth& truth, int k) {
  const int64_t classes = ClassesOf(got.type()), rows = got.elements() / classes;
  if (truth.label && (*truth.label < 0 || *truth.label >= classes)) {
    Fail(code::kInvalidInput, "the label is {}, but the model has {} classes", *truth.label,
         classes);
  }
  double hits = 0;
  for (int64_t row = 0; row < rows; ++row) {
    int64_t label = truth.label.value_or(0);
    if (!truth.label) {
      const auto want = truth.outputs[0].as<double>().subspan(row * classes, classes);
      label = std::max_element(want.begin(), want.end()) - want.begin();
    }
    hits += RankOf(got.as<double>().subspan(row * classes, classes), label) < k ? 1 : 0;
  }
  return hits / static_cast<double>(rows);
}

}  // namespace

std::span<const Metric> AllMetrics() {
  constexpr std::string_view kPicture = "expected outputs, and an output that is a picture";
  constexpr std::string_view kClasses = "a first output with a score per class";
  static constexpr Metric kMetrics[] = {{"psnr", kPicture},
                                        {"ssim", kPicture},
                                        {"top1", kClasses},
                                        {"top5", kClasses},
                                        {"cosine", "expected outputs"},
                                        {"max_error", "expected outputs"}};
  return kMetrics;
}

PictureOptions OutputPictureOptions(const std::vector<ModelPort>& inputs,
                                    const std::vector<ModelPort>& outputs,
                                    const PictureOptions& given) {
  if (FirstPictureChannels(inputs, given.layout) == FirstPictureChannels(outputs, given.layout)) {
    return given;
  }
  return {.resize = given.resize, .layout = given.layout};
}

Scorer::Scorer(const Setup& setup) : metrics_(setup.metrics) {
  const PictureOptions shown = OutputPictureOptions(setup.inputs, setup.outputs, setup.pictures);
  for (const ModelPort& port : setup.inputs)
    input_views_.push_back(ShownView(port, setup.pictures));
  for (const ModelPort& port : setup.outputs) output_views_.push_back(ShownView(port, shown));
  for (const Metric& metric : AllMetrics()) {
    const bool possible = CanMeasure(metric.name, setup);
    if (!possible && std::count(metrics_.begin(), metrics_.end(), metric.name) > 0) {
      Fail(code::kInvalidOption, "the metric '{}' needs {}", metric.name, metric.needs);
    }
    const bool pointless = (metric.name.starts_with("top") && output_views_[0]) ||
                           (metric.name == "top5" && ClassesOf(setup.outputs[0].type) <= 5);
    if (setup.metrics.empty() && possible && !pointless) metrics_.emplace_back(metric.name);
  }
}

bool Scorer::CanMeasure(std::string_view metric, const Setup& setup) const {
  if (metric.starts_with("top")) {
    return ClassesOf(setup.outputs[0].type) > 1 && setup.outputs[0].type.elements() > 0;
  }
  const bool has_picture = std::any_of(output_views_.begin(), output_views_.end(),
                                       [](const auto& view) { return view.has_value(); });
  return setup.has_outputs && (has_picture || (metric != "psnr" && metric != "ssim"));
}

double Scorer::Measure(std::string_view metric, const std::vector<Tensor>& got,
                       const Truth& truth) const {
  if (metric.starts_with("top")) return TopK(got[0], truth, metric == "top1" ? 1 : 5);
  double total = 0, count = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    const Tensor& want = truth.outputs[i];
    if (want.elements() != got[i].elements()) {
      Fail(code::kInvalidInput, "output {} has the shape [{}], but [{}] is expected", i,
           fmt::join(got[i].shape(), ","), fmt::join(want.shape(), ","));
    }
    if (metric == "max_error") {
      total = std::max(total, LargestError(got[i].as<double>(), want.as<double>()));
    } else if (metric == "cosine") {
      total += Cosine(got[i].as<double>(), want.as<double>());
      ++count;
    } else if (const std::optional<PictureView>& view = output_views_[i]) {
      total += (metric == "psnr" ? Psnr : Ssim)(view->ToPicture(got[i]), view->ToPicture(want));
      ++count;
    }
  }
  return total / std::max(count, 1.0);
}

Scores Scorer::Add(const std::vector<Tensor>& real_outputs, const Truth& truth) {
  Scores scores;
  for (const std::string& metric : metrics_) {
    const double score = scores[metric] = Measure(metric, real_outputs, truth);
    double& total = totals_[metric];
    total = metric == "max_error" ? std::max(total, score) : total + score;
  }
  ++samples_;
  return scores;
}

Scores Scorer::Overall() const {
  Scores scores = totals_;
  for (auto& [metric, score] : scores) score /= metric == "max_error" ? 1 : samples_;
  return scores;
}

}  // namespace ingot::eval
