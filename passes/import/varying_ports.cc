#include "passes/import/varying_ports.h"

#include <algorithm>

#include "passes/ir/checks.h"
#include "passes/ir/varying.h"

namespace ingot {
namespace {

// What the * of `pattern` stands for in `name`. A pattern without one matches only itself.
std::optional<std::string> WildPart(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name ? std::optional("") : std::nullopt;
  const std::string_view head = pattern.substr(0, star), tail = pattern.substr(star + 1);
  if (name.size() < pattern.size() - 1 || !name.starts_with(head) || !name.ends_with(tail))
    return {};
  return std::string(name.substr(star, name.size() - head.size() - tail.size()));
}

bool IsCalled(const Port& port, std::string_view pattern) {
  return WildPart(pattern, port.name) ||
         (!port.signature_name.empty() && WildPart(pattern, port.signature_name));
}

const Shape* EntryFor(const std::map<std::string, Shape>& shapes, const Port& port) {
  auto found = shapes.find(port.name);
  if (found == shapes.end()) found = shapes.find(port.signature_name);
  return found == shapes.end() ? nullptr : &found->second;
}

// A dense tensor is a run of blocks, one for each position up to its last axis that varies.
int AxesBeforeBlock(const Sizes& sizes) {
  int axes = static_cast<int>(sizes.size());
  while (axes > 0 && sizes[axes - 1].known()) --axes;
  return axes;
}

Value Unpacked(Value whole, const Sizes& sizes) {
  const int axes = AxesBeforeBlock(sizes);
  Shape blocks = whole.shape();
  const int64_t count = Product(std::span(blocks).first(axes));
  blocks.insert(blocks.erase(blocks.begin(), blocks.begin() + axes), count);
  return ReshapeTo(Limited(Reshape(whole, blocks), 0, Volume(std::span(sizes).first(axes))), sizes);
}

Value Packed(Value x) {
  Sizes blocks = SizesOfAxes(x);
  const int axes = AxesBeforeBlock(blocks);
  const Size count = Volume(std::span(blocks).first(axes));
  blocks.insert(blocks.erase(blocks.begin(), blocks.begin() + axes), count);
  const Shape shape = x.shape();
  const Value dense =
      Limited(ReshapeTo(x, blocks), 0, count, Product(std::span(shape).first(axes)));
  return Reshape(Whole(dense), shape);
}

// The next value of a state whose shape lies between `least` and `largest`.
Value WithinState(Value x, const Shape& least, const Shape& largest) {
  if (x.rank() != largest.size()) return x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size size = SizeAlong(x, axis);
    CheckAtMost(least[axis], size, Fault::kShape, x.builder());
    CheckAtMost(size, largest[axis], Fault::kBound, x.builder());
    if (x.dim(axis) != largest[axis]) x = Limited(Limited(x, axis, size), axis, largest[axis]);
  }
  return Whole(x);
}

class PortCloser {
 public:
  PortCloser(Model& model, const StatePairs& states) : model_(model), states_(states) {
    for (const ValueId id : model.graph.inputs)
      arguments_.push_back(b_.Input(model.graph.type(id)));
    results_ = b_.Inline(model.graph, arguments_);
  }

  void Close() {
    const size_t ports = model_.inputs.size(), outputs = model_.outputs.size();
    for (size_t i = outputs; i < results_.size(); ++i) {
      if (results_[i].varies()) Fail(code::kDynamicShape, "a variable's size cannot vary");
    }
    std::vector<Port> inputs;
    std::vector<Value> order;
    for (size_t i = 0; i < ports; ++i) {
      order.push_back(arguments_[i]);
      Port& port = inputs.emplace_back(model_.inputs[i]);
      if (port.least_shape) CloseInput(port, order.back().shape(), arguments_[++i]);
    }
    for (size_t i = 0; i < outputs; ++i) {
      if (results_[i].varies()) CloseOutput(model_.outputs[i], results_[i]);
    }
    order.insert(order.end(), arguments_.begin() + ports, arguments_.end());
    order.insert(order.end(), shapes_.begin(), shapes_.end());
    results_.insert(results_.end(), next_shapes_.begin(), next_shapes_.end());
    model_.inputs = std::move(inputs);
    model_.graph = b_.Finish(results_);
    const std::vector<ValueId> made = model_.graph.inputs;
    for (size_t i = 0; i < order.size(); ++i) {
      const auto place = std::ranges::find(b_.graph().inputs, order[i].id());
      model_.graph.inputs[i] = made[place - b_.graph().inputs.begin()];
    }
  }

 private:
  void AddShapeState(Port& port, Value present, Value next, const Shape& initial) {
    port.shape_state = static_cast<int>(model_.states.size());
    model_.states.emplace_back(Tensor::FromInts(present.type(), initial));
    shapes_.push_back(present);
    next_shapes_.push_back(Cast(next, DType::kI32));
  }

  void CloseInput(Port& port, const Shape& largest, Value shape) {
    for (const auto& [output, input] : states_) {
      for (size_t i = 0; IsCalled(port, input) && i < model_.outputs.size(); ++i) {
        if (!IsCalled(model_.outputs[i], output)) continue;
        b_.SetOrigin(fmt::format("state '{}'", port.name));
        const Shape& least = port.least_shape.value();
        if (results_[i].rank() != largest.size())
          Fail(code::kInvalidOption, "--state pairs '{}' with '{}', which has another rank", output,
               input);
        AddShapeState(port, shape, VectorOf(b_, SizesOfAxes(results_[i])), least);
        results_[i] = WithinState(results_[i], least, largest);
        return;
      }
    }
    AddShapeState(port, shape, shape, largest);
  }

  void CloseOutput(Port& port, Value& x) {
    b_.SetOrigin(fmt::format("output '{}'", port.name));
    if (std::ranges::any_of(states_,
                            [&](const auto& pair) { return IsCalled(port, pair.first); })) {
      throw Error(
          {.code = code::kInvalidOption,
           .message = fmt::format("--state names '{}', which is {}, but its input has one shape",
                                  port.name, DescribeSizes(x)),
           .hint = "let the input vary too, as in --input-shape past=1,8,0..512,64"});
    }
    const Sizes sizes = SizesOfAxes(x);
    Shape& least = port.least_shape.emplace();
    for (const Size& size : sizes) least.push_back(std::max<int64_t>(size.least(), 0));
    AddShapeState(port, b_.Input({DType::kI32, {x.rank()}}), VectorOf(b_, sizes), x.shape());
    x = Packed(x);
  }

  Model& model_;
  const StatePairs& states_;
  Builder b_{{.growth = 1}};
  std::vector<Value> arguments_, results_, shapes_, next_shapes_;
};

}  // namespace

VaryingInputs::VaryingInputs(const ImportOptions& options, const std::vector<DeclaredInput>& inputs)
    : options_(options) {
  for (const DeclaredInput& input : inputs) {
    const Shape* largest = EntryFor(options.input_shapes, input.port);
    const Shape* least = EntryFor(options.least_shapes, input.port);
    for (const auto& [axis, symbol] : input.symbols) {
      if (!largest || axis >= largest->size()) continue;
      const int64_t most = (*largest)[axis];
      named_.emplace(symbol, Named{least && axis < least->size() ? (*least)[axis] : most, most});
    }
  }
}

Shape VaryingInputs::LeastShape(const DeclaredInput& input, const Shape& largest) const {
  if (const Shape* given = EntryFor(options_.least_shapes, input.port)) {
    const auto fits = [](int64_t least, int64_t most) { return least >= 0 && least <= most; };
    Shape least = *given;
    while (least.size() < largest.size()) least.push_back(largest[least.size()]);
    if (std::ranges::equal(least, largest, fits)) return least;
    Fail(code::kInvalidOption, "a range of sizes for '{}' ends before it starts", input.port.name);
  }
  Shape least = largest;
  if (EntryFor(options_.input_shapes, input.port)) return least;
  for (const auto& [axis, symbol] : input.symbols) {
    if (named_.contains(symbol) && input.shape && (*input.shape)[axis] < 0)
      least[axis] = named_.at(symbol).least;
  }
  return least;
}

Value VaryingInputs::Add(Value whole, const DeclaredInput& input, std::vector<Port>& ports) {
  Builder& b = whole.builder();
  const Shape largest = whole.shape(), least = LeastShape(input, largest);
  ports.push_back(input.port);
  if (least == largest) return whole;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (least[axis] == largest[axis] || !input.shape || (*input.shape)[axis] < 0) continue;
    Fail(code::kInvalidOption,
         "input '{}' is declared with a size of {} on axis {}, which cannot vary", input.port.name,
         largest[axis], axis);
  }
  ports.back().least_shape = least;
  ports.push_back({"shape of " + input.port.name});
  b.SetOrigin(fmt::format("input '{}'", input.port.name));
  const Value shape = b.Input({DType::kI32, {whole.rank()}});
  const bool is_state = std::ranges::any_of(
      options_.states, [&](const auto& pair) { return IsCalled(input.port, pair.second); });

  Sizes sizes(largest.begin(), largest.end());
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (least[axis] == largest[axis]) continue;
    sizes[axis] = Size::Of(shape, axis).AtLeast(least[axis]).AtMost(largest[axis]);
    if (!input.symbols.contains(axis)) continue;
    Named& named = named_[input.symbols.at(axis)];
    if (named.least != least[axis] || named.most != largest[axis]) continue;
    if (!named.size) named = {least[axis], largest[axis], sizes[axis], is_state};
    // A state takes a size such as the batch's from the inputs.
    if (!is_state || named.is_of_state) CheckEqual(sizes[axis], *named.size, b);
    sizes[axis] = *named.size;
  }
  if (!is_state) return Unpacked(whole, sizes);
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (least[axis] == largest[axis]) continue;
    if (largest[axis] < 2)
      Fail(code::kInvalidOption, "a state that grows needs room for 2 or more");
    whole = b.Add(op::Vary{axis, /*is_capacity=*/true}, {whole, sizes[axis].value(b)});
  }
  return whole;
}

StatePairs MatchStates(const Model& model, const StatePairs& patterns) {
  StatePairs pairs;
  for (const auto& [output, input] : patterns) {
    const size_t star = output.find('*'), before = pairs.size();
    if (star == std::string::npos) {
      pairs.emplace_back(output, input);
      continue;
    }
    for (const Port& port : model.inputs) {
      const std::optional<std::string> part = WildPart(input, port.name);
      if (part && !port.name.starts_with("shape of "))
        pairs.emplace_back(std::string(output).replace(star, 1, *part), port.name);
    }
    if (pairs.size() == before)
      Fail(code::kInvalidOption, "--state has the pattern '{}', which matches no input", input);
  }
  return pairs;
}

std::optional<std::string> StateInputOf(const StatePairs& patterns, std::string_view name) {
  for (auto [output, input] : patterns) {
    const std::optional<std::string> part = WildPart(output, name);
    const size_t star = input.find('*');
    if (part) return star == std::string::npos ? input : input.replace(star, 1, *part);
  }
  return {};
}

void CloseVaryingPorts(Model& model, const StatePairs& states) {
  const Graph& graph = model.graph;
  if (std::ranges::any_of(model.inputs, [](const Port& p) { return p.least_shape.has_value(); }) ||
      std::ranges::any_of(graph.outputs,
                          [&](ValueId id) { return !graph.values[id].extents.empty(); })) {
    PortCloser(model, states).Close();
  }
}

}  // namespace ingot
