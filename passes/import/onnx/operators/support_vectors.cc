// Support vector machines, as libsvm lays them out.

#include "passes/import/onnx/operators/common.h"
#include "passes/import/onnx/operators/ml.h"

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

// Each pair of classes has a score, and votes for its first class if that is positive.
Results DefineSvmClassifier(const Call& call) {
  constexpr int64_t kMostClasses = 256;
  Builder& b = call.b();
  const Shape sizes = call.Ints("vectors_per_class", {});
  const auto classes = static_cast<int64_t>(sizes.size());
  if (!call.Floats("prob_a").empty() || classes < 2 || classes > kMostClasses) {
    Unsupported(
        fmt::format("SVMClassifier needs support vectors of 2 to {} classes, and no probabilities",
                    kMostClasses),
        "train the model with probability=False");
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
  return {
      ClassLabels(call, "classlabels_ints", PositionOfMax(votes, 1)),
      PostTransformed(classes == 2 ? Concat({-scores, scores}, 1) : scores, PostTransformOf(call))};
}

}  // namespace

Operators SupportVectorOperators() {
  return {
      {"ai.onnx.ml.SVMClassifier", 1, DefineSvmClassifier, "No probability estimates"},
      {"ai.onnx.ml.SVMRegressor", 1, DefineSvmRegressor},
  };
}

}  // namespace ingot::onnx_import
