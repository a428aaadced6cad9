#include <gmock/gmock.h>

#include <sstream>

#include "passes/memory/packing.h"
#include "passes/memory/row_chain.h"
#include "support/process.h"
#include "tests/compiler/random_graph.h"
#include "tests/testing/quantized_layers.h"

namespace ingot::test {
namespace {

int64_t ArenaBytes(const Model& model, const CompilerOptions& options = {}) {
  MemoryHost host;
  Compilation c(options, host, host);
  return LowerModel(model, c)[0]->arena.bytes;
}

// Inverted residual blocks: wide tensors between narrow ones.
Model InvertedResiduals(uint32_t seed, int64_t height, int64_t width) {
  Random random(seed);
  Builder b;
  Value x =
      RandomLayer(random, b.Input({DType::kI8, {1, height, width, 3}}), {.outputs = 8, .size = 3});
  for (const int64_t stride : {1, 2, 1}) {
    Value y = RandomLayer(random, x, {.outputs = 48});
    y = RandomLayer(random, y, {.size = random.Pick({3, 3, 5}), .stride = stride});
    y = RandomLayer(random, y, {.outputs = 8, .relu = false});
    x = stride == 1 ? RandomSum(random, x, y) : y;
  }
  return ModelOf(b, {x});
}

TEST(Memory, ElementwiseChainsRunInPlace) {
  Builder b;
  const Model model = ModelOf(b, {Tanh(Exp(b.Input({DType::kF32, {1024}})) + 1.0)});
  EXPECT_EQ(ArenaBytes(model, {.passes = {.disabled = {"fuse"}}}), 4096);
  EXPECT_EQ(ArenaBytes(model, {.passes = {.disabled = {"fuse", "overlap-buffers"}}}), 8192);
}

// A tiled product may overwrite what it adds, but only at the same address.
TEST(Memory, APaddedTensorGrowsOverItsInput) {
  Builder b;
  const Value x = b.Input({DType::kI8, {30, 30, 4}});
  const Model model = ModelOf(b, {Pad(x, {1, 1, 0}, {1, 1, 0}, 0.0)});
  EXPECT_LT(ArenaBytes(model), 32 * 32 * 4 + 256);
  ExpectMatchInterpreter({model});
}

TEST(Memory, StatesAreNotAllHeldTwice) {
  constexpr int kLayers = 6;
  const TensorType history{DType::kF32, {16, 32}};
  Builder b;
  Value x = b.Input({DType::kF32, {1, 32}});
  std::vector<Value> outputs;
  for (int layer = 0; layer < kLayers; ++layer) {
    outputs.push_back(Reverse(Concat({x, Slice(b.Input(history), 0, 0, 15)}, 0), 1));
    x = Tanh(Reduce(outputs.back(), Combine::kSum, {0}));
  }
  outputs.insert(outputs.begin(), x);
  const Model model = ModelOf(b, outputs, std::vector(kLayers, Constant(Tensor::Zeros(history))));
  EXPECT_LE(ArenaBytes(model), (kLayers + 2) * history.bytes());
  ExpectMatchInterpreter({model}, {.runs = 4});
}

TEST(Memory, AProductReplacesItsAddendExactly) {
  Builder b;
  const Value addend = b.Input({DType::kF32, {6, 4, 18}});
  const Value left = b.Input({DType::kF32, {6, 4, 8}}) * 2.0;
  const Value product = MatMul(left, b.Input({DType::kF32, {6, 8, 18}}));
  const Model model = ModelOf(b, {product + addend});
  MemoryHost host;
  Compilation c({}, host, host);
  const auto compiled = std::move(LowerModel(model, c)[0]);
  const Program& program = compiled->program;
  const Step& step = program.steps.back();
  const Buffer& output = program.buffers[step.outputs[0].buffer];
  const auto starts_there = [&](const Ref& input) {
    const Buffer& buffer = program.buffers[input.buffer];
    return buffer.type == output.type && buffer.offset == output.offset;
  };
  EXPECT_TRUE(std::any_of(step.inputs.begin(), step.inputs.end(), starts_there));
  ExpectMatchInterpreter({model});
}

TEST(Memory, ContiguousConcatenationsAndSlicesNeedNoKernelAndNoRoom) {
  Builder b;
  const Value first = b.Input({DType::kF32, {4, 16}});
  const Value joined = Concat({first, b.Input({DType::kF32, {12, 16}})}, 0);
  const Model model = ModelOf(b, {joined, Slice(joined, 0, 2, 8)});
  EXPECT_EQ(ArenaBytes(model), 1024);
  EXPECT_THAT(ExpectMatchInterpreter({model})[0].layers(), testing::IsEmpty());
}

TEST(Memory, BranchesRunOneAfterAnother) {
  Random random(1);
  Builder b;
  const Value x = b.Input({DType::kF32, {1, 4}});
  std::vector<Value> wide, narrow;
  for (int i = 0; i < 4; ++i)
    wide.push_back(MatMul(x, b.Const(random.Values({DType::kF32, {4, 1024}}))));
  for (const Value& y : wide)
    narrow.push_back(MatMul(y, b.Const(random.Values({DType::kF32, {1024, 4}}))));
  const Model model = ModelOf(b, narrow);
  EXPECT_GT(ArenaBytes(model, {.passes = {.disabled = {"order-layers"}}}), 4 * 4096);
  EXPECT_LT(ArenaBytes(model), 2 * 4096);
}

TEST(Memory, ALoopUpdatesItsCarriedTensorInPlace) {
  const TensorType rows{DType::kF32, {64, 16}}, row{DType::kF32, {1, 16}};
  Builder body;
  const Value sofar = body.Input(rows), step = body.Input({DType::kI32, {}});
  const Value updated = DynamicUpdate(sofar, 0, step, body.Input(row) * Cast(step, DType::kF32));
  const op::Loop loop{
      std::make_shared<Graph>(body.Finish({Less(step, 63.0), updated, step + 1.0}))};
  Builder b;
  const Model model = ModelOf(b, {b.Add(loop, {b.Literal(DType::kBool, 1), Full(b, rows, 0),
                                               b.Literal(DType::kI32, 0), b.Input(row)})});
  EXPECT_LT(ArenaBytes(model), rows.bytes() + 256);
  ExpectMatchInterpreter({model});
}

TEST(RowChain, AWindowOfThreeNeedsThreeRows) {
  RowChain chain{.stages = {{.sources = {{.input = 0, .use = {.rows = InputRows{.count = 10}}}},
                             .rows = 10,
                             .row_bytes = 64},
                            {.sources = {{.stage = 0, .use = {.rows = InputRows{10, 2, 1, 3}}}},
                             .rows = 5,
                             .row_bytes = 8}},
                 .input_bytes = {160}};
  ASSERT_TRUE(chain.Schedule());
  EXPECT_EQ(chain.stages[0].capacity, 3);
  EXPECT_EQ(chain.needs.scratch_bytes, 3 * 64);
  EXPECT_EQ(chain.needs.inputs[0].lead, 0);  // Each output row lands on input that has been read.
}

TEST(RowChain, OptimizingForRamHalvesTheArenaAndKeepsTheBits) {
  const std::vector<Model> models = {InvertedResiduals(1, 32, 12), InvertedResiduals(2, 27, 7)};
  const CompilerOptions small{.target = "cortex-m4", .goal = Goal::kRam};
  for (const Model& model : models)
    EXPECT_LT(2 * ArenaBytes(model, small), ArenaBytes(model, {.target = "cortex-m4"}));
  ExpectMatchInterpreter(models, {.compiler = small});
  ExpectMatchInterpreter(
      models,
      {.compiler = small, .runner = {.device = "host", .optimization = "-O0", .sanitize = true}});
}

// As PyTorch exports it: in floats, with the input's channels first.
Model ChannelsFirstCnn() {
  Random random(6);
  Builder b;
  const auto conv = [&](Value x, int64_t outputs, int64_t size) {
    Window window = Window::Of({size, size});
    PadToSame(window, x.shape());
    const TensorType filters{DType::kF32, {outputs, size, size, x.dim(-1)}};
    return Relu(Conv(x, b.Const(random.Values(filters, -0.2, 0.2)), window));
  };
  Value x = conv(MoveAxis(b.Input({DType::kF32, {1, 3, 40, 14}}), 1, -1), 32, 3);
  x = conv(conv(x, 32, 3), 32, 1) + x;
  Window halving = Window::Of({2, 2});
  halving.stride = {2, 2};
  return ModelOf(b, {conv(Pool(x, halving, Combine::kMax), 5, 3)});
}

TEST(RowChain, StartsAtAChannelsFirstInputOnEveryKindOfTarget) {
  const Model model = ChannelsFirstCnn();
  constexpr int64_t kOneWideTensor = int64_t{40} * 14 * 32 * 4;
  for (const char* target :
       {"c", "cortex-m4", "cortex-m0plus", "rv32imc", "x86-64-v3", "aarch64"}) {
    SCOPED_TRACE(target);
    EXPECT_GT(ArenaBytes(model, {.target = target}), kOneWideTensor);
    const int64_t least = ArenaBytes(model, {.target = target, .goal = Goal::kRam});
    EXPECT_LT(least, kOneWideTensor / 2);
    EXPECT_LE(ArenaBytes(model, {.target = target, .limits = {.ram_bytes = least}}), least);
  }
  for (const char* target : {"cortex-m3", "x86-64-v3"})
    ExpectMatchInterpreter({model}, {.compiler = {.target = target, .goal = Goal::kRam}});
}

TEST(RowChain, StartsAtTheTransposeOfAQuantisedInput) {
  Random random(7);
  Builder b;
  const Value x = MoveAxis(b.Input({DType::kI8, {1, 8, 32, 16}}), 1, -1);
  const Model model = ModelOf(b, {RandomLayer(random, x, {.outputs = 4, .size = 3, .stride = 2})});
  const CompilerOptions small{.target = "cortex-m4", .goal = Goal::kRam};
  EXPECT_LT(ArenaBytes(model, small), 3 * x.elements() / 2);
  ExpectMatchInterpreter({model}, {.compiler = small});
}

TEST(Memory, WeightsThatALoopCarriesUnchangedStayInFlash) {
  Random random(8);
  const TensorType state{DType::kF32, {1, 64}}, matrix{DType::kF32, {64, 64}};
  Builder body, b;
  const Value weights = body.Input(matrix), h = body.Input(state);
  const Value left = body.Input({DType::kI32, {}}) - 1.0;
  const op::Loop loop{std::make_shared<const Graph>(
      body.Finish({Greater(left, 0.0), weights, Tanh(MatMul(h, weights)), left}))};
  const std::vector<Value> results =
      b.AddMany(loop, {b.Scalar(DType::kBool, 1), b.Const(random.Values(matrix, -0.2, 0.2)),
                       b.Input(state), b.Scalar(DType::kI32, 3)});
  const Model model = ModelOf(b, {results[1]});
  EXPECT_LT(ExpectMatchInterpreter({model})[0].result.report.programs[0].arena_bytes,
            matrix.bytes() / 8);
}

TEST(Packing, KeepsApartThousandsOfSlotsThatAreInUseTogether) {
  constexpr int32_t kCount = 2000;
  std::vector<Slot> slots;
  for (int32_t i = 0; i < kCount; ++i)
    slots.push_back({.bytes = 16 + i % 3 * 16, .first_use = i, .uses = {{i, 2 * kCount - i}}});
  const std::vector<int64_t> offsets = PackSlots(slots, {}, /*good_enough=*/0);
  std::map<int64_t, int64_t> sizes;
  for (int32_t i = 0; i < kCount; ++i) sizes[offsets[i]] = slots[i].bytes;
  ASSERT_EQ(sizes.size(), kCount);
  int64_t top = 0;
  for (const auto& [offset, bytes] : sizes) ASSERT_EQ(offset, std::exchange(top, top + bytes));
}

TEST(RowChain, ALimitIsMetWithNoMoreChainingThanItNeeds) {
  const Model model = InvertedResiduals(3, 32, 12);
  const int64_t whole = ArenaBytes(model, {.target = "cortex-m4"});
  EXPECT_EQ(ArenaBytes(model, {.target = "cortex-m4", .limits = {.ram_bytes = whole}}), whole);
  const int64_t limited =
      ArenaBytes(model, {.target = "cortex-m4", .limits = {.ram_bytes = whole * 2 / 3}});
  EXPECT_LE(limited, whole * 2 / 3);
  EXPECT_GE(limited, ArenaBytes(model, {.target = "cortex-m4", .goal = Goal::kRam}));
}

TEST(Memory, TheStackBoundCoversTheCompilersFrames) {
  constexpr int64_t kAssemblyAndLibrary = 256;  // Frames that the compiler does not report.
  for (const Model& model : {InvertedResiduals(5, 16, 8), RandomModel(3, 24), RandomModel(4, 24)}) {
    MemoryHost host;
    const CompilerResult result = Compile(model, {.target = "cortex-m4", .goal = Goal::kRam}, host);
    const TempDir folder;
    host.SaveTo(folder.path());
    RunTool({.argv = {"arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mfloat-abi=hard", "-O2",
                      "-fstack-usage", "-c", "model.c", "model_kernels.c"},
             .directory = folder.path()});
    // At most the run function, a kernel and one of its helpers are on the stack together.
    int64_t deepest = kAssemblyAndLibrary;
    for (const auto& [file, calls] : {std::pair("model.su", 1), std::pair("model_kernels.su", 2)}) {
      std::vector<int64_t> frames = {0, 0};
      std::istringstream lines(ReadFile(folder / file));
      for (std::string line; std::getline(lines, line);)
        frames.push_back(std::stoll(line.substr(line.find('\t'))));
      std::sort(frames.rbegin(), frames.rend());
      deepest += frames[0] + (calls == 2 ? frames[1] : 0);
    }
    EXPECT_LE(deepest, result.report.programs[0].stack_bytes);
  }
}

TEST(Memory, AnImpossibleLimitNamesThePeakAndALimitThatFits) {
  const Model model = InvertedResiduals(4, 32, 12);
  try {
    ArenaBytes(model, {.target = "cortex-m4", .limits = {.ram_bytes = 1000}});
    FAIL() << "it fitted";
  } catch (const Error& error) {
    const Diagnostic& diagnostic = error.diagnostic();
    EXPECT_EQ(diagnostic.code, code::kDoesNotFit);
    EXPECT_THAT(diagnostic.notes, testing::Contains(testing::HasSubstr("bytes")));
    const int64_t offered =
        std::stoll(diagnostic.hint.substr(diagnostic.hint.find("--ram-limit ") + 12));
    EXPECT_LE(ArenaBytes(model, {.target = "cortex-m4", .limits = {.ram_bytes = offered}}),
              offered);
  }
}

}  // namespace
}  // namespace ingot::test
