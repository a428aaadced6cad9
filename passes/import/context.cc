#include "passes/import/context.h"

#include <algorithm>

#include "passes/import/varying_ports.h"
#include "passes/ir/checks.h"
#include "passes/ir/infer.h"
#include "passes/ir/limits.h"
#include "passes/ir/varying.h"
#include "support/spelling.h"
#include "support/tensor_file.h"

namespace ingot {
namespace {

// A broken model can have a fault in every node; this many are enough to act on.
constexpr size_t kMostDiagnostics = 200;

// The declared sizes as a flag would give them, with open ones by name.
std::string DeclaredSizes(const DeclaredInput& input) {
  if (!input.shape) return "SIZE,SIZE,...";
  std::vector<std::string> sizes;
  for (int axis = 0; axis < input.shape->size(); ++axis) {
    const int64_t size = (*input.shape)[axis];
    const auto symbol = input.symbols.find(axis);
    sizes.push_back(size >= 0                       ? std::to_string(size)
                    : symbol != input.symbols.end() ? symbol->second
                                                    : "SIZE");
  }
  return fmt::format("{}", fmt::join(sizes, ","));
}

std::string ShapeFlag(const DeclaredInput& input) {
  return fmt::format("--input-shape '{}={}'", input.port.name, DeclaredSizes(input));
}

// The entry of an option for `port`, by either of its names.
template <typename ByName>
auto FindByPort(const ByName& entries, const Port& port) {
  const auto found = entries.find(port.name);
  return found != entries.end() || port.signature_name.empty() ? found
                                                               : entries.find(port.signature_name);
}

void RequireFits(const DeclaredInput& input, const Shape& shape) {
  const auto fits = [](int64_t declared, int64_t size) { return declared < 0 || declared == size; };
  if (!input.shape ||
      std::equal(input.shape->begin(), input.shape->end(), shape.begin(), shape.end(), fits)) {
    return;
  }
  throw Error({.code = code::kInvalidOption,
               .input = input.port.name,
               .message = fmt::format("input '{}' is declared as [{}], so it cannot be [{}]",
                                      input.port.name, DeclaredSizes(input), fmt::join(shape, ",")),
               .hint = "only the sizes that the model leaves open can be chosen"});
}

}  // namespace

void ImportContext::CheckInputNames(const std::vector<DeclaredInput>& inputs) {
  std::vector<std::string> names;
  for (const DeclaredInput& input : inputs) {
    names.push_back(input.port.name);
    if (!input.port.signature_name.empty()) names.push_back(input.port.signature_name);
  }
  const auto check = [&](std::string_view flag, const auto& by_name) {
    for (const auto& [name, unused] : by_name) {
      if (std::find(names.begin(), names.end(), name) != names.end()) continue;
      Report(
          {.code = code::kInvalidOption,
           .message = fmt::format("{} names '{}', which is not an input of the model", flag, name),
           .hint = SuggestName(name, names)});
    }
  };
  check("--input-shape", options_.input_shapes);
  check("--bind", options_.bindings);
}

Shape ImportContext::FixShape(const DeclaredInput& input, std::map<std::string, int64_t>& symbols) {
  const std::string& name = input.port.name;
  if (const auto given = FindByPort(options_.input_shapes, input.port);
      given != options_.input_shapes.end()) {
    // The fixed sizes that a shape ends with may be left out.
    Shape shape = given->second;
    while (input.shape && shape.size() < input.shape->size() && (*input.shape)[shape.size()] >= 0)
      shape.push_back((*input.shape)[shape.size()]);
    RequireFits(input, shape);
    return shape;
  }
  Shape shape = input.shape.value_or(Shape{});
  bool open = !input.shape, assumed = false;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] >= 0) continue;
    const auto symbol = input.symbols.find(axis);
    if (symbol != input.symbols.end() && symbols.contains(symbol->second)) {
      shape[axis] = symbols[symbol->second];
    } else if (input.defaults.contains(axis)) {
      shape[axis] = input.defaults.at(axis);
      assumed = true;
    } else {
      open = true;
    }
  }
  if (open) {
    throw Error({.code = code::kNeedsShape,
                 .input = name,
                 .message = fmt::format("the model leaves the shape of input '{}' open", name),
                 .hint = "fix it with " + ShapeFlag(input) +
                         ", where a size may be a range, such as 1..512"});
  }
  if (assumed) {
    Report({.severity = Severity::kNote,
            .code = "default-shape",
            .input = name,
            .message = fmt::format("input '{}' has an open batch size; compiling for [{}]", name,
                                   fmt::join(shape, ",")),
            .hint = "choose another with " + ShapeFlag(input)});
  }
  return shape;
}

Value ImportContext::AddInput(Builder& b, const DeclaredInput& input,
                              std::map<std::string, int64_t>& symbols) {
  const auto binding = FindByPort(options_.bindings, input.port);
  if (binding == options_.bindings.end()) return b.Input({input.dtype, FixShape(input, symbols)});

  const Bytes& file = binding->second;
  const bool open = !input.shape || std::count(input.shape->begin(), input.shape->end(), -1) > 0;
  TensorType type{input.dtype};
  if (open && IsNpy(file.view()) &&
      FindByPort(options_.input_shapes, input.port) == options_.input_shapes.end()) {
    type.shape = ParseNpy(file).shape();
    RequireFits(input, type.shape);
  } else {
    type.shape = FixShape(input, symbols);
  }
  CheckType(type);
  return b.Const(ParseTensorFile(file, type));
}

std::vector<Value> ImportContext::AddInputs(Builder& b, const std::vector<DeclaredInput>& inputs,
                                            std::vector<Port>& ports) {
  CheckInputNames(inputs);
  std::map<std::string, int64_t> symbols;
  for (const DeclaredInput& input : inputs) {
    const auto given = FindByPort(options_.input_shapes, input.port);
    if (given == options_.input_shapes.end()) continue;
    for (const auto& [axis, symbol] : input.symbols) {
      if (axis < given->second.size()) symbols.emplace(symbol, given->second[axis]);
    }
  }
  VaryingInputs varying(options_, inputs);
  std::vector<Value> values;
  for (const DeclaredInput& input : inputs) {
    Value value;
    TryNode(fmt::format("input '{}'", input.port.name), [&] {
      const Value whole = AddInput(b, input, symbols);
      value = whole.constant() ? whole : varying.Add(whole, input, ports);
    });
    if (value && !value.constant() && !value.varies()) inputs_.emplace_back(value, input.port.name);
    values.push_back(value);
  }
  return values;
}

Tensor ImportContext::RequireConstant(Value value, std::string_view purpose) const {
  if (const auto constant = value.constant()) return constant->Load();

  std::set<ValueId> sources = {value.id()};
  for (std::vector<Value> pending = {value}; !pending.empty();) {
    const Node* node = pending.back().producer();
    pending.pop_back();
    if (node == nullptr) continue;
    for (const ValueId id : node->operands) {
      if (sources.insert(id).second) pending.emplace_back(&value.builder(), id);
    }
  }
  // Sizes come in short vectors. Anything larger is the model's data, which nobody can bind.
  constexpr int64_t kLargestBindable = 4 * limits::kRank;
  std::vector<Diagnostic> needs;
  bool from_data = false;
  for (const auto& [input, name] : inputs_) {
    if (&input.builder() != &value.builder() || !sources.contains(input.id())) continue;
    from_data = from_data || input.elements() > kLargestBindable;
    needs.push_back({.code = code::kNeedsConstant,
                     .input = name,
                     .message = fmt::format("the value of input '{}' decides {}", name, purpose),
                     .hint = fmt::format("fix it with --bind '{}=FILE.npy'", name)});
  }
  if (!needs.empty() && !from_data) throw Error(std::move(needs));
  throw Error({.code = code::kDynamicShape,
               .message = fmt::format("data that is computed at run time decides {}", purpose),
               .hint = "that must be known at compile time: end the model before this node with "
                       "--cut-at TENSOR, and do the rest in your own code"});
}

std::optional<int64_t> ImportContext::BoundOf(const std::string& tensor, int axis, int rank) {
  constexpr int64_t kAssumedBound = 1024;
  if (assumed_bounds_.contains(tensor)) return kAssumedBound;
  const auto given = options_.max_shapes.find(tensor);
  if (given == options_.max_shapes.end()) return {};
  used_bounds_.insert(tensor);
  // One number bounds every axis that varies.
  if (given->second.size() == 1) return given->second[0];
  if (given->second.size() == rank) return given->second[axis];
  Fail(code::kInvalidOption, "--max-shape gives {} sizes for '{}', which has {} axes",
       given->second.size(), tensor, rank);
}

void ImportContext::AskForBound(const std::string& tensor, int axis, const Sizes& sizes) const {
  std::vector<std::string> flag;
  for (const Size& size : sizes)
    flag.push_back(size.is_bounded() ? std::to_string(size.most()) : "SIZE");
  flag[axis] = "SIZE";
  throw Error({.code = code::kNeedsBound,
               .input = tensor,
               .message = fmt::format("data decides the size of tensor '{}', and nothing bounds it",
                                      tensor),
               .hint = fmt::format("give the most that it can be with --max-shape '{}={}'", tensor,
                                   fmt::join(flag, ","))});
}

Sizes ImportContext::Bounded(const std::string& tensor, Sizes sizes, Builder& b) {
  for (int axis = 0; axis < sizes.size(); ++axis) {
    Size& size = sizes[axis];
    const std::optional<int64_t> bound = BoundOf(tensor, axis, static_cast<int>(sizes.size()));
    if (size.known()) continue;
    if (!bound && !size.is_bounded()) AskForBound(tensor, axis, sizes);
    CheckAtMost(0, size, Fault::kShape, b);
    if (bound) CheckAtMost(size, *bound, Fault::kBound, b);
    size = size.AtMost(bound.value_or(size.most()));
  }
  return sizes;
}

Value ImportContext::Bounded(const std::string& tensor, Value x) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    const std::optional<int64_t> bound = BoundOf(tensor, axis, x.rank());
    if (!bound || !x.varies(axis) || *bound >= x.dim(axis)) continue;
    const Size size = SizeAlong(x, axis);
    CheckAtMost(size, *bound, Fault::kBound, x.builder());
    x = Limited(x, axis, size.AtMost(*bound), bound);
  }
  return x;
}

bool ImportContext::TryNode(const std::string& node, const std::function<void()>& import) {
  if (hooks_.checkpoint) hooks_.checkpoint();
  if (++nodes_ > limits::kModelNodes) {
    Fail(code::kOverLimit, "the model expands to more than {} nodes", limits::kModelNodes);
  }
  try {
    import();
    return true;
  } catch (const Error& error) {
    std::vector<Diagnostic> diagnostics = error.diagnostics();
    for (Diagnostic& diagnostic : diagnostics) {
      if (diagnostic.node.empty()) diagnostic.node = node;
    }
    const std::string& kind = error.diagnostic().code;
    if (kind == code::kCancelled || kind == code::kOverLimit) throw Error(std::move(diagnostics));
    for (Diagnostic& diagnostic : diagnostics) Report(std::move(diagnostic));
    return false;
  }
}

void ImportContext::Report(Diagnostic diagnostic) {
  if (diagnostics_.size() >= kMostDiagnostics &&
      (failed() || diagnostic.severity != Severity::kError)) {
    return;
  }
  // One flag mends every use of an input, so it is asked for once.
  const std::string identity = diagnostic.input.empty() ? diagnostic.node + diagnostic.message
                                                        : diagnostic.code + diagnostic.input;
  if (reported_.insert(identity).second) diagnostics_.push_back(std::move(diagnostic));
}

bool ImportContext::failed() const {
  return std::any_of(diagnostics_.begin(), diagnostics_.end(),
                     [](const Diagnostic& d) { return d.severity == Severity::kError; });
}

std::vector<Diagnostic> ImportContext::Finish() {
  for (const auto& [tensor, bound] : options_.max_shapes) {
    if (failed() || used_bounds_.contains(tensor)) continue;
    Report({.code = code::kInvalidOption,
            .message =
                fmt::format("--max-shape names '{}', which no node of the model computes", tensor),
            .hint = "compile without it, to be told which tensors need a bound"});
  }
  if (!failed()) return std::move(diagnostics_);
  std::stable_partition(diagnostics_.begin(), diagnostics_.end(),
                        [](const Diagnostic& d) { return d.severity == Severity::kError; });
  throw Error(std::move(diagnostics_));
}

}  // namespace ingot
