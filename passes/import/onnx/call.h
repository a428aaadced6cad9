#pragma once

#include <cmath>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "passes/import/onnx/model_def.h"
#include "passes/ir/build.h"
#include "support/diagnostic.h"

namespace ingot::onnx_import {

class Scope;

// What a name in an ONNX graph stands for. An optional is its contents, or nothing.
struct Item {
  enum class Kind : uint8_t { kNothing, kTensor, kSequence };

  Item() = default;
  Item(Value value) : kind(value ? Kind::kTensor : Kind::kNothing), value(value) {}
  // A tensor whose elements, in the model, are `element`. Widens float16.
  static Item Typed(Value value, Element element);
  static Item Sequence(std::vector<Value> elements);

  // The element type of a tensor in the model, which may be narrower than its value's.
  Element element() const;

  Kind kind = Kind::kNothing;
  Value value;
  std::vector<Value> sequence;
  Element narrow = Element::kUndefined;
};

// What an operator gives, in the order of its outputs.
struct Results : std::vector<Item> {
  Results() = default;
  Results(std::initializer_list<Item> items) : std::vector<Item>(items) {}
  Results(std::vector<Item> items) : std::vector<Item>(std::move(items)) {}
  Results(const std::vector<Value>& values) : std::vector<Item>(values.begin(), values.end()) {}
  Results(Item item) { push_back(std::move(item)); }
  Results(Value value) { emplace_back(value); }
};

using Attributes = std::map<std::string_view, const AttributeDef*>;

// One use of an operator, as its definition sees it. Accessors throw `invalid-model` if what they
// are asked for is missing or of another kind. Integers that they give are saturated to +-2^31,
// which is beyond every size, so that a product of two cannot overflow. It notes what the
// definition asks about, so that nothing else can pass unnoticed: see unread.h.
class Call {
 public:
  Call(Scope& scope, const NodeDef& node, int64_t opset, std::vector<Item> inputs,
       Attributes attributes)
      : scope_(&scope),
        node_(&node),
        opset_(opset),
        inputs_(std::move(inputs)),
        attributes_(std::move(attributes)),
        read_inputs_(std::make_shared<std::vector<bool>>(inputs_.size())) {}

  Scope& scope() const { return *scope_; }
  Builder& b() const;
  const NodeDef& node() const { return *node_; }
  int64_t opset() const { return opset_; }
  int output_count() const { return static_cast<int>(node_->outputs.size()); }
  bool wants(int output) const {
    return output < output_count() && !node_->outputs[output].empty();
  }
  // The same call with other inputs.
  Call With(std::vector<Item> inputs) const;

  // ---- Inputs.

  const std::vector<Item>& items() const;
  // The same, for a look that does not count as reading them.
  const std::vector<Item>& glance() const { return inputs_; }
  int input_count() const { return static_cast<int>(inputs_.size()); }
  const Item& item(int index) const;  // Nothing, if the input is absent.
  bool has(int index) const { return item(index).kind != Item::Kind::kNothing; }
  Value input(int index) const;
  Value input(int index, int rank) const;
  Value optional(int index) const { return has(index) ? input(index) : Value(); }
  std::vector<Value> inputs(int first = 0) const;
  const std::vector<Value>& sequence(int index) const;

  // Inputs that must be known now, because they decide `purpose`: a shape or an axis.
  Tensor Known(Value value, std::string_view purpose) const;
  Shape KnownInts(int index, std::string_view purpose) const;
  int64_t KnownInt(int index, std::string_view purpose) const;
  // A list that began as the attribute `name` and became input `index` in a later opset.
  std::optional<Shape> ListFrom(std::string_view name, int index, std::string_view purpose) const;

  // ---- Attributes. Those without a fallback are required.

  const Attributes& attributes() const { return attributes_; }
  bool Has(std::string_view name) const;
  const AttributeDef& Attribute(std::string_view name) const;
  int64_t Int(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool Flag(std::string_view name, bool fallback = false) const { return Int(name, fallback) != 0; }
  double Float(std::string_view name, std::optional<double> fallback = {}) const;
  std::string String(std::string_view name, std::optional<std::string_view> fallback = {}) const;
  Shape Ints(std::string_view name) const;
  Shape Ints(std::string_view name, Shape fallback) const;
  std::vector<double> Floats(std::string_view name) const;  // Empty if absent.
  // The string attribute, which must be one of `choices`. The first of them is the fallback.
  std::string_view Choice(std::string_view name,
                          std::initializer_list<std::string_view> choices) const;
  Item TensorAttribute(std::string_view name) const;
  const GraphDef& Subgraph(std::string_view name) const;
  // The compute type of an attribute that names an element type.
  DType TypeAttribute(std::string_view name, DType fallback) const;

  // What the node has, but nothing has asked about.
  std::vector<int> UnreadInputs() const;
  Attributes UnreadAttributes() const;

 private:
  Scope* scope_;
  const NodeDef* node_;
  int64_t opset_;
  std::vector<Item> inputs_;
  Attributes attributes_;
  std::shared_ptr<std::vector<bool>> read_inputs_;
  std::shared_ptr<std::set<std::string_view>> read_attributes_ =
      std::make_shared<std::set<std::string_view>>();
};

// Throws `invalid-model` with this message unless the condition holds.
template <typename... Args>
void Require(bool holds, fmt::format_string<Args...> format, Args&&... args) {
  if (!holds) Fail(code::kInvalidModel, format, std::forward<Args>(args)...);
}

// Throws `unsupported-operator`, for a valid use that cannot be compiled.
[[noreturn]] void Unsupported(std::string message, std::string hint);

}  // namespace ingot::onnx_import
