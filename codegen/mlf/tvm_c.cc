#include "codegen/mlf/tvm_c.h"

#include <cctype>
#include <set>

#include "support/diagnostic.h"

namespace ingot::mlf {
namespace {

// Names that a member cannot have in C or in C++.
constexpr std::string_view kReservedWords =
    " NULL alignas alignof and asm auto bool break case catch char class const constexpr continue"
    " default delete do double else enum explicit export extern false float for friend goto if"
    " inline int linux long mutable namespace new not nullptr operator or private protected public"
    " register requires restrict return short signed sizeof static struct switch template this"
    " throw true try typedef typename typeof union unix unsigned using virtual void volatile while"
    " xor ";
// The stock runtime's limit on the names of tensors is 80 bytes.
constexpr size_t kLongestTvmName = 70;

std::string Capitals(std::string text) {
  for (char& c : text) c = static_cast<char>(std::toupper(c));
  return text;
}

// Inputs and outputs share one set of macros, which are in capitals.
std::vector<TvmPort> AllTvmPorts(const CompiledProgram& compiled) {
  std::vector<TvmPort> ports;
  std::set<std::string> taken = {"WORKSPACE"};
  const auto add = [&](const std::string& given, const TensorType& type, std::string fallback) {
    std::string name = given.empty() ? std::move(fallback) : given.substr(0, kLongestTvmName);
    for (char& c : name) c = std::isalnum(c & 0xFF) != 0 ? c : '_';
    if (std::isdigit(name[0]) != 0) name.insert(0, "_");
    if (kReservedWords.find(" " + name + " ") != std::string_view::npos) name += '_';
    while (!taken.insert(Capitals(name)).second) name += fmt::format("_{}", ports.size());
    ports.push_back({name, type});
  };
  const Model& model = compiled.model;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    add(model.inputs[i].name, compiled.InputType(i), fmt::format("input{}", i));
  }
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    add(model.outputs[i].name, compiled.OutputType(i),
        model.outputs.size() == 1 ? "output" : fmt::format("output{}", i));
  }
  return ports;
}

void WriteMainBody(CWriter& c, const CompiledProgram& compiled, const std::vector<TvmPort>& ports) {
  const std::string& name = compiled.name;
  const size_t inputs = compiled.model.inputs.size();
  c.Line("static MLF_ALIGNED($0_ARENA_ALIGN) uint8_t arena[$0_ARENA_BYTES + 1];",
         compiled.MacroPrefix());
  c.Line("static MLF_ALIGNED($0_ARENA_ALIGN) uint8_t fast_arena[$0_FAST_ARENA_BYTES + 1];",
         compiled.MacroPrefix());
  c.Line("static const $0_config config = {.fast_arena = fast_arena};", name);
  c.Line("static int initialized;");
  c.Line("int32_t status = initialized ? 0 : $0_init_with(arena, &config);", name);
  c.Line("if (status != 0) return status;");
  c.Line("initialized = 1;");
  for (size_t i = 0; i < ports.size(); ++i) {
    const int64_t bytes = ports[i].type.bytes();
    if (i == inputs) c.Line("if ((status = $0_run(arena)) != 0) return status;", name);
    if (bytes == 0) {
      c.Line("(void)tensor$0;", i);
    } else if (i < inputs) {
      c.Line("memcpy($0_input(arena, $1), tensor$1, $2);", name, i, bytes);
    } else {
      c.Line("memcpy(tensor$0, $1_output(arena, $2), $3);", i, name, i - inputs, bytes);
    }
  }
  c.Line("return 0;");
}

}  // namespace

std::vector<TvmPort> TvmInputs(const CompiledProgram& compiled) {
  std::vector<TvmPort> ports = AllTvmPorts(compiled);
  ports.resize(compiled.model.inputs.size());
  return ports;
}

std::vector<TvmPort> TvmOutputs(const CompiledProgram& compiled) {
  const std::vector<TvmPort> ports = AllTvmPorts(compiled);
  return {ports.begin() + compiled.model.inputs.size(), ports.end()};
}

DlType DlTypeOf(DType type) {
  if (type == DType::kBool) return {1, 1};
  const uint8_t kind = IsFloat(type) ? 2 : IsSigned(type) ? 0 : 1;
  return {kind, static_cast<uint8_t>(8 * SizeOf(type))};
}

std::string_view AbiSource() { return MlfGlueFiles()[0].text; }

void WritePackedFunction(CWriter& c, const std::string& symbol, const std::vector<int64_t>& sizes,
                         const CWriter::Body& body) {
  c.Line("\nTVM_DLL int32_t $0(MLF_PACKED_PARAMETERS);", symbol);
  c.Block(Substitute("TVM_DLL int32_t $0(MLF_PACKED_PARAMETERS)", symbol), [&] {
    c.Line("static const size_t sizes[] = {$0};", fmt::format("{}", fmt::join(sizes, ", ")));
    c.Line("void* data[$0];", sizes.size());
    c.Line("(void)result, (void)result_code, (void)resource;");
    c.Line("if (!mlf_unpack(args, codes, count, $0, sizes, data)) return -1;", sizes.size());
    body();
  });
}

std::string WriteWholeModel(CWriter& c, const CompiledProgram& compiled,
                            const std::string& symbol) {
  const std::vector<TvmPort> ports = AllTvmPorts(compiled);
  std::vector<std::string> parameters;
  std::vector<std::string> arguments;
  std::vector<int64_t> sizes;
  for (const TvmPort& port : ports) {
    parameters.push_back(Substitute("void* tensor$0", sizes.size()));
    arguments.push_back(Substitute("data[$0]", sizes.size()));
    sizes.push_back(port.type.bytes());
  }
  const std::string main = Substitute("tvmgen_$0___tvm_main__", compiled.name);
  std::string signature = fmt::format("TVM_DLL int32_t {}({})", main, fmt::join(parameters, ", "));
  c.Line("\n$0;", signature);
  c.Block(signature, [&] { WriteMainBody(c, compiled, ports); });
  WritePackedFunction(c, symbol, sizes, [&] {
    c.Line("return $0($1);", main, fmt::format("{}", fmt::join(arguments, ", ")));
  });
  return signature;
}

void WriteSystemLibrary(CWriter& c, const std::vector<RegisteredFunction>& functions) {
  if (functions.size() > UINT16_MAX) {
    Fail(code::kOverLimit, "a system library holds at most {} functions", UINT16_MAX);
  }
  c.Line("\nconst void* TVMSystemLibEntryPoint(void);");
  c.Block("MLF_WEAK const void* TVMSystemLibEntryPoint(void)", [&] {
    c.Line("static const mlf_function functions[] = {");
    for (const RegisteredFunction& function : functions) c.Line("    $0,", function.symbol);
    c.Line("    0};");
    c.Line("static const mlf_registry registry = {");
    c.Line("    \"$0\"",
           fmt::format("\\{:03o}\\{:03o}", functions.size() % 256, functions.size() / 256));
    for (const RegisteredFunction& function : functions) c.Line("    \"$0\\0\"", function.name);
    c.Line("    , functions};");
    c.Line("static const mlf_registry* const module = &registry;");
    c.Line("return &module;");
  });
}

}  // namespace ingot::mlf
