#include "devices/runner/compiled_model.h"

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
    port.sample_rate = entry.value("sample_rate", int64_t{0});
    port.labels = entry.value("labels", std::vector<std::string>{});
    port.signature_name = entry.value("signature_name", "");
    if (entry.contains("min_shape")) port.least_shape = entry["min_shape"].get<Shape>();
    if (port.least_shape && port.least_shape->size() != port.type.shape.size())
      Fail(code::kInvalidInput, "a report's shapes of '{}' differ in rank", Printable(port.name));
    if (entry.contains("scale") && entry["scale"].is_number()) {
      port.scale = entry["scale"];
      port.zero_point = entry.value("zero_point", int64_t{0});
    }
  }
  return ports;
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
  for (const ModelPort& port : ports) {
    const TensorType& type = port.type;
    const char kind = static_cast<char>(std::toupper(DTypeName(type.dtype)[0]));
    rows += fmt::format("    {{{}, {}u, INGOT_KIND_{}, {}, {}, (const int64_t[]){{{}}}}},\n",
                        QuotedForC(port.name), type.bytes(), kind, SizeOf(type.dtype), type.rank(),
                        fmt::join(type.shape.empty() ? Shape{1} : type.shape, ", "));
  }
  return rows;
}

std::string ModelDefinitions(const CompiledModel& model) {
  static constexpr char kPorts[] = R"(
static const struct ingot_port {0}_table_ports[] = {{
{1}{2}}};
)";
  static constexpr char kInitWithFastArena[] = R"(
static int32_t {0}_table_init(void* arena) {{
  static uint8_t fast_arena[{1}_FAST_ARENA_BYTES] __attribute__((aligned({1}_ARENA_ALIGN)));
  const {0}_config config = {{.fast_arena = fast_arena}};
  return {0}_init_with(arena, &config);
}}
)";
  std::string text =
      fmt::format(kPorts, model.name, PortRows(model.inputs), PortRows(model.outputs));
  if (model.has_fast_arena)
    text += fmt::format(kInitWithFastArena, model.name, model.MacroPrefix());
  return text;
}

std::string ModelRow(const CompiledModel& model) {
  static constexpr char kRow[] =
      R"(    {{"{0}", {1}_ARENA_BYTES, {1}_ARENA_ALIGN, {1}_STATE_BYTES, {2}, {3}, {4}, {0}_table_ports,
     {0}{5}_init, {0}_deinit, {0}_run, {0}_input, {0}_output,
     {6}}},
)";
  return fmt::format(
      kRow, model.name, model.MacroPrefix(), model.inputs.size(), model.outputs.size(),
      model.layers.size(), model.has_fast_arena ? "_table" : "",
      model.varies()
          ? fmt::format("{0}_set_input_shape, {0}_input_shape, {0}_output_shape", model.name)
          : "0, 0, 0");
}

}  // namespace

CompiledModel CompiledModel::FromReport(std::string_view report) {
  CompiledModel model;
  try {
    const nlohmann::json json = nlohmann::json::parse(report);
    model.name = json.at("name");
    model.target = json.at("target");
    model.board = json.value("board", "");
    model.estimate_basis = json.value("estimate_basis", "");
    model.cflags = json.at("cflags");
    model.ldflags = json.at("ldflags");
    model.inputs = PortsFromReport(json.at("inputs"));
    model.outputs = PortsFromReport(json.at("outputs"));
    model.arena_bytes = json.at("arena_bytes");
    model.state_bytes = json.value("state_bytes", int64_t{0});
    model.has_fast_arena = json.value("fast_arena_bytes", int64_t{0}) > 0;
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
  model.core = model.target.substr(0, model.target.find('+'));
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
    if (input.name == input_name || (input.signature_name == input_name && !input_name.empty()))
      return static_cast<int>(names.size());
    names.push_back(fmt::format("'{}'", Printable(input.name)));
  }
  throw Error(
      Diagnostic{.code = code::kInvalidInput,
                 .message = fmt::format("the model has no input '{}'", Printable(input_name)),
                 .hint = names.empty() ? "it takes no inputs"
                                       : fmt::format("its inputs are {}", fmt::join(names, ", "))});
}

bool CompiledModel::varies() const {
  const auto has_range = [](const ModelPort& port) { return port.least_shape.has_value(); };
  return std::ranges::any_of(inputs, has_range) || std::ranges::any_of(outputs, has_range);
}

std::string CompiledModel::MacroPrefix() const {
  std::string prefix = name;
  for (char& c : prefix) c = static_cast<char>(std::toupper(c));
  return prefix;
}

std::string ModelTableSource(const std::vector<CompiledModel>& models) {
  std::string includes = "#include \"ingot_model.h\"\n";
  std::string definitions;
  std::string rows;
  for (const CompiledModel& model : models) {
    includes += fmt::format("#include \"{}.h\"\n", model.name);
    definitions += ModelDefinitions(model);
    rows += ModelRow(model);
  }
  return fmt::format(
      "/* Generated by Ingot. */\n{}{}\nconst struct ingot_model ingot_models[] = {{\n{}}};\n"
      "const int ingot_model_count = {};\n",
      includes, definitions, rows, models.size());
}

std::string LayerHookFlag(const CompiledModel& model) {
  return fmt::format(
      "-D{}_LAYER_HOOK(i)=do {{ extern void ingot_layer_done(int); ingot_layer_done(i); }} "
      "while (0)",
      model.MacroPrefix());
}

}  // namespace ingot
