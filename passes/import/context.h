#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "passes/import/custom_operator.h"
#include "passes/ir/size.h"
#include "support/diagnostic.h"

namespace ingot {

namespace code {
inline constexpr char kNeedsBound[] = "needs-bound";
}

struct ImportOptions {
  std::map<std::string, Shape> input_shapes;  // The largest, for those that vary.
  std::map<std::string, Bytes> bindings;      // Input name to the contents of a tensor file.
  std::vector<std::string> cut_at;
  std::string signature;                                    // The key of a TFLite entry point.
  std::vector<std::pair<std::string, std::string>> states;  // Output name, input name.
  std::map<std::string, CustomOperator> custom_operators;   // By the operator's name.
  std::map<std::string, Shape> least_shapes;                // Of the inputs that vary.
  std::map<std::string, Shape> max_shapes;  // Bounds on tensors whose sizes depend on data.
};

// How an import reaches its caller. Any may be unset.
struct ImportHooks {
  // Told each node's name, its operator type and its first result's name, as it is imported.
  std::function<void(const std::string& node, std::string_view type, std::string_view result)>
      note_node;
  // Reads a file beside the model, or gives nothing if it is missing.
  std::function<std::optional<Bytes>(const std::string& path)> read_file;
  // Called between nodes. It may throw to cancel.
  std::function<void()> checkpoint;
};

// An input as a model's file declares it.
struct DeclaredInput {
  Port port;
  DType dtype = DType::kF32;
  // -1 marks a size that the file leaves open. Unset if even the rank is unknown.
  std::optional<Shape> shape;
  // Names of open sizes, by axis. Inputs that use one name have one size there.
  std::map<int, std::string> symbols;
  // What an open size is unless a flag says otherwise, by axis.
  std::map<int, int64_t> defaults;
};

// What both importers share: the request's options, and the problems found so far.
class ImportContext {
 public:
  ImportContext(const ImportOptions& options, const ImportHooks& hooks)
      : options_(options), hooks_(hooks) {}

  const ImportOptions& options() const { return options_; }
  const ImportHooks& hooks() const { return hooks_; }

  // Applies --input-shape and --bind. Gives each input's value: a new input of `b`, whose port is
  // appended to `ports`; a constant, if it is bound; or an absent value, after reporting why. For
  // inputs that vary, see varying_ports.h.
  std::vector<Value> AddInputs(Builder& b, const std::vector<DeclaredInput>& inputs,
                               std::vector<Port>& ports);

  // The contents of `value`, which decides a shape or an axis (`purpose` says which). Otherwise
  // throws `needs-constant` for each input of the model that it comes from, or `dynamic-shape`.
  Tensor RequireConstant(Value value, std::string_view purpose) const;

  // What --max-shape gives for one of the `rank` axes of a tensor.
  std::optional<int64_t> BoundOf(const std::string& tensor, int axis, int rank);
  // Throws `needs-bound` for that axis of a tensor of `sizes`.
  [[noreturn]] void AskForBound(const std::string& tensor, int axis, const Sizes& sizes) const;
  // The sizes of a tensor that is about to be made, held to --max-shape. Asks for that where
  // needed.
  Sizes Bounded(const std::string& tensor, Sizes sizes, Builder& b);
  // The tensor `x`, held to --max-shape.
  Value Bounded(const std::string& tensor, Value x);
  // Lets the import go on after a request for a bound, to find what else stands in the way.
  void AssumeBound(const std::string& tensor) { assumed_bounds_.insert(tensor); }

  // Runs `import`, which imports the node that people know as `node`. If it throws, reports that
  // and gives false; the importer then goes on, skipping what reads the node's results, so that one
  // compile finds every problem. Cancellation and `over-limit` are not caught.
  bool TryNode(const std::string& node, const std::function<void()>& import);

  void Report(Diagnostic diagnostic);
  bool failed() const;
  // Throws every diagnostic if one of them is an error; otherwise gives them.
  std::vector<Diagnostic> Finish();

 private:
  Value AddInput(Builder& b, const DeclaredInput& input, std::map<std::string, int64_t>& symbols);
  Shape FixShape(const DeclaredInput& input, std::map<std::string, int64_t>& symbols);
  void CheckInputNames(const std::vector<DeclaredInput>& inputs);

  const ImportOptions& options_;
  const ImportHooks& hooks_;
  std::vector<Diagnostic> diagnostics_;
  std::set<std::string> reported_, used_bounds_, assumed_bounds_;
  int64_t nodes_ = 0;
  std::vector<std::pair<Value, std::string>> inputs_;
};

}  // namespace ingot
