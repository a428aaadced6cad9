#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "client/cli/device_flags.h"
#include "client/cli/sound_run.h"
#include "client/cli/subcommand.h"
#include "client/eval/evaluation.h"
#include "client/eval/listener.h"
#include "client/eval/page.h"
#include "wire/convert.h"
#include "wire/pictures.h"

namespace ingot::cli {
namespace {

constexpr char kMissedThreshold[] = "missed-threshold";

struct Threshold {
  std::string metric;
  double limit;
  bool at_least;
};

std::string KnownMetric(const std::string& name) {
  std::vector<std::string_view> names;
  for (const eval::Metric& metric : eval::AllMetrics()) names.push_back(metric.name);
  if (std::count(names.begin(), names.end(), name) > 0) return name;
  Fail(kUsageError, "there is no metric '{}'; the metrics are {}", name, fmt::join(names, ", "));
}

eval::Listener ListenerFlag(const std::string& text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos || colon == 0)
    Fail(kUsageError, "expected HOST:PORT, not '{}'", text);
  std::string host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return {host, std::to_string(IntegerFlag(text.substr(colon + 1), 1, UINT16_MAX))};
}

Json JsonOfEvaluation(const eval::Evaluation& evaluation) {
  Json json = {{"metrics", evaluation.overall}};
  for (const auto& [name, scores] : evaluation.samples) {
    json["samples"].push_back({{"name", Printable(name)}, {"metrics", scores}});
  }
  return json;
}

// Test harnesses know the metrics by their names in capitals.
Json MessageOfScores(const eval::Scores& scores) {
  Json message;
  for (const auto& [metric, score] : scores) {
    std::string key = metric;
    std::transform(key.begin(), key.end(), key.begin(), [](char c) { return std::toupper(c); });
    message[key] = score;
  }
  return message;
}

bool AreOwnScores(const Path& path) {
  const Json json = Json::parse(ReadFile(path), nullptr, /*allow_exceptions=*/false);
  return json.size() == 2 && json.contains("metrics") && json.contains("samples") &&
         json["samples"].is_array() && !json["samples"].empty() &&
         json["samples"][0].contains("metrics");
}

class EvalCommand final : public Subcommand {
 public:
  void Define(Flags& flags) override {
    flags.Add("MODEL", "", "A TFLite or ONNX file, or a compile's NAME.json", &compile_.model)
        .Required();
    flags
        .Add("--inputs", "DIR", "The samples: pictures, .wav, .npy, .npz, .csv or an input list",
             &inputs_)
        .Required();
    flags.Add("--expected", "DIR", "Their right outputs (default: those of the float model)",
              &expected_);
    flags.Add("--labels", "FILE", "Their right classes, as lines of [NAME] CLASS, or a .npy file",
              &labels_);
    flags
        .Add("--metric", "NAME,...",
             "psnr, ssim, top1, top5, cosine or max_error (default: all that suit)",
             [this](const std::string& text) {
               for (const std::string& name : ListFlag(text))
                 options_.metrics.push_back(KnownMetric(name));
             })
        .Repeated();
    DefineThreshold(flags, "--at-least", "Fail if a metric is lower, such as psnr=25", true);
    DefineThreshold(flags, "--at-most", "Fail if a metric is higher, such as max_error=0.1", false);
    flags.Add("-o,--output", "DIR", "Write the outputs, pictures and report.html there",
              &options_.output_dir);
    flags.Add("--report-to", "HOST:PORT",
              "Send the result or the error to a listening test harness",
              [this](const std::string& text) { listener_ = ListenerFlag(text); });
    device_.Define(flags);
    compile_.use = CompileFlags::Use::kRun;
    compile_.DefineOptions(flags);
  }

  ExitStatus Run(Context& context) override {
    context.set_subject(compile_.model);
    eval::Scores scores;
    try {
      scores = Score(context);
    } catch (const std::exception&) {
      const std::string message = wire::CurrentError().diagnostic().message;
      const ExitStatus status = context.ReportCurrentError();
      if (listener_) listener_->Send(Json{{"Error", Printable(message)}}.dump());
      return status;
    }
    if (listener_) listener_->Send(MessageOfScores(scores).dump());
    CheckThresholds(scores);
    return kDone;
  }

 private:
  void DefineThreshold(Flags& flags, const char* name, const char* help, bool at_least) {
    flags
        .Add(name, "METRIC=VALUE", help,
             [this, at_least](const std::string& text) {
               for (const std::string& item : ListFlag(text)) {
                 const auto [metric, limit] = PairFlag(item, "METRIC=VALUE");
                 thresholds_.push_back({KnownMetric(metric), NumberFlag(limit), at_least});
                 options_.also_measure.push_back(metric);
               }
             })
        .Repeated();
  }

  void CheckThresholds(const eval::Scores& scores) const {
    std::vector<Diagnostic> missed;
    for (const auto& [metric, limit, at_least] : thresholds_) {
      const double score = scores.at(metric);
      if (at_least ? score >= limit : score <= limit) continue;
      missed.push_back({.code = kMissedThreshold,
                        .message = fmt::format("{} is {:.6g}, but must be at {} {}", metric, score,
                                               at_least ? "least" : "most", limit)});
    }
    if (!missed.empty()) throw Error(std::move(missed));
  }

  // The model as its file has it, on this machine.
  std::unique_ptr<Runner> LoadReference(Context& context) const {
    if (IsReportPath(compile_.model)) {
      Fail(kUsageError, "a compiled model has no float model to compare with: add --expected DIR");
    }
    // It keeps all that says what the model is, and nothing of how or for what it is built.
    CompileFlags plain;
    plain.model = compile_.model;
    plain.bindings = compile_.bindings;
    plain.preprocess = compile_.preprocess;
    v1::CompileOptions& options = plain.options = compile_.options;
    options.set_name(compile_.name() + "_reference");
    for (const char* field : {"emit",
                              "weights",
                              "float_abi",
                              "toolchain",
                              "optimize",
                              "ram_limit",
                              "flash_limit",
                              "latency_limit_cycles",
                              "latency_limit_microseconds",
                              "threads",
                              "fast_arena",
                              "self_test",
                              "opt_level",
                              "disabled_passes",
                              "tuning",
                              "executor",
                              "backend_options",
                              "shared_scratch",
                              "steps",
                              "layer_digests"}) {
      options.GetReflection()->ClearField(&options,
                                          options.GetDescriptor()->FindFieldByName(field));
    }
    DeviceFlags host = device_;
    host.device = "host";
    return host.Load(context, plain);
  }

  eval::Scores Score(Context& context) {
    options_.pictures = wire::PictureOptionsOf(compile_.quantize.pictures());
    options_.progress = [&context](const std::string& text) { context.ShowProgress(text); };
    const eval::DataSet data(inputs_, expected_, labels_);
    OwnFiles& own_files = context.own_files();
    options_.own_files = &own_files;
    own_files.AddInput(compile_.model);
    for (const Path& file : data.files()) own_files.AddInput(file);
    const Path scores = options_.output_dir / "metrics.json";
    if (!options_.output_dir.empty()) {
      own_files.Check(scores, AreOwnScores);
      own_files.Check(options_.output_dir / "report.html", IsOwnPage);
    }
    const auto reference = expected_.empty() && labels_.empty() ? LoadReference(context) : nullptr;
    const std::unique_ptr<Runner> runner = device_.Load(context, compile_);
    const eval::Evaluation evaluation = eval::Evaluate(data, *runner, reference.get(), options_);

    const Json json = JsonOfEvaluation(evaluation);
    context.result().update(json);
    if (!options_.output_dir.empty()) own_files.Write(scores, json.dump(2) + "\n", AreOwnScores);
    std::vector<std::vector<std::string>> rows;
    for (const std::string& metric : evaluation.metrics) {
      rows.push_back({metric, eval::FormatScore(metric, evaluation.overall.at(metric))});
    }
    if (evaluation.recordings.size() == 1) context.Say(FormatScores(evaluation.recordings[0]));
    context.Say(evaluation.summary);
    context.Print(FormatTable("lr", rows));
    return evaluation.overall;
  }

  CompileFlags compile_;
  DeviceFlags device_;
  Path inputs_, expected_, labels_;
  eval::EvaluationOptions options_;
  std::vector<Threshold> thresholds_;
  std::optional<eval::Listener> listener_;
};

}  // namespace

std::unique_ptr<Subcommand> MakeEval() { return std::make_unique<EvalCommand>(); }

}  // namespace ingot::cli
