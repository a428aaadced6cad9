// A streamed model gives what the model gives on the window that ends with the new positions.

#include <gmock/gmock.h>

#include "passes/import/sensor/sensor.h"
#include "passes/ir/interpret/evaluate.h"
#include "passes/ir/routines.h"
#include "passes/ir/windows.h"
#include "tests/testing/harness.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Streams : public testing::Test {
 protected:
  Value Layer(Value x, int64_t size, int64_t stride = 1, int64_t dilation = 1, int64_t before = 0,
              int64_t after = 0) {
    const Value weights = b_.Const(random_.Values({DType::kF32, {3, size, x.dim(2)}}, -1, 1));
    const Value y = Conv(x, weights, {{size}, {stride}, {dilation}, {before}, {after}});
    return Relu(y + b_.Const(random_.Values({DType::kF32, {3}}, 0, 1)));
  }

  // Gives the notes' messages.
  std::vector<std::string> ExpectSameAsOnWindow(Value output, int axis, int64_t step) {
    const Model model = ModelOf(b_, {output});
    std::vector<Diagnostic> notes;
    streamed_ = sensor::WithSlidingStates(sensor::Streamed(model, axis, step, notes));
    Interpreter stream(streamed_);
    Tensor window = Tensor::Zeros(model.graph.type(model.graph.inputs[0]));
    for (int64_t seen = 0; seen < window.shape()[axis] + 2 * step; seen += step) {
      const Tensor fresh = random_.Values(streamed_.graph.type(streamed_.graph.inputs[0]), -1, 1);
      Builder b;
      const Value joined = Concat({b.Const(window), b.Const(fresh)}, axis);
      window = Slice(joined, axis, step, window.shape()[axis]).constant()->Load();
      EXPECT_TRUE(TensorsMatch(stream.Run({fresh}), Evaluate(model.graph, {window}), 1e-5)) << seen;
    }
    std::vector<std::string> messages;
    for (const Diagnostic& note : notes) messages.push_back(note.message);
    return messages;
  }

  int64_t Macs() const {
    int64_t macs = 0;
    for (const Node& node : streamed_.graph.nodes) macs += CountMacs(streamed_.graph, node);
    return macs;
  }

  Builder b_;
  Random random_{3};
  Model streamed_;
};

TEST_F(Streams, StridesAndDilationsComputeOnlyNewPositions) {
  const Value x = Transpose(b_.Input({DType::kF32, {1, 2, 22}}), {0, 2, 1});
  const Value y = Layer(Layer(Layer(x, 3, 2), 2, 1, 3), 2, 2);
  EXPECT_THAT(ExpectSameAsOnWindow(Reduce(y, Combine::kMax, {1}), 2, 4),
              ElementsAre(HasSubstr("combines all positions")));
  EXPECT_EQ(Macs(), 2 * 3 * 3 * 2 + 2 * 3 * 2 * 3 + 1 * 3 * 2 * 3);
  ExpectMatchInterpreter({streamed_}, {.runs = 8});
}

TEST_F(Streams, CausalResidualLayersServeTheLastPosition) {
  const Value first = Layer(b_.Input({DType::kF32, {1, 12, 2}}), 3, 1, 1, 2);
  const Value second = first + Layer(Pad(first, {0, 4, 0}, {0, 0, 0}, 0), 3, 1, 2);
  EXPECT_THAT(ExpectSameAsOnWindow(Softmax(Slice(second, 1, 11, 1), 2), 1, 1), ElementsAre());
  EXPECT_EQ(Macs(), 3 * 3 * 2 + 3 * 3 * 3);
}

TEST_F(Streams, PaddingAtEitherEdgeRunsOnTheWindow) {
  const Value x = Layer(b_.Input({DType::kF32, {2, 9, 2}}), 2);
  const Value same = Layer(x, 3, 1, 1, 1, 1), causal = Layer(x, 3, 1, 1, 2);
  const Value sum = same + causal;
  b_.SetOrigin("strided");
  EXPECT_THAT(ExpectSameAsOnWindow(Concat({sum, Layer(x, 2, 2)}, 1), 1, 1),
              ElementsAre(HasSubstr("window's end"), HasSubstr("stride")));
}

TEST_F(Streams, AModelThatStreamsAlreadyRenewsItsStateInPlace) {
  const Value x = b_.Input({DType::kF32, {1, 2, 3}}), state = b_.Input({DType::kF32, {1, 4, 3}});
  const Value joined = Concat({state, x}, 1);
  const Model model = ModelOf(b_, {Layer(joined, 5), Slice(joined, 1, 2, 4)},
                              {Constant(random_.Values(state.type(), -1, 1))});
  const Model slid = sensor::WithSlidingStates(model);
  Interpreter before(model), after(slid);
  for (int run = 0; run < 4; ++run) {
    const Tensor fresh = random_.Values(x.type(), -1, 1);
    EXPECT_TRUE(TensorsMatch(after.Run({fresh}), before.Run({fresh}), 0));
  }
  MemoryHost host;
  Compile(slid, {.target = "cortex-m4"}, host);
  EXPECT_THAT(host.files.at("model.c"), testing::Not(HasSubstr("memmove")));
}

}  // namespace
}  // namespace ingot::test
