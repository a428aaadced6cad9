#include "passes/import/onnx/operators/common.h"
#include "passes/import/onnx/operators/einsum.h"
#include "passes/import/regions.h"

namespace ingot::onnx_import {
namespace {

Value ScaledBy(Value x, double factor) {
  if (factor == 1) return x;
  return IsFloat(x.dtype()) ? x * factor : Cast(Cast(x, DType::kF64) * factor, x.dtype());
}

// alpha * A * B, with either transposed. With `transBatch`, an operand's rows are its first axis.
Value ScaledProduct(const Call& call) {
  const auto operand = [&](int index, const std::string& name) {
    const Value x =
        call.Flag("transBatch" + name) ? MoveAxis(call.input(index), 0, -2) : call.input(index);
    return call.Flag("trans" + name) && x.rank() > 1 ? MoveAxis(x, -1, -2) : x;
  };
  const Value a = operand(0, "A");
  return ScaledBy(MatMul(a, operand(1, "B")), call.Float("alpha", 1));
}

Results DefineGemm(const Call& call) {
  Require((call.input(0).rank() == 2 || call.opset() >= 29) && call.input(1).rank() == 2,
          "A and B must be matrices");
  const Value product = ScaledProduct(call);
  const double beta = call.Float("beta", 1);
  return call.has(2) && beta != 0 ? product + ScaledBy(call.input(2), beta) : product;
}

// Each row of tokens[M, K] times the matrices that groups[M, S] choose for it.
Results DefineGroupedMatMul(const Call& call) {
  const auto chosen = [&](Value table) {
    return Invoke("Gather", call.With({table, call.input(2, 2)}))[0].value;
  };
  const Value x = call.input(0, 2), weights = chosen(call.input(1, 3));
  const Value rows = Reshape(x, {x.dim(0), 1, 1, x.dim(1)});
  const Value y = Squeeze(MatMul(rows, call.Flag("transB") ? MoveAxis(weights, 3, 2) : weights), 2);
  return call.has(3) ? y + chosen(call.input(3, 2)) : y;
}

// The distance from each row of one matrix to each row of another.
Results DefineCDist(const Call& call) {
  const Value differences = Unsqueeze(call.input(0, 2), 1) - call.input(1, 2);
  const Value squares = Reduce(differences * differences, Combine::kSum, {2}, false);
  return call.Choice("metric", {"sqeuclidean", "euclidean"}) == "euclidean" ? Sqrt(squares)
                                                                            : squares;
}

// Step k of Gaussian elimination with row pivoting, on (matrices[batch, n, n], determinants).
Values EliminateColumn(Value k, const Values& carried) {
  Value a = carried[0];
  const Value row = Positions(k.builder(), a.shape(), 1);
  const Value magnitudes = Abs(DynamicSlice(a, 2, k, 1));
  const Value best = PositionOfMax(Select(Less(row, k), -1.0, magnitudes), 1);
  const Value unless_kth = Select(Equal(row, best), k, row);
  a = GatherElements(a, Broadcast(Select(Equal(row, k), best, unless_kth), a.shape()), 1);
  const Value pivot_row = DynamicSlice(a, 1, k, 1), pivot = DynamicSlice(pivot_row, 2, k, 1);
  const Value divisor = Select(Equal(pivot, 0.0), 1.0, pivot), negated = -pivot;
  const Value factors = DynamicSlice(a, 2, k, 1) / divisor;
  return {a - factors * pivot_row, carried[1] * Select(Equal(best, k), pivot, negated)};
}

Results DefineDet(const Call& call) {
  const Value x = call.input(0);
  const int64_t n = x.dim(-1);
  Require(x.dim(-2) == n, "the matrices must be square");
  Shape batch = x.shape();
  batch.resize(batch.size() - 2);
  const Values initial = {Reshape(x, {Product(batch), n, n}),
                          Full(call.b(), {x.dtype(), {Product(batch), 1, 1}}, 1)};
  return Reshape(Repeat(call.b(), n, initial, EliminateColumn)[1], batch);
}

}  // namespace

Operators MatrixOperators() {
  return {
      {"Det", 11, DefineDet},
      {"Einsum", 12, [](const Call& c) { return Einsum(c.String("equation"), c.inputs()); }},
      {"Gemm", 1, DefineGemm},
      {"GroupedMatMul", 29, DefineGroupedMatMul},
      {"MatMul", 1, [](const Call& c) { return MatMul(c.input(0), c.input(1)); }},
      {"com.microsoft.CDist", 1, DefineCDist},
      {"com.microsoft.FusedMatMul", 1, ScaledProduct},
  };
}

}  // namespace ingot::onnx_import
