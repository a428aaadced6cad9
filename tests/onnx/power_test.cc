#include "passes/ir/interpret/evaluate.h"
#include "tests/onnx/models.h"

namespace ingot::test {
namespace {

TEST(OnnxPow, OfIntegersIsExactBeyondTheDigitsOfADouble) {
  const Model model =
      ImportText(OnnxWriter("g (int64[7] x, int64[7] n) => (int64[7] y) { y = Pow(x, n) }"));
  const TensorType type{DType::kI64, {7}};
  EXPECT_THAT(Evaluate(model.graph, {Tensor::FromInts(type, {2, 3, -1, -1, 5, 0, 0}),
                                     Tensor::FromInts(type, {62, 39, 1001, -4, -1, 0, 64})})[0]
                  .ToInts(),
              ElementsAre(int64_t{1} << 62, 4052555153018976267, -1, 1, 0, 1, 0));
}

TEST(OnnxPow, OfAnIntegerToAFractionRoundsTowardsZero) {
  const Model model =
      ImportText(OnnxWriter("g (int32[3] x, float[3] n) => (int32[3] y) { y = Pow(x, n) }"));
  EXPECT_THAT(RunOn(model, {{49, 50, -3}, {0.5, 1.5, 3}})[0], ElementsAre(7, 353, -27));
}

}  // namespace
}  // namespace ingot::test
