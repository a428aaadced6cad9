// Support vector machines, as libsvm lays them out.

#include "passes/import/onnx/operators/common.h"
#include "passes/import/onnx/operators/ml.h"
#include "passes/import/regions.h"

namespace ingot::onnx_import {
namespace {

// The kernel of each sample with each of the vectors in the attribute `name`: [samples, vectors].
Value KernelValues(const Call& call, std::string_view name) {
  const Value x = FeaturesOf(call);
  const Value vectors =
      Reshape(FloatVector(call.b(), DType::kF32, call.Floats(name)), {-1, x.dim(1)});
  std::vector<double> parameters = call.Floats("kernel_params");
  parameters.resize(3);
  const Value gamma = call.b().Scalar(DType::kF32, parameters[0]),
              offset = call.b().Scalar(DType::kF32, parameters[1]);
  const std::string_view kind = call.Choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  if (kind == "RBF") {
    const Value difference = Unsqueeze(x, 1) - vectors;
    return Exp(-Reduce(difference * difference, Combine::kSum, {2}, false) * gamma);
  }
  const Value products = MatMul(x, Transpose(vectors, {1, 0}));
  if (kind == "LINEAR") return products;
  return kind == "POLY" ? Apply(Fn::kPow, products * gamma + offset, parameters[2])
                        : Tanh(products * gamma + offset);
}

Results DefineSvmRegressor(const Call& call) {
  const Value coefficients =
      Unsqueeze(FloatVector(call.b(), DType::kF32, call.Floats("coefficients")), 1);
  const Value sums = call.Int("n_supports", 0) > 0
                         ? MatMul(KernelValues(call, "support_vectors"), coefficients)
                         : MatMul(FeaturesOf(call), coefficients);
  const Value y = sums + FloatVector(call.b(), DType::kF32, call.Floats("rho"));
  if (!call.Flag("one_class")) return PostTransformed(y, PostTransformOf(call));
  return Select(Greater(y, 0.0), call.b().Literal(DType::kF32, 1), -1.0);
}

// The class probabilities p that best explain wins[samples, classes, classes], the probabilities
// that one class beats another: those that minimise p'Qp (Wu, Lin and Weng, 2004). This takes
// libsvm's steps and stops when it does, because it stops well short of the minimum.
Value CoupledProbabilities(Value wins) {
  constexpr int kMostSweeps = 100;
  Builder& b = wins.builder();
  const int64_t classes = wins.dim(1);
  const Value losses = MoveAxis(wins, 1, 2), row = Positions(b, wins.shape(), 1);
  const Value diagonal = Reduce(losses * losses, Combine::kSum, {2}), elsewhere = -(wins * losses);
  const Value q = Select(Equal(row, Iota(b, classes)), diagonal, elsewhere);
  const auto residuals = [&](Value p) {
    const Value slopes = MatMul(q, p);
    return Reduce(p * slopes, Combine::kSum, {1}) - slopes;
  };
  const auto adjust_one_class = [&](Value which, const Values& carried) -> Values {
    const Value steps = residuals(carried[0]) / diagonal,
                step = Select(Equal(row, which), steps, 0.0);
    const Value moved = carried[0] + step;
    return {moved / (Reduce(step, Combine::kSum, {1}) + 1.0)};
  };

  const Values initial = {b.IntLiteral(DType::kI32, 0), Full(b, diagonal.type(), 1.0 / classes)};
  Region region(b);
  const Value sweeps = region.Carried(initial[0]) + 1.0, p = region.Carried(initial[1]);
  const Value unsettled =
      GreaterEqual(Reduce(Abs(residuals(p)), Combine::kMax, {1}), 0.005 / classes);
  const Value next = Select(unsettled, Repeat(b, classes, {p}, adjust_one_class)[0], p);
  const Value any_unsettled = Reduce(unsettled, Combine::kMax, {0, 1, 2}, false);
  const Value go = And(any_unsettled, Less(sweeps, kMostSweeps));
  return Squeeze(region.Loop(b.IntLiteral(DType::kBool, 1), initial, {go, sweeps, next})[1], 2);
}

// From the scores of the pairs (first[n], second[n]).
Value ClassProbabilities(const Call& call, Value scores, int64_t classes, const Shape& first,
                         const Shape& second) {
  Builder& b = call.b();
  const Value scaled = scores * FloatVector(b, DType::kF32, call.Floats("prob_a"));
  const Value odds = scaled + FloatVector(b, DType::kF32, call.Floats("prob_b"));
  const Value wins = Clamp(Sigmoid(-odds), 1e-7, 1 - 1e-7);
  const auto pairs = static_cast<int64_t>(first.size());
  Shape columns(classes * classes, 2 * pairs);  // No class meets itself: the diagonal reads a zero.
  for (int64_t n = 0; n < pairs; ++n) {
    columns[first[n] * classes + second[n]] = n;
    columns[second[n] * classes + first[n]] = pairs + n;
  }
  const Value table = Pad(Concat({wins, 1.0 - wins}, 1), {0, 0}, {0, 1}, 0.0);
  return CoupledProbabilities(
      Reshape(Gather(table, b.Ints(DType::kI32, columns), 1), {scores.dim(0), classes, classes}));
}

// Each pair of classes has a score, and votes for its first class if that is positive.
Results DefineSvmClassifier(const Call& call) {
  constexpr int64_t kMostClasses = 256;
  Builder& b = call.b();
  const Shape sizes = call.Ints("vectors_per_class", {});
  const auto classes = static_cast<int64_t>(sizes.size());
  if (classes < 2 || classes > kMostClasses) {
    Unsupported(fmt::format("SVMClassifier needs support vectors of 2 to {} classes", kMostClasses),
                "export a linear model as a LinearClassifier");
  }
  const std::vector<Value> kernels = SplitBySizes(KernelValues(call, "support_vectors"), 1, sizes);
  const std::vector<Value> weights = SplitBySizes(
      Reshape(FloatVector(b, DType::kF32, call.Floats("coefficients")), {classes - 1, -1}), 1,
      sizes);
  // Class i's vectors have a row of coefficients for each other class.
  std::vector<Value> against;
  for (int64_t i = 0; i < classes; ++i)
    against.push_back(MatMul(kernels[i], Transpose(weights[i], {1, 0})));
  const Value all = Concat(against, 1);
  Shape first, second, first_column, second_column;
  for (int64_t i = 0; i < classes; ++i) {
    for (int64_t j = i + 1; j < classes; ++j) {
      first.push_back(i);
      second.push_back(j);
      first_column.push_back(i * (classes - 1) + j - 1);
      second_column.push_back(j * (classes - 1) + i);
    }
  }
  const auto columns = [&](const Shape& which) {
    return Gather(all, b.Ints(DType::kI32, which), 1);
  };
  const Value partial = columns(first_column) + FloatVector(b, DType::kF32, call.Floats("rho"));
  const Value scores = partial + columns(second_column);
  const Value winners = Unsqueeze(
      Select(Greater(scores, 0.0), b.Ints(DType::kI32, first), b.Ints(DType::kI32, second)), 2);
  const Value votes =
      Reduce(Cast(Equal(winners, Iota(b, classes)), DType::kI32), Combine::kSum, {1}, false);
  Value shown = classes == 2 ? Concat({-scores, scores}, 1) : scores;
  if (!call.Floats("prob_a").empty())
    shown = ClassProbabilities(call, scores, classes, first, second);
  return {ClassLabels(call, "classlabels_ints", PositionOfMax(votes, 1)),
          PostTransformed(shown, PostTransformOf(call))};
}

}  // namespace

Operators SupportVectorOperators() {
  return {
      {"ai.onnx.ml.SVMClassifier", 1, DefineSvmClassifier, "Up to 256 classes"},
      {"ai.onnx.ml.SVMRegressor", 1, DefineSvmRegressor},
  };
}

}  // namespace ingot::onnx_import
