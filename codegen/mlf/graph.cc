#include "codegen/mlf/graph.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "codegen/mlf/tvm_c.h"
#include "codegen/package/kernels_source.h"
#include "support/diagnostic.h"

namespace ingot::mlf {
namespace {

using GraphJson = nlohmann::ordered_json;

// Whether each step reads whole buffers that are ready, and writes one whole new buffer.
bool IsPlainDataflow(const Program& program) {
  std::set<BufferId> ready;
  const auto is_ready = [&](const Ref& ref) {
    return ref.offset == 0 &&
           (ready.contains(ref.buffer) || program.buffers[ref.buffer].space == Space::kWeights);
  };
  const auto define = [&](const Ref& ref) {
    return ref.offset == 0 && ready.insert(ref.buffer).second;
  };
  const auto is_plain = [&](const Step& step) {
    if (step.kind != Step::kKernel && step.kind != Step::kCopy) return false;
    const int64_t written =
        step.kind == Step::kCopy
            ? step.bytes
            : program.groups[step.group].type(program.groups[step.group].outputs[0]).bytes();
    return std::all_of(step.inputs.begin(), step.inputs.end(), is_ready) &&
           define(step.outputs[0]) &&
           written == program.buffers[step.outputs[0].buffer].type.bytes();
  };
  return program.states.empty() &&
         std::all_of(program.inputs.begin(), program.inputs.end(), define) &&
         std::all_of(program.steps.begin(), program.steps.end(), is_plain) &&
         std::all_of(program.outputs.begin(), program.outputs.end(), is_ready);
}

TensorType ByteArray(int64_t bytes) { return {DType::kU8, {bytes}}; }

class GraphBuilder {
 public:
  explicit GraphBuilder(const CompiledProgram& compiled)
      : compiled_(compiled), program_(compiled.program) {}

  ExecutorGraph Build() {
    c_.Raw(AbiSource());
    for (size_t i = 0; i < program_.inputs.size(); ++i) {
      AddNode(compiled_.model.inputs[i].name, "", {}, {compiled_.InputType(i)});
    }
    graph_.is_one_operator = !IsPlainDataflow(program_);
    graph_.is_one_operator ? AddWholeModel() : AddSteps();
    std::vector<RegisteredFunction> registered;
    for (const std::string& function : graph_.functions) registered.push_back({function, function});
    WriteSystemLibrary(c_, registered);

    AssignStorage();
    graph_.json = Json().dump(1, ' ', true, GraphJson::error_handler_t::replace) + "\n";
    graph_.params = ParamsFile(parameters_);
    graph_.source = c_.text();
    return std::move(graph_);
  }

 private:
  struct Entry {
    int node = 0;
    TensorType type;
    int last_reader = 0;
    int storage = -1;
  };
  struct GraphNode {
    std::string name;
    std::string function;  // Empty for an input or a parameter.
    std::vector<int> inputs;
    int first_entry = 0;
    int outputs = 0;
  };

  // Returns the entry of the first output.
  int AddNode(std::string name, std::string function, const std::vector<int>& inputs,
              const std::vector<TensorType>& outputs) {
    const int node = static_cast<int>(nodes_.size());
    const int first = static_cast<int>(entries_.size());
    nodes_.push_back({std::move(name), std::move(function), inputs, first, int(outputs.size())});
    for (const int input : inputs) entries_[input].last_reader = node;
    for (const TensorType& type : outputs) entries_.push_back({node, type, node});
    return first;
  }

  int AddOperator(const std::string& function, const std::vector<int>& inputs,
                  const std::vector<TensorType>& outputs) {
    return AddNode(fmt::format("{}_{}", function, nodes_.size()), function, inputs, outputs);
  }

  int AddParameter(Bytes data, int64_t padding) {
    if (padding > 0) data = Bytes(std::string(data.view()).append(padding, '\0'));
    std::string name = fmt::format("p{}", parameters_.size());
    const auto& inputs = compiled_.model.inputs;
    while (std::any_of(inputs.begin(), inputs.end(), [&](auto& in) { return in.name == name; })) {
      name += '_';
    }
    graph_.parameter_bytes += static_cast<int64_t>(data.size());
    parameters_.push_back({name, data});
    return AddNode(name, "", {}, {ByteArray(data.size())});
  }

  // Returns whether the function has yet to be written.
  bool Declare(const std::string& function) {
    if (!declared_.insert(function).second) return false;
    graph_.functions.push_back(function);
    return true;
  }

  int AddCopy(int from, int64_t bytes, const TensorType& type) {
    const std::string function = fmt::format("tvmgen_{}_copy_{}", compiled_.name, bytes);
    if (Declare(function)) {
      WritePackedFunction(c_, function, {bytes, bytes}, [&] {
        if (bytes > 0) c_.Line("memcpy(data[1], data[0], $0);", bytes);
        c_.Line("return 0;");
      });
    }
    return AddOperator(function, {from}, {type});
  }

  // Executors allocate by shape, so a buffer that a kernel reads past is declared as more bytes.
  TensorType StoredType(BufferId id) const {
    const Buffer& buffer = program_.buffers[id];
    return buffer.overread > 0 ? ByteArray(buffer.type.bytes() + buffer.overread) : buffer.type;
  }

  int EntryOf(BufferId id) {
    if (!entry_of_.contains(id)) {
      const Buffer& buffer = program_.buffers[id];
      entry_of_[id] = AddParameter(BlockOf(*buffer.constant).make(), buffer.overread);
    }
    return entry_of_[id];
  }

  // Returns the name of the packed function that runs `layer`. One kernel may serve layers of
  // several sizes, and then has a function for each.
  //
  // TVM passes inputs and then outputs. A kernel takes its operands, its output and its blocks.
  std::string KernelFunction(const Layer& layer) {
    const Kernel& kernel = *layer.kernel;
    const Graph& group = kernel.spec.graph;
    std::vector<int64_t> sizes;
    for (const ValueId input : group.inputs) sizes.push_back(group.type(input).bytes());
    for (const PackedBlock& block : layer.blocks) sizes.push_back(block.bytes);
    std::vector<std::string> arguments;
    for (size_t i = 0; i < sizes.size(); ++i) arguments.push_back(Substitute("data[$0]", i));
    arguments.insert(arguments.begin() + group.inputs.size(), Substitute("data[$0]", sizes.size()));
    sizes.push_back(group.type(group.outputs[0]).bytes());
    const bool has_scratch = kernel.code.scratch_bytes > 0;
    if (has_scratch) sizes.push_back(kernel.code.scratch_bytes);

    auto& variants = variants_[kernel.id];
    const size_t variant =
        variants.try_emplace({kernel.code.rows, sizes}, variants.size()).first->second;
    const std::string symbol = compiled_.name + "_" + kernel.id;
    std::string function = fmt::format("tvmgen_{}_{}", symbol, variant);
    if (!Declare(function)) return function;
    c_.Line("\n$0;", KernelSignature(symbol));
    WritePackedFunction(c_, function, sizes, [&] {
      c_.Line("void* const arg[] = {$0};", fmt::format("{}", fmt::join(arguments, ", ")));
      c_.Line("$0(arg, $1, 0, $2);", symbol,
              has_scratch ? Substitute("data[$0]", sizes.size() - 1) : "0", kernel.code.rows);
      c_.Line("return 0;");
    });
    return function;
  }

  // Scratch is a second output, so that the function needs no allocator.
  int AddKernel(const Step& step) {
    const Layer& layer = compiled_.layers[step.group];
    const std::string function = KernelFunction(layer);
    std::vector<int> inputs;
    for (const Ref& input : step.inputs) inputs.push_back(EntryOf(input.buffer));
    for (const PackedBlock& block : layer.blocks) inputs.push_back(AddParameter(block.make(), 0));
    std::vector<TensorType> outputs = {StoredType(step.outputs[0].buffer)};
    if (const int64_t bytes = layer.kernel->code.scratch_bytes) outputs.push_back(ByteArray(bytes));
    return AddOperator(function, inputs, outputs);
  }

  void AddSteps() {
    for (int i = 0; i < program_.inputs.size(); ++i) {
      const BufferId id = program_.inputs[i].buffer;
      const int64_t bytes = compiled_.InputType(i).bytes();
      entry_of_[id] = StoredType(id).bytes() == bytes ? i : AddCopy(i, bytes, StoredType(id));
    }
    for (const Step& step : program_.steps) {
      const BufferId id = step.outputs[0].buffer;
      const int entry = step.kind == Step::kKernel
                            ? AddKernel(step)
                            : AddCopy(EntryOf(step.inputs[0].buffer), step.bytes, StoredType(id));
      entry_of_[id] = entry;
    }
    for (size_t i = 0; i < program_.outputs.size(); ++i) {
      const int entry = EntryOf(program_.outputs[i].buffer);
      const TensorType& type = compiled_.OutputType(i);
      heads_.push_back(entries_[entry].type == type ? entry : AddCopy(entry, type.bytes(), type));
    }
  }

  void AddWholeModel() {
    const std::string function = fmt::format("tvmgen_{}_main", compiled_.name);
    Declare(function);
    WriteWholeModel(c_, compiled_, function);
    std::vector<int> inputs;
    std::vector<TensorType> outputs;
    for (int i = 0; i < program_.inputs.size(); ++i) inputs.push_back(i);
    for (int i = 0; i < program_.outputs.size(); ++i) outputs.push_back(compiled_.OutputType(i));
    const int first = AddOperator(function, inputs, outputs);
    for (int i = 0; i < outputs.size(); ++i) heads_.push_back(first + i);
  }

  // An intermediate value takes the free storage that is nearest to it in size. Inputs, parameters
  // and outputs have their own.
  void AssignStorage() {
    std::map<int, int> busy_until;  // For each storage that is shared, its last reader.
    for (int index = 0; index < entries_.size(); ++index) {
      Entry& entry = entries_[index];
      const GraphNode& node = nodes_[entry.node];
      const bool shared =
          !node.function.empty() && !std::count(heads_.begin(), heads_.end(), index);
      const auto misfit = [&](int id) {
        return std::abs(graph_.storage[id].bytes - entry.type.bytes());
      };
      for (const auto& [id, last_reader] : busy_until) {
        if (!shared || last_reader >= entry.node) continue;
        if (entry.storage < 0 || misfit(id) < misfit(entry.storage)) entry.storage = id;
      }
      if (entry.storage < 0) {
        entry.storage = static_cast<int>(graph_.storage.size());
        graph_.storage.push_back({.input = node.function.empty() ? node.name : ""});
      }
      int64_t& bytes = graph_.storage[entry.storage].bytes;
      bytes = std::max(bytes, entry.type.bytes());
      if (shared) busy_until[entry.storage] = entry.last_reader;
    }
    for (const auto& [id, last_reader] : busy_until)
      graph_.workspace_bytes += graph_.storage[id].bytes;
  }

  GraphJson References(const std::vector<int>& entries) const {
    GraphJson references = GraphJson::array();
    for (const int entry : entries) {
      const int node = entries_[entry].node;
      references.push_back({node, entry - nodes_[node].first_entry, 0});
    }
    return references;
  }

  GraphJson NodeJson(const GraphNode& node) const {
    GraphJson json = {{"op", node.function.empty() ? "null" : "tvm_op"}, {"name", node.name}};
    if (!node.function.empty()) {
      json["attrs"] = {{"func_name", node.function},
                       {"num_inputs", std::to_string(node.inputs.size())},
                       {"num_outputs", std::to_string(node.outputs)},
                       {"flatten_data", "0"}};
    }
    json["inputs"] = References(node.inputs);
    return json;
  }

  GraphJson Json() const {
    GraphJson nodes = GraphJson::array();
    std::vector<size_t> arguments;
    std::vector<size_t> rows;
    for (const GraphNode& node : nodes_) {
      if (node.function.empty()) arguments.push_back(nodes.size());
      nodes.push_back(NodeJson(node));
      rows.push_back(node.first_entry);
    }
    rows.push_back(entries_.size());
    std::vector<std::string_view> dtypes;
    std::vector<Shape> shapes;
    std::vector<int> storage;
    for (const Entry& entry : entries_) {
      dtypes.push_back(DTypeName(entry.type.dtype));
      shapes.push_back(entry.type.shape);
      storage.push_back(entry.storage);
    }
    GraphJson attributes;
    attributes["dltype"] = GraphJson::array({"list_str", dtypes});
    attributes["storage_id"] = GraphJson::array({"list_int", storage});
    attributes["shape"] = GraphJson::array({"list_shape", shapes});
    return {{"nodes", nodes},
            {"arg_nodes", arguments},
            {"heads", References(heads_)},
            {"attrs", attributes},
            {"node_row_ptr", rows}};
  }

  const CompiledProgram& compiled_;
  const Program& program_;
  CWriter c_{0};
  ExecutorGraph graph_;
  std::vector<GraphNode> nodes_;
  std::vector<Entry> entries_;
  std::vector<int> heads_;
  std::map<BufferId, int> entry_of_;
  std::vector<Parameter> parameters_;
  std::set<std::string> declared_;
  // By kernel id, then by rows and argument sizes.
  std::map<std::string, std::map<std::pair<int64_t, std::vector<int64_t>>, size_t>> variants_;
};

}  // namespace

ExecutorGraph MakeExecutorGraph(const CompiledProgram& compiled) {
  return GraphBuilder(compiled).Build();
}

std::string ParamsFile(const std::vector<Parameter>& parameters) {
  constexpr uint64_t kListMagic = 0xF7E58D4F05049CB7;
  constexpr uint64_t kTensorMagic = 0xDD5E40F096B4A13F;
  constexpr uint64_t kCpu = 1;                                 // The device's type, then its id.
  constexpr uint64_t kOneAxisOfBytes = 0x0001'08'01'00000001;  // Rank 1; unsigned, 8 bits, 1 lane.
  std::string file;
  const auto put = [&](std::initializer_list<uint64_t> words) {
    for (const uint64_t word : words)
      file.append(reinterpret_cast<const char*>(&word), sizeof word);
  };
  put({kListMagic, 0, parameters.size()});
  for (const Parameter& parameter : parameters) {
    put({parameter.name.size()});
    file += parameter.name;
  }
  put({parameters.size()});
  for (const auto& [name, data] : parameters) {
    put({kTensorMagic, 0, kCpu, kOneAxisOfBytes, data.size(), data.size()});
    file += data.view();
  }
  return file;
}

}  // namespace ingot::mlf
