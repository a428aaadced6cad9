// Values at which float32 arithmetic goes wrong unless it is written with care.

#include <gtest/gtest.h>

#include <cmath>

#include "passes/ir/interpret/evaluate.h"
#include "tests/vector/layers.h"

namespace ingot::test {
namespace {

// A model of `values`, which arrive at run time, and the answers that it must give.
class KnownAnswers {
 public:
  Value Given(const Shape& shape, const std::vector<double>& values) {
    states_.emplace_back(Tensor::FromDoubles({DType::kF32, shape}, values));
    return inputs_.emplace_back(b_.Input(states_.back().type()));
  }
  // Each element of `truth` must hold.
  void Expect(Value truth) { truths_.push_back(truth); }
  void ExpectNear(Value x, Operand wanted, double error) {
    Expect(LessEqual(Abs(x - wanted), error));
  }

  void RunOn(const std::string& target) const {
    std::vector<Value> outputs = truths_;
    outputs.insert(outputs.end(), inputs_.begin(), inputs_.end());
    const Model model = ModelOf(b_, outputs, states_);
    std::vector<Tensor> values;
    values.reserve(states_.size());
    for (const Constant& state : states_) values.push_back(state.Load());
    const std::vector<Tensor> results = Evaluate(model.graph, values);
    for (size_t i = 0; i < truths_.size(); ++i)
      EXPECT_EQ(std::ranges::count(results[i].ToInts(), 0), 0) << "claim " << i;
    ExpectMatchInterpreter({model}, CheckFor(target));
  }

 private:
  Builder b_;
  std::vector<Constant> states_;
  std::vector<Value> inputs_, truths_;
};

class FloatNumerics : public testing::TestWithParam<const char*> {};

TEST_P(FloatNumerics, ExtremesKeepNansAndLongSumsKeepDigits) {
  KnownAnswers known;
  // Each row and each column has one NaN.
  std::vector<double> diagonal(19 * 19, 1);
  for (int i = 0; i < 19; ++i) diagonal[i * 20] = NAN;
  const Value x = known.Given({19, 19}, diagonal), one = known.Given({1}, {1});
  const auto is_nan = [](Value v) { return NotEqual(v, v); };
  for (const Value y : {Max(x, 0.0), Min(2, x), Max(x, one), Min(one, x), Clamp(x, 0.0, 6)})
    known.Expect(Equal(is_nan(y), is_nan(x)));
  for (const Combine combine : {Combine::kMin, Combine::kMax}) {
    known.Expect(is_nan(Reduce(x, combine, {0})));
    known.Expect(is_nan(Reduce(x, combine, {1})));
    known.Expect(is_nan(Pool(Reshape(x, {1, 1, 19, 19}), Window::Of({1, 19}), combine)));
  }

  // Pressures in pascals, whose mean and spread are known exactly.
  std::vector<double> pressures(40000);
  for (size_t i = 0; i < pressures.size(); ++i) pressures[i] = 101325.25 + (i / 4 % 2 ? 1 : -1);
  const Value p = known.Given({10000, 4}, pressures), row = Reshape(p, {1, 40000});
  const Value epsilon = p.builder().Scalar(DType::kF32, 0);
  known.ExpectNear(Mean(p, {0}), 101325.25, 0.02);
  known.ExpectNear(Mean(row, {1}), 101325.25, 0.02);
  known.ExpectNear(Pool(Reshape(p, {1, 2500, 4, 4}), Window::Of({2500, 4}), Combine::kSum) / 1e4,
                   101325.25, 0.02);
  known.ExpectNear(Abs(Normalize(p, {0}, epsilon, true)), 1, 0.03);
  known.ExpectNear(Abs(Normalize(row, {1}, epsilon, true)), 1, 0.03);
  known.Expect(Equal(Reduce(row * 1e30, Combine::kSum, {1}), HUGE_VAL));

  // Folded into the weights, a division by zero would give NaN.
  Builder& b = p.builder();
  const Value weights = b.Const(Tensor::FromDoubles({DType::kF32, {2, 2}}, {2, 2, -1, -1}));
  const Value spreads = b.Const(Tensor::FromDoubles({DType::kF32, {2}}, {0, 4e-39}));
  known.Expect(Equal(Min(MatMul(known.Given({1, 2}, {1, 1}), weights) / spreads, 5), 5));
  known.RunOn(GetParam());
}

INSTANTIATE_TEST_SUITE_P(Everywhere, FloatNumerics, testing::Values("c", "x86-64-v3", "aarch64"));

}  // namespace
}  // namespace ingot::test
