#include <cmath>
#include <numeric>

#include "passes/ir/fixed_point.h"
#include "passes/ir/narrow.h"
#include "passes/ir/windows.h"
#include "tests/mcu/devices.h"

namespace ingot::test {
namespace {

struct ConvShape {
  Shape input;
  int64_t outputs = 1, groups = 1;
  Window window = Window::Of({1, 1});
  bool asymmetric = false;  // Whether int8 weights must have a zero point.
};

// Sizes below, at and above the edges of tiles, words and vectors.
int64_t EdgeCount(Random& random) {
  return random.Pick<int64_t>({1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 33, 40, 70});
}

Window RandomWindow(Random& random, Shape& input) {
  Window window = Window::Of(
      {random.Pick<int64_t>({1, 2, 3, 3, 3, 5}), random.Pick<int64_t>({1, 2, 3, 3, 3, 4, 7})});
  for (int axis = 0; axis < 2; ++axis) {
    window.stride[axis] = random.Pick<int64_t>({1, 1, 1, 2, 2, 3});
    window.dilation[axis] = random.Pick<int64_t>({1, 1, 1, 1, 2, 4});
  }
  if (const int64_t line = random.Int(0, 7); line < 2) window.size[line] = input[line + 1] = 1;
  const int64_t padding = random.Int(0, 3);
  if (padding < 2) PadToSame(window, input);
  for (int axis = 0; axis < 2 && padding >= 2; ++axis) {
    if (padding == 2) window.pad_before[axis] = random.Int(0, 3);
    input[axis + 1] += window.Span(axis) - 1;
  }
  return window;
}

ConvShape RandomDense(Random& random) {
  ConvShape shape = {.input = {random.Pick<int64_t>({1, 1, 1, 2}), random.Int(1, 4),
                               random.Int(1, 13), EdgeCount(random)},
                     .outputs = EdgeCount(random)};
  const int64_t kind = random.Int(0, 7);
  if (kind == 0)
    shape.input = {1, 1, random.Int(1, 3), random.Pick<int64_t>({6, 64, 101, 640, 1500})};
  if (kind < 3) return shape;
  shape.input[3] = std::min<int64_t>(shape.input[3], 17);
  shape.outputs = std::min<int64_t>(shape.outputs, 17);
  shape.window = RandomWindow(random, shape.input);
  if (kind == 3) {
    shape.groups = random.Int(2, 3);
    shape.input[3] = shape.groups * random.Pick<int64_t>({1, 1, 4, 5});
    shape.outputs = shape.groups * random.Pick<int64_t>({2, 3, 8});
  }
  return shape;
}

ConvShape RandomDepthwise(Random& random) {
  const int64_t channels = random.Int(0, 9) == 0 ? 150 : EdgeCount(random) + 1;
  ConvShape shape = {
      .input = {random.Pick<int64_t>({1, 1, 1, 2}), random.Int(1, 6), random.Int(1, 20), channels},
      .outputs = channels,
      .groups = channels};
  // As in a streaming model.
  if (random.Int(0, 3) == 0) shape.input[2] = 1;
  shape.window = RandomWindow(random, shape.input);
  return shape;
}

// Rescales under which outputs spread over their range. Some layers get ones that shift left, or
// that all but silence a channel.
std::vector<Rescale> RandomRescales(Random& random, int64_t count, double typical) {
  const int64_t oddity = random.Int(0, 9);
  std::vector<Rescale> rescales;
  while (std::ssize(rescales) < count) {
    const bool odd = oddity < 2 && random.Int(0, 3) == 0;
    const double factor = !odd ? typical : oddity == 0 ? 0.9 : std::exp2(-random.Real(14, 34));
    // A power of two makes ties common.
    rescales.push_back(RescaleOf(oddity == 2 ? std::exp2(std::round(std::log2(factor)))
                                             : factor * random.Real(0.4, 2)));
  }
  return rescales;
}

Value RandomConv(Random& random, Value x, const ConvShape& shape, bool may_be_raw) {
  const DType type = x.dtype();
  const int64_t depth = Product(shape.window.size) * shape.input[3] / shape.groups;
  op::QConv conv = {.window = shape.window, .groups = shape.groups, .result = type};
  if (type == DType::kI16) conv.accumulator = DType::kI64;
  conv.raw = may_be_raw && random.Int(0, 9) == 0;
  if (may_be_raw && type == DType::kI8 && random.Int(0, 9) == 0) conv.result = DType::kI16;
  conv.values.input_zero = RandomZeroPoint(random, type);
  if (type == DType::kU8) conv.values.weight_zero = random.Pick({128, 97, 170});
  if (type == DType::kI8 && (shape.asymmetric || random.Int(0, 5) == 0))
    conv.values.weight_zero = random.Pick({-31, 42});

  const double sum = std::sqrt(static_cast<double>(depth)) * 70 *
                     static_cast<double>(HighestOf(type) - LowestOf(type)) / 2;
  conv.values.bias = random.Values({DType::kI64, {shape.outputs}}, -sum / 2, sum / 2).ToInts();
  const int64_t rescales = type == DType::kU8 || random.Int(0, 3) == 0 ? 1 : shape.outputs;
  const double typical = std::min(static_cast<double>(HighestOf(conv.result)) / 2 / sum, 0.1);
  conv.values.output = RandomOutput(random, conv.result, RandomRescales(random, rescales, typical));

  const TensorType weights = {
      type == DType::kU8 ? type : DType::kI8,
      {shape.outputs, shape.window.size[0], shape.window.size[1], shape.input[3] / shape.groups}};
  const bool symmetric = type != DType::kU8 && random.Int(0, 4) > 0;
  const Tensor filters = symmetric ? random.Values(weights, -127, 127) : random.Values(weights);
  // Sums that are far off centre would saturate, and hide faults.
  const std::vector<int64_t> stored = filters.ToInts();
  const int64_t typical_input = (LowestOf(type) + HighestOf(type)) / 2 - conv.values.input_zero;
  for (int64_t i = 0; i < std::ssize(stored); ++i)
    conv.values.bias[i / depth] -= typical_input * (stored[i] - conv.values.weight_zero);
  return AddWindowed(conv, {x, x.builder().Const(filters)});
}

Model RandomLayer(Random& random, const ConvShape& shape) {
  Builder b;
  const DType type =
      random.Pick({DType::kI8, DType::kI8, DType::kI8, DType::kI8, DType::kU8, DType::kI16});
  return ModelOf(b, {RandomConv(random, b.Input({type, shape.input}), shape, true)});
}

// The planner overlaps each of these layers with the next.
Model RandomChain(Random& random) {
  Builder b;
  Value x =
      b.Input({random.Pick({DType::kI8, DType::kU8}), {1, random.Int(5, 9), random.Int(5, 14), 3}});
  for (int i = 0; i < 4; ++i) {
    ConvShape shape = {.input = x.shape(), .outputs = random.Pick<int64_t>({4, 7, 8, 10, 24})};
    if (i != 2) shape.window = Window::Of({3, 3});
    if (i % 2 == 1) shape.outputs = shape.groups = x.dim(3);
    if (random.Int(0, 3) == 0) shape.window.stride = {2, 2};
    PadToSame(shape.window, shape.input);
    x = RandomConv(random, x, shape, false);
  }
  return ModelOf(b, {x});
}

// Depths that fill no step, so that tiles read past each input, and outputs that grow and shrink,
// so that the planner puts some of them there.
Model OverreadingChain(Random& random) {
  Builder b;
  Value x = b.Input({DType::kI8, {1, 1, random.Pick<int64_t>({1, 1, 3}), 21}});
  for (int i = 0; i < 3; ++i) {
    const int64_t outputs = 4 * random.Int(i % 2 == 0 ? 8 : 1, i % 2 == 0 ? 16 : 4) + 1;
    x = RandomConv(random, x, {.input = x.shape(), .outputs = outputs, .asymmetric = true}, false);
  }
  return ModelOf(b, {x});
}

// Odd and even sizes under every padding, followed by another such layer to overlap with.
Model ThreeByThreeChain(Random& random) {
  Builder b;
  Value x = b.Input({random.Pick({DType::kI8, DType::kI8, DType::kU8}),
                     {random.Pick<int64_t>({1, 1, 2}), random.Int(6, 9), random.Int(8, 19),
                      random.Pick<int64_t>({2, 4, 6, 16, 38, 70})}});
  for (const int64_t outputs : {random.Pick<int64_t>({2, 6, 8}), random.Pick<int64_t>({2, 3, 9})}) {
    ConvShape shape = {.input = x.shape(), .outputs = outputs, .window = Window::Of({3, 3})};
    shape.window.pad_before = {random.Int(0, 2), random.Int(0, 2)};
    shape.window.pad_after = {random.Int(0, 1), random.Int(0, 1)};
    x = RandomConv(random, x, shape, false);
  }
  return ModelOf(b, {x});
}

// Deep enough for the sums of int16 inputs to need more than 32 bits.
Model DeepWideLayer(Random& random) {
  Builder b;
  const ConvShape shape = {.input = {1, 1, random.Int(1, 2), 1800}, .outputs = random.Int(1, 9)};
  return ModelOf(b, {RandomConv(random, b.Input({DType::kI16, shape.input}), shape, true)});
}

// A dense layer whose weights have 4 bits, or are a few values for each channel or for all.
Model CodedLayer(Random& random) {
  ConvShape shape = {
      .input = {random.Int(1, 2), random.Int(1, 3), random.Int(1, 6), 40 + EdgeCount(random)},
      .outputs = 6 + EdgeCount(random)};
  if (random.Int(0, 1) == 0) shape.window = RandomWindow(random, shape.input);
  Builder b;
  Model model = ModelOf(b, {RandomConv(random, b.Input({DType::kI8, shape.input}), shape, true)});
  std::get<op::QConv>(model.graph.nodes[0].op).values.weight_zero = 0;
  Constant& weights = model.graph.values[model.graph.nodes[0].operands[1]].constant.value();
  const int64_t kind = random.Int(0, 3), size = kind < 2 ? 15 + kind : random.Pick({2, 4, 7, 16});
  std::vector<int64_t> values(weights.type().elements()), table(size);
  std::iota(table.begin(), table.end(), 8 - size);
  for (size_t i = 0; i < values.size(); ++i) {
    if (kind >= 2 && i % (values.size() / (kind == 2 ? 1 : shape.outputs)) == 0)
      table = random.Values({DType::kI8, {size}}).ToInts();
    values[i] = table[random.Int(0, size - 1)];
  }
  weights = Constant(Tensor::FromInts(weights.type(), values))
                .WithNarrow({NarrowForm::Kind::kPalette, 4});
  // Sums stay near the middle of the outputs' range.
  op::QConv::Values& numbers = std::get<op::QConv>(model.graph.nodes[0].op).values;
  numbers.bias = random.Values({DType::kI64, {shape.outputs}}, -999, 999).ToInts();
  for (size_t i = 0; i < values.size(); ++i)
    numbers.bias[i / (values.size() / shape.outputs)] += numbers.input_zero * values[i];
  return model;
}

using McuConv = OnDevice;

TEST_P(McuConv, CodedWeightsMatchTheInterpreter) {
  ExpectExact("mcu_coded_conv", GetParam().cases / 8 + 1, CodedLayer);
}

TEST_P(McuConv, DenseLayersMatchTheInterpreter) {
  ExpectExact("mcu_conv", GetParam().cases, [](Random& r) {
    return r.Int(0, 15) == 0 ? DeepWideLayer(r) : RandomLayer(r, RandomDense(r));
  });
}

TEST_P(McuConv, DepthwiseLayersMatchTheInterpreter) {
  ExpectExact("mcu_conv", GetParam().cases / 2,
              [](Random& r) { return RandomLayer(r, RandomDepthwise(r)); });
}

TEST_P(McuConv, OverlappingLayersMatchTheInterpreter) {
  ExpectExact("mcu_conv", GetParam().cases / 8 + 1, RandomChain);
}

TEST_P(McuConv, ReadsPastAnInputDoNotReachTheResult) {
  ExpectExact("mcu_conv", GetParam().cases / 4 + 1, OverreadingChain);
}

using McuWinograd = OnDevice;

TEST_P(McuWinograd, MatchesTheInterpreter) {
  ExpectExact("mcu_conv", GetParam().cases, ThreeByThreeChain, "winograd");
}

INSTANTIATE_TEST_SUITE_P(
    Devices, McuWinograd,
    testing::Values(
        Device{"M4", "cortex-m4", {}, 6}, Device{"M7Clang", "cortex-m7", {.compiler = "clang"}, 2},
        Device{"Riscv", "rv32imac", {}, 2},
        Device{
            "M4Twin", "cortex-m4", {.device = "host", .optimization = "-O0", .sanitize = true}, 2}),
    DeviceLabel);

TEST(McuConvOnABoard, MayCopyItsConstantsToRam) {
  Random random(4);
  const auto copy = [](const Emitter&, const std::vector<Knob>&, Settings& schedule) {
    schedule.at("weights_in_ram") = 1;
  };
  const ConvShape shape = {.input = {1, 3, 5, 20}, .outputs = 17};
  ExpectMatchInterpreter({RandomLayer(random, shape)},
                         {.compiler = {.target = "nucleo_l4r5zi"}, .choose_schedule = copy});
}

// Its pixels are not whole words, though its groups of channels and its strides are.
TEST(McuConvOnArmv6, GathersUnalignedPixelsByBytes) {
  Random random(3);
  Builder b;
  ConvShape shape = {
      .input = {1, 1, 41, 70}, .outputs = 70, .groups = 70, .window = Window::Of({1, 2})};
  shape.window.stride = {1, 2};
  shape.window.pad_before = {0, 1};
  const Value y = RandomConv(random, b.Input({DType::kI8, shape.input}), shape, false);
  ExpectMatchInterpreter({ModelOf(b, {y})}, {.compiler = {.target = "cortex-m0plus"}});
}

INSTANTIATE_TEST_SUITE_P(Devices, McuConv, testing::ValuesIn(Devices()), DeviceLabel);

}  // namespace
}  // namespace ingot::test
