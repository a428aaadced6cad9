#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "passes/import/context.h"
#include "passes/import/onnx/call.h"
#include "passes/import/onnx/tensors.h"

namespace ingot::onnx_import {

// What all the graphs of one model share. Subgraphs and functions too are built in `b`: see
// regions.h.
struct Session {
  Session(const ModelDef& model, ImportContext& context);

  Item Load(const TensorDef& tensor);
  const FunctionDef* FindFunction(const NodeDef& node) const;

  ImportContext& context;
  Builder b;
  TensorLoader tensors;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionDef*>
      functions;
  Value seed;                       // The state of random numbers, if the model has any.
  uint32_t draws = 0;               // How many nodes have drawn from it.
  std::vector<std::string> labels;  // Of a classifier whose labels are strings.
  std::vector<Value> spectra;       // The results of DFT and STFT nodes.
};

// The code of a diagnostic that says only that a graph needs something whose fault is reported
// elsewhere. It is never shown.
inline constexpr char kFollowOn[] = "follow-on";

// Whether the import can go on after `error`, to try another way or to find more problems.
bool IsRecoverable(const Error& error);

// One run through a graph or a function's body, and the names that it defines.
class Scope {
 public:
  // For the model's own graph.
  Scope(Session& session, const GraphDef& graph, const Opsets& opsets);

  Session& session() const { return session_; }
  bool is_nested() const { return depth_ > 0; }

  // Whether it is, or is within, the body of a loop.
  bool repeats() const { return repeats_; }

  void Bind(std::string_view name, Item item) { items_[name] = std::move(item); }
  // Marks a name whose fault has been reported.
  void BindFailure(std::string_view name) { items_[name] = std::nullopt; }

  // Imports the nodes that `outputs` need. After a node fails it goes on with those that do not
  // depend on it, and then throws an Error with every problem.
  std::vector<Item> Run(const std::vector<std::string>& outputs);

  // Imports a subgraph of one of this graph's nodes. Throws as Run does.
  std::vector<Item> RunSubgraph(const GraphDef& graph, const std::vector<Item>& inputs);

  // Whether all that the subgraphs of `node` read from around them is known now.
  bool CapturesOnlyConstants(const NodeDef& node);

  // The value of a tensor that this graph has defined so far, if it has.
  Value Defined(std::string_view name) const {
    const auto found = items_.find(name);
    return found != items_.end() && found->second ? found->second->value : Value();
  }
  // What the graph says of the type of a tensor, if anything.
  const ValueDef* Declaration(std::string_view name) const;

 private:
  Scope(const Scope& outer, const GraphDef& graph);

  std::vector<int> Schedule(const std::vector<std::string>& outputs) const;
  std::string LabelOf(int index) const;
  void ImportNode(const NodeDef& node);
  bool ReadsFailure(const NodeDef& node) const;
  void CheckSupport(const GraphDef& graph);
  std::vector<std::string> LastComputed(const std::vector<std::string>& outputs) const;
  void NoteFailure(const NodeDef& node, const Error& error);
  void Collect(const Error& error, const std::string& label);
  std::vector<Item> RunFunction(const FunctionDef& function, const Call& call) const;
  std::vector<Item> RunBody(const std::vector<Item>& inputs, size_t output_count);
  Attributes AttributesOf(const NodeDef& node) const;
  Item Find(std::string_view name);
  // The same, but a table of strings, from which a classifier picks its label, gives their
  // positions.
  Item FindLabels(std::string_view name);

  Session& session_;
  const GraphDef& graph_;
  const Opsets* opsets_;
  Scope* enclosing_ = nullptr;  // Whose names a subgraph sees.
  Attributes arguments_;        // Of the function that this graph is, or is within.
  std::string label_prefix_;
  int depth_ = 0;
  bool repeats_ = false;
  std::unordered_map<std::string_view, const TensorDef*> initializers_;
  std::unordered_map<std::string_view, std::optional<Item>> items_;
  std::vector<Diagnostic> problems_;
  // Of the names that failed, those that need a node with a fault, and not just an input's shape.
  std::set<std::string_view> blocked_;
};

}  // namespace ingot::onnx_import
