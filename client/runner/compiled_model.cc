#include "client/runner/compiled_model.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "support/diagnostic.h"

namespace ingot {
namespace {

std::vector<ModelPort> PortsFromReport(const nlohmann::json& list) {
  std::vector<ModelPort> ports;
  for (const nlohmann::json& entry : list) {
    const std::string dtype_name = entry.at("dtype");
    const auto dtype = DTypeFromName(dtype_name);
    if (!dtype) Fail(code::kInvalidInput, "unknown type '{}' in a report", Printable(dtype_name));
    ModelPort& port = ports.emplace_back(ModelPort{entry.at("name"), {*dtype, entry.at("shape")}});
    if (entry.contains("scale") && entry["scale"].is_number()) {
      port.scale = entry["scale"];
      port.zero_point = entry.value("zero_point", int64_t{0});
    }
  }
  return ports;
}

// The target may name a chip or a board, but the flags always name the core.
std::string CoreFromFlags(const CompiledModel& model) {
  for (const std::string& flag : model.cflags) {
    const size_t start = flag.find('=') + 1;
    std::string value = flag.substr(start, flag.find('+') - start);
    if (flag.starts_with("-mcpu=cortex-m") || flag.starts_with("-march=rv32") ||
        flag.starts_with("-march=x86-64")) {
      return value;
    }
    if (flag.starts_with("-march=armv8") || flag.starts_with("-march=armv9")) {
      if (value.ends_with("-a")) return "aarch64";
    }
  }
  return model.target.substr(0, model.target.find('+'));
}

bool IsIdentifier(std::string_view text) {
  const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !text.empty() && std::all_of(text.begin(), text.end(), allowed);
}

// Octal escapes keep quotes, newlines and trigraphs in a tensor's name from meaning anything.
std::string QuotedForC(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char c : text) {
    const bool plain = c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?';
    quoted += plain ? std::string(1, static_cast<char>(c)) : fmt::format("\\{:03o}", c);
  }
  return quoted + '"';
}

std::string PortRows(const std::vector<ModelPort>& ports) {
  std::string rows;
  for (const auto& [name, type, scale, zero_point] : ports) {
    const char kind = static_cast<char>(std::toupper(DTypeName(type.dtype)[0]));
    rows += fmt::format("    {{{}, {}u, INGOT_KIND_{}, {}, {}, (const int64_t[]){{{}}}}},\n",
                        QuotedForC(name), type.bytes(), kind, SizeOf(type.dtype), type.rank(),
                        fmt::join(type.shape.empty() ? Shape{1} : type.shape, ", "));
  }
  return rows;
}

// Adapts the model's own functions to the one form that the table has.
std::string ModelAdapter(const CompiledModel& model) {
  static constexpr char kAdapter[] = R"(
static const struct ingot_port {name}_table_ports[] = {{
{inputs}{outputs}}};

static int32_t {name}_table_run(void* arena, void* const* inputs, void* const* outputs) {{
  (void)inputs;
  (void)outputs;
  return {call};
}}
)";
  const std::string call =
      model.HasExternalIo() ? "_run_io(arena, (void*)inputs, (void*)outputs)" : "_run(arena)";
  return fmt::format(kAdapter, fmt::arg("name", model.name), fmt::arg("call", model.name + call),
                     fmt::arg("inputs", PortRows(model.inputs)),
                     fmt::arg("outputs", PortRows(model.outputs)));
}

std::string ModelRow(const CompiledModel& model) {
  static constexpr char kRow[] =
      R"(    {{"{name}", {NAME}_ARENA_BYTES, {NAME}_ARENA_ALIGN, {NAME}_STATE_BYTES, {counts},
     {name}_table_ports, {name}_init, {name}_deinit, {name}_table_run, {accessors}}},
)";
  const std::string accessors =
      model.HasExternalIo() ? "NULL, NULL" : fmt::format("{0}_input, {0}_output", model.name);
  const std::vector counts = {model.inputs.size(), model.outputs.size(), model.layers.size()};
  return fmt::format(kRow, fmt::arg("name", model.name), fmt::arg("NAME", model.MacroPrefix()),
                     fmt::arg("counts", fmt::format("{}", fmt::join(counts, ", "))),
                     fmt::arg("accessors", accessors));
}

}  // namespace

CompiledModel CompiledModel::FromReport(std::string_view report) {
  CompiledModel model;
  try {
    const nlohmann::json json = nlohmann::json::parse(report);
    model.name = json.at("name");
    model.target = json.at("target");
    model.cflags = json.at("cflags");
    model.ldflags = json.at("ldflags");
    model.inputs = PortsFromReport(json.at("inputs"));
    model.outputs = PortsFromReport(json.at("outputs"));
    model.arena_bytes = json.at("arena_bytes");
    model.state_bytes = json.value("state_bytes", int64_t{0});
    model.weight_bytes = json.at("weight_bytes");
    for (const nlohmann::json& layer : json.value("layers", nlohmann::json::array())) {
      model.layers.push_back(layer.value("nodes", ""));
    }
  } catch (const nlohmann::json::exception& error) {
    Fail(code::kInvalidInput, "not a report of `ingot compile`: {}", Printable(error.what()));
  }
  if (!IsIdentifier(model.name)) {
    Fail(code::kInvalidInput, "the report's name '{}' is no C identifier", Printable(model.name));
  }
  model.core = CoreFromFlags(model);
  return model;
}

CompiledModel CompiledModel::Load(const Path& folder, std::string_view name) {
  CompiledModel model = FromReport(ReadFile(folder / fmt::format("{}.json", name)));
  model.folder = std::filesystem::absolute(folder);
  for (const char* suffix : {".c", "_kernels.c", "_weights.c"}) {
    model.sources.push_back(model.folder / (model.name + suffix));
  }
  return model;
}

int CompiledModel::InputIndex(std::string_view input_name) const {
  std::vector<std::string> names;
  for (const ModelPort& input : inputs) {
    if (input.name == input_name) return static_cast<int>(names.size());
    names.push_back(fmt::format("'{}'", Printable(input.name)));
  }
  throw Error(
      Diagnostic{.code = code::kInvalidInput,
                 .message = fmt::format("the model has no input '{}'", Printable(input_name)),
                 .hint = names.empty() ? "it takes no inputs"
                                       : fmt::format("its inputs are {}", fmt::join(names, ", "))});
}

bool CompiledModel::HasExternalIo() const {
  const std::string header = ReadFile(folder / (name + ".h"));
  return header.find(fmt::format("int32_t {}_run_io(", name)) != std::string::npos;
}

std::string CompiledModel::MacroPrefix() const {
  std::string prefix = name;
  for (char& c : prefix) c = static_cast<char>(std::toupper(c));
  return prefix;
}

std::string ModelTableSource(const std::vector<CompiledModel>& models) {
  std::string includes = "#include \"ingot_model.h\"\n";
  std::string adapters;
  std::string rows;
  for (const CompiledModel& model : models) {
    includes += fmt::format("#include \"{}.h\"\n", model.name);
    adapters += ModelAdapter(model);
    rows += ModelRow(model);
  }
  return fmt::format(
      "/* Generated by Ingot. */\n{}{}\nconst struct ingot_model ingot_models[] = {{\n{}}};\n"
      "const int ingot_model_count = {};\n",
      includes, adapters, rows, models.size());
}

std::string LayerHookFlag(const CompiledModel& model) {
  return fmt::format(
      "-D{}_LAYER_HOOK(i)=do {{ extern void ingot_layer_done(int); ingot_layer_done(i); }} "
      "while (0)",
      model.MacroPrefix());
}

}  // namespace ingot
