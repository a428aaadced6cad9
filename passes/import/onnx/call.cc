#include "passes/import/onnx/call.h"

#include <algorithm>

#include "passes/import/onnx/scope.h"
#include "passes/ir/limits.h"

namespace ingot::onnx_import {
namespace {

Shape SaturatedInts(Shape values) {
  constexpr int64_t kBound = limits::kTensorElements + 1;
  for (int64_t& value : values) value = std::clamp(value, -kBound, kBound);
  return values;
}

}  // namespace

Item Item::Typed(Value value, Element element) {
  Item item(Cast(value, ComputeType(element)));
  if (element != ElementOf(item.value.dtype())) item.narrow = element;
  return item;
}

Item Item::Sequence(std::vector<Value> elements) {
  Item item;
  item.kind = Kind::kSequence;
  item.sequence = std::move(elements);
  return item;
}

Element Item::element() const {
  return narrow == Element::kUndefined ? ElementOf(value.dtype()) : narrow;
}

Builder& Call::b() const { return scope_->session().b; }

Call Call::With(std::vector<Item> inputs) const {
  Call call(*scope_, *node_, opset_, std::move(inputs), attributes_);
  call.read_attributes_ = read_attributes_;
  return call;
}

const std::vector<Item>& Call::items() const {
  read_inputs_->assign(inputs_.size(), true);
  return inputs_;
}

const Item& Call::item(int index) const {
  static const Item nothing;
  if (index < 0 || index >= input_count()) return nothing;
  (*read_inputs_)[index] = true;
  return inputs_[index];
}

std::vector<int> Call::UnreadInputs() const {
  std::vector<int> unread;
  for (int i = 0; i < input_count(); ++i) {
    if (!(*read_inputs_)[i] && inputs_[i].kind != Item::Kind::kNothing) unread.push_back(i);
  }
  return unread;
}

Attributes Call::UnreadAttributes() const {
  Attributes unread = attributes_;
  for (const std::string_view name : *read_attributes_) unread.erase(name);
  return unread;
}

bool Call::Has(std::string_view name) const {
  const auto found = attributes_.find(name);
  if (found != attributes_.end()) read_attributes_->insert(found->first);
  return found != attributes_.end();
}

Value Call::input(int index) const {
  Require(has(index), "input {} is required", index);
  Require(item(index).kind == Item::Kind::kTensor, "input {} must be a tensor", index);
  return item(index).value;
}

Value Call::input(int index, int rank) const {
  const Value value = input(index);
  if (value.rank() != rank) {
    Fail(code::kInvalidModel, "input {} must have {} axes, but is {}", index, rank,
         value.type().ToString());
  }
  return value;
}

std::vector<Value> Call::inputs(int first) const {
  std::vector<Value> values;
  for (int i = first; i < input_count(); ++i) values.push_back(input(i));
  return values;
}

const std::vector<Value>& Call::sequence(int index) const {
  Require(item(index).kind == Item::Kind::kSequence, "input {} must be a sequence", index);
  return item(index).sequence;
}

Tensor Call::Known(Value value, std::string_view purpose) const {
  if (value.elements() == 0) return Tensor::Zeros(value.type());
  if (value.constant() && value.elements() > limits::kModelNodes) {
    Fail(code::kOverLimit, "{} is given by {} values; the limit is {}", purpose, value.elements(),
         limits::kModelNodes);
  }
  return scope_->session().context.RequireConstant(value, purpose);
}

Shape Call::KnownInts(int index, std::string_view purpose) const {
  return SaturatedInts(Known(input(index), purpose).ToInts());
}

int64_t Call::KnownInt(int index, std::string_view purpose) const {
  Require(input(index).elements() == 1, "input {} must be one number", index);
  return KnownInts(index, purpose)[0];
}

std::optional<Shape> Call::ListFrom(std::string_view name, int index,
                                    std::string_view purpose) const {
  if (has(index)) return KnownInts(index, purpose);
  return Has(name) ? std::optional(Ints(name)) : std::nullopt;
}

const AttributeDef& Call::Attribute(std::string_view name) const {
  Require(Has(name), "the attribute '{}' is required", name);
  return *attributes_.at(name);
}

int64_t Call::Int(std::string_view name, std::optional<int64_t> fallback) const {
  if (fallback && !Has(name)) return *fallback;
  const Shape values = Ints(name);
  Require(values.size() == 1, "the attribute '{}' must be an integer", name);
  return values[0];
}

double Call::Float(std::string_view name, std::optional<double> fallback) const {
  if (fallback && !Has(name)) return *fallback;
  const AttributeDef& attribute = Attribute(name);
  if (attribute.ints.size() == 1) return static_cast<double>(attribute.ints[0]);
  Require(attribute.floats.size() == 1, "the attribute '{}' must be a number", name);
  return attribute.floats[0];
}

std::string Call::String(std::string_view name, std::optional<std::string_view> fallback) const {
  if (fallback && !Has(name)) return std::string(*fallback);
  Require(Attribute(name).strings.size() == 1, "the attribute '{}' must be a string", name);
  return Attribute(name).strings[0];
}

Shape Call::Ints(std::string_view name) const { return SaturatedInts(Attribute(name).ints); }

Shape Call::Ints(std::string_view name, Shape fallback) const {
  return Has(name) && !Attribute(name).ints.empty() ? Ints(name) : std::move(fallback);
}

std::vector<double> Call::Floats(std::string_view name) const {
  return Has(name) ? Attribute(name).floats : std::vector<double>();
}

std::string_view Call::Choice(std::string_view name,
                              std::initializer_list<std::string_view> choices) const {
  const std::string given = String(name, "");
  if (given.empty()) return *choices.begin();
  const auto* choice = std::find(choices.begin(), choices.end(), given);
  Require(choice != choices.end(), "the attribute '{}' is '{}', but must be one of {}", name, given,
          fmt::join(choices, ", "));
  return *choice;
}

Item Call::TensorAttribute(std::string_view name) const {
  Require(Attribute(name).tensor != nullptr, "the attribute '{}' must be a tensor", name);
  return scope_->session().Load(*Attribute(name).tensor);
}

const GraphDef& Call::Subgraph(std::string_view name) const {
  Require(Attribute(name).graph != nullptr, "the attribute '{}' must be a graph", name);
  return *Attribute(name).graph;
}

DType Call::TypeAttribute(std::string_view name, DType fallback) const {
  const auto element = static_cast<Element>(Int(name, 0));
  return element == Element::kUndefined ? fallback : ComputeType(element);
}

void Unsupported(std::string message, std::string hint) {
  throw Error(
      {.code = code::kUnsupportedOperator, .message = std::move(message), .hint = std::move(hint)});
}

}  // namespace ingot::onnx_import
