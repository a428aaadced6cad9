#include "daemon/requests/options.h"

#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <set>

#include "daemon/requests/emit.h"

namespace ingot {
namespace {

// Reads an option with two values. Nothing if it is empty.
std::optional<bool> EitherOption(std::string_view name, const std::string& value,
                                 std::string_view no, std::string_view yes) {
  if (value.empty()) return std::nullopt;
  if (value != no && value != yes) {
    Fail(code::kInvalidOption, "{} is '{}', but must be '{}' or '{}'", name, value, no, yes);
  }
  return value == yes;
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
  if (options.optimize().empty()) options.set_optimize(defaults.optimize);
  if (options.io().empty()) options.set_io("arena");
  if (options.tuning() == "none") options.clear_tuning();
  if (options.threads() == 0) options.set_threads(defaults.threads);
  if (!options.has_opt_level()) options.set_opt_level(defaults.opt_level);
  if (options.executor().empty()) options.set_executor("aot");

  std::set<std::string> kinds(options.emit().begin(), options.emit().end());
  kinds.insert("c");
  // An external back end takes a quantised model in this form.
  if (options.has_quantization() && !ExternalEmitKinds(options).empty()) kinds.insert("qdq");
  options.mutable_emit()->Assign(kinds.begin(), kinds.end());
  return options;
}

CompilerOptions CompilerOptionsOf(const v1::CompileOptions& options,
                                  const std::function<Bytes(const v1::File&)>& load) {
  CompilerOptions result;
  result.name = options.name();
  result.target = options.target();
  result.float_abi = options.float_abi();
  result.input_shapes = ShapesOf(options.input_shapes());
  for (const v1::LabelledShapes& shapes : options.shapes()) {
    result.shapes.emplace_back(shapes.label(), ShapesOf(shapes.input_shapes()));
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
  result.external_io = EitherOption("io", options.io(), "arena", "external").value_or(false);
  result.incbin = EitherOption("weights", options.weights(), "c", "incbin");
  result.optimize = options.optimize();
  result.ram_limit = options.ram_limit();
  result.flash_limit = options.flash_limit();
  result.fast_arena = options.fast_arena();
  result.self_test = options.self_test();
  result.threads = options.threads();
  result.opt_level = options.opt_level();
  result.disabled_passes.assign(options.disabled_passes().begin(), options.disabled_passes().end());
  result.link_parts = std::count(options.emit().begin(), options.emit().end(), "lib") > 0;
  result.dump_passes = options.dump_passes();
  result.graph_executor =
      EitherOption("executor", options.executor(), "aot", "graph").value_or(false);
  result.model_library = std::count(options.emit().begin(), options.emit().end(), "mlf") != 0;
  for (const auto& [path, file] : options.runtime()) result.tvm_runtime[path] = load(file);
  return result;
}

}  // namespace ingot
