#include "daemon/requests/options.h"

#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "daemon/requests/emit.h"
#include "support/platforms/platforms.h"
#include "wire/pictures.h"

namespace ingot {
namespace {

using FileLoader = std::function<Bytes(const v1::File&)>;

// What `value` stands for among `spellings`. An empty one stands for `unset`.
template <typename T>
T ChoiceOf(std::string_view flag, const std::string& value, T unset,
           std::initializer_list<std::pair<std::string_view, T>> spellings) {
  if (value.empty()) return unset;
  std::vector<std::string_view> names;
  for (const auto& [name, choice] : spellings) {
    if (name == value) return choice;
    names.push_back(name);
  }
  Fail(code::kInvalidOption, "{} takes {} or {}, not '{}'", flag,
       fmt::join(names.begin(), names.end() - 1, ", "), names.back(), Printable(value));
}

bool Emits(const v1::CompileOptions& options, std::string_view kind) {
  return std::count(options.emit().begin(), options.emit().end(), kind) > 0;
}

std::map<std::string, Shape> ShapesOf(const google::protobuf::Map<std::string, v1::Shape>& shapes) {
  std::map<std::string, Shape> result;
  for (const auto& [name, shape] : shapes)
    result[name].assign(shape.sizes().begin(), shape.sizes().end());
  return result;
}

CustomOperator CustomOperatorOf(const v1::CustomOperator& message) {
  CustomOperator custom{.function = message.function()};
  for (const v1::CustomOperator::Result& result : message.results()) {
    const std::optional<DType> dtype = DTypeFromName(result.dtype());
    if (!dtype) {
      Fail(code::kInvalidOption, "'{}' is not an element type, such as float32 or int8",
           result.dtype());
    }
    custom.results.push_back({*dtype, {result.shape().begin(), result.shape().end()}});
  }
  return custom;
}

ImportOptions ImportOptionsOf(const v1::CompileOptions& options, const FileLoader& load) {
  ImportOptions result;
  result.input_shapes = ShapesOf(options.input_shapes());
  for (const auto& [name, shape] : options.input_shapes()) {
    if (shape.least_sizes().empty()) continue;
    result.least_shapes[name].assign(shape.least_sizes().begin(), shape.least_sizes().end());
  }
  result.max_shapes = ShapesOf(options.max_shapes());
  for (const v1::LabelledShapes& labelled : options.shapes()) {
    for (const auto& [name, shape] : labelled.input_shapes()) {
      if (shape.least_sizes().empty() && !result.least_shapes.contains(name)) continue;
      Fail(code::kInvalidOption, "input '{}' can have a range of sizes or a --shape, not both",
           name);
    }
  }
  for (const auto& [name, file] : options.bindings()) result.bindings[name] = load(file);
  result.cut_at.assign(options.cut_at().begin(), options.cut_at().end());
  result.signature = options.signature();
  for (const v1::State& state : options.states()) {
    result.states.emplace_back(state.output(), state.input());
  }
  for (const auto& [name, custom] : options.custom_operators()) {
    result.custom_operators[name] = CustomOperatorOf(custom);
  }
  return result;
}

std::optional<QuantizationOptions> QuantizationOf(const v1::CompileOptions& options,
                                                  const FileLoader& load) {
  if (!options.has_quantization()) {
    if (!Emits(options, "qdq")) return std::nullopt;
    Fail(code::kInvalidOption, "--emit qdq writes the quantised model, so it needs --quantize");
  }
  const v1::Quantization& asked = options.quantization();
  const auto* const name = std::ranges::find(quantize::kSchemeNames, asked.scheme());
  if (name == std::end(quantize::kSchemeNames)) {
    Fail(code::kInvalidOption, "--quantize takes one of {}, not '{}'",
         fmt::join(quantize::kSchemeNames, ", "), asked.scheme());
  }
  using quantize::RangeMethod;
  QuantizationOptions result{
      .method = {.scheme = static_cast<quantize::Scheme>(name - quantize::kSchemeNames),
                 .max_error = asked.max_error(),
                 .ranges = ChoiceOf("--ranges", asked.ranges(), RangeMethod::kLeastError,
                                    {{"mse", RangeMethod::kLeastError},
                                     {"minmax", RangeMethod::kMinMax},
                                     {"percentile", RangeMethod::kPercentile}}),
                 .correct_bias = !asked.no_bias_correction(),
                 .integer_io = asked.integer_io(),
                 .keep_float = {asked.keep_float().begin(), asked.keep_float().end()},
                 .measure_layers = asked.layer_errors(),
                 .export_qdq = Emits(options, "qdq")},
      .pictures = wire::PictureOptionsOf(asked.pictures())};
  if (asked.percentile() != 0) result.method.percentile = asked.percentile();
  if (!(result.method.percentile > 50 && result.method.percentile <= 100)) {
    Fail(code::kInvalidOption, "--percentile must be above 50 and at most 100");
  }
  for (const v1::Sample& sample : asked.calibration()) {
    std::vector<SampleFile>& files = result.samples.emplace_back();
    for (const v1::Sample::Part& part : sample.parts()) {
      files.push_back({part.name(), part.input(), load(part.file())});
    }
  }
  return result;
}

std::optional<MlfOptions> ArchiveOf(const v1::CompileOptions& options, const FileLoader& load) {
  MlfOptions result{
      ChoiceOf("--executor", options.executor(), false, {{"aot", false}, {"graph", true}})};
  for (const auto& [path, file] : options.runtime()) result.runtime[path] = load(file);
  if (Emits(options, "mlf")) return result;
  if (!result.graph_executor && result.runtime.empty()) return std::nullopt;
  throw Error({.code = code::kInvalidOption,
               .message = "--executor graph and --runtime apply only to an archive",
               .hint = "add --emit mlf"});
}

ShippedCode ShippedCodeOf(const Bytes& report) {
  try {
    const auto json = nlohmann::json::parse(report.view());
    ShippedCode code{json.at("target"), json.at("weights_layout")};
    for (const nlohmann::json& layer : json.at("layers"))
      code.layers.push_back({layer.at("kernel"), layer.at("operands"), layer.at("assumes")});
    return code;
  } catch (const nlohmann::json::exception&) {
    throw Error(
        {.code = code::kInvalidOption,
         .message = "--update-of names no report of code with replaceable weights",
         .hint = "give the NAME.json that came with the firmware's --weights blob or callback"});
  }
}

}  // namespace

v1::CompileOptions NormalizeOptions(v1::CompileOptions options) {
  const auto& unknown = v1::CompileOptions::GetReflection()->GetUnknownFields(options);
  if (!unknown.empty()) {
    throw Error(
        Diagnostic{.code = code::kInvalidOption,
                   .message = fmt::format("this daemon does not know the option in field {}",
                                          unknown.field(0).number()),
                   .hint = "the client is newer than the daemon: upgrade the daemon"});
  }
  const CompilerOptions defaults;
  if (options.name().empty()) options.set_name(defaults.name);
  if (options.target().empty()) options.set_target(defaults.target);
  if (options.optimize().empty()) options.set_optimize("speed");
  if (options.io().empty()) options.set_io("arena");
  if (options.tuning() == "none") options.clear_tuning();
  if (options.threads() == 0) options.set_threads(defaults.api.threads);
  if (!options.has_opt_level()) options.set_opt_level(defaults.passes.level);
  if (options.executor().empty()) options.set_executor("aot");

  std::set<std::string> kinds(options.emit().begin(), options.emit().end());
  kinds.insert("c");
  // An external back end takes a quantised model in this form.
  if (options.has_quantization() && !ExternalEmitKinds(options).empty()) kinds.insert("qdq");
  options.mutable_emit()->Assign(kinds.begin(), kinds.end());
  return options;
}

CompilerOptions CompilerOptionsOf(const v1::CompileOptions& options, const FileLoader& load) {
  CompilerOptions result{
      .name = options.name(),
      .target = options.target(),
      .float_abi = options.float_abi(),
      .model = ImportOptionsOf(options, load),
      .quantization = QuantizationOf(options, load),
      .goal = ChoiceOf("--optimize", options.optimize(), Goal::kSpeed,
                       {{"speed", Goal::kSpeed}, {"size", Goal::kSize}, {"ram", Goal::kRam}}),
      .limits = {.ram_bytes = options.ram_limit(),
                 .flash_bytes = options.flash_limit(),
                 .cycles = options.latency_limit_cycles(),
                 .microseconds = options.latency_limit_microseconds()},
      .api = {.io = ChoiceOf("--io", options.io(), IoPlace::kArena,
                             {{"arena", IoPlace::kArena}, {"external", IoPlace::kExternal}}),
              .weights = ChoiceOf("--weights", options.weights(), WeightsForm::kTargetDefault,
                                  {{"c", WeightsForm::kC},
                                   {"incbin", WeightsForm::kIncbin},
                                   {"blob", WeightsForm::kBlob},
                                   {"callback", WeightsForm::kCallback}}),
              .threads = options.threads(),
              .fast_arena = options.fast_arena(),
              .self_test = options.self_test(),
              .shared_scratch = options.shared_scratch(),
              .steps = options.steps(),
              .layer_digests = options.layer_digests()},
      .passes = {.level = options.opt_level(),
                 .disabled = {options.disabled_passes().begin(), options.disabled_passes().end()},
                 .dump = options.dump_passes()},
      .outputs = {.link_parts = Emits(options, "lib"), .archive = ArchiveOf(options, load)}};
  for (const std::string& platform : LibraryPlatforms()) {
    if (Emits(options, platform)) result.outputs.platforms.push_back(platform);
  }
  if (options.has_update_of()) result.outputs.update_of = ShippedCodeOf(load(options.update_of()));
  for (const v1::LabelledShapes& shapes : options.shapes()) {
    result.shapes.push_back({shapes.label(), ShapesOf(shapes.input_shapes())});
  }
  return result;
}

}  // namespace ingot
