// The table of operators, and what is said about those that it lacks.
#include <algorithm>
#include <map>

#include "passes/import/tflite/importer.h"
#include "passes/import/tflite/operator.h"

namespace ingot::tflite {
namespace {

Value CallUserFunction(Operator& op) {
  const auto& custom =
      op.scope().context().options().custom_operators.at(std::string(op.info().name));
  op::Call call{custom.function, custom.results};
  for (int i = 0; custom.results.empty() && i < op.outputs(); ++i) {
    const TensorInfo& result = op.OutInfo(i);
    call.results.push_back({result.dtype(), result.shape});
  }
  if (call.results.size() != op.outputs()) {
    Fail(code::kInvalidOption, "the operator has {} results, but {} types were given for them",
         op.outputs(), call.results.size());
  }
  std::vector<Value> operands;
  for (int i = 0; i < op.inputs(); ++i) {
    if (op.Has(i)) operands.push_back(Stated(op.In(i), op.InInfo(i)));
  }
  const std::vector<Value> results = op.builder().AddMany(std::move(call), operands);
  for (int i = 0; i < op.outputs(); ++i) op.SetOut(i, results[i]);
  return {};
}

Diagnostic Refusal(const OperatorInfo& op) {
  const auto refusal = [&](std::string_view reason, std::string hint) {
    return Diagnostic{.code = code::kUnsupportedOperator,
                      .message = fmt::format("operator '{}' {}", op.name, reason),
                      .hint = std::move(hint)};
  };
  const std::string own_function = fmt::format(
      "map it to your own C function with --custom-op '{}=FUNCTION', or end the model before it "
      "with --cut-at TENSOR",
      op.name);
  if (op.name.empty() && !op.is_custom) {
    return {.code = code::kUnsupportedOperator,
            .message = "this builtin operator is newer than Ingot",
            .hint = "end the model before it with --cut-at TENSOR"};
  }
  if (op.name == "edgetpu-custom-op") {
    return refusal("holds code that is already compiled for the Edge TPU",
                   "pass the model as it was before edgetpu_compiler");
  }
  if (op.is_custom && op.name.starts_with("Flex")) {
    return refusal("needs the full TensorFlow runtime",
                   "convert the model without SELECT_TF_OPS, " + own_function);
  }
  return refusal(
      op.is_custom ? "is a custom operator that Ingot does not know" : "is not supported",
      own_function);
}

}  // namespace

const std::vector<Row>& AllRows() {
  static const std::vector<Row> rows = [] {
    std::vector<Row> all;
    for (const auto group :
         {ActivationRows(), ArithmeticRows(), ControlRows(), DetectionRows(), IndexingRows(),
          LayerRows(), MediaPipeRows(), PaletteRows(), RecurrentRows(), ReductionRows(),
          ResampleRows(), ShapeRows(), SliceRows(), StableHloRows(), ListRows(), RandomRows(),
          SignalRows(), EthosURows()}) {
      all.insert(all.end(), group.begin(), group.end());
    }
    std::sort(all.begin(), all.end(), [](const Row& a, const Row& b) { return a.name < b.name; });
    return all;
  }();
  return rows;
}

const Row& RowFor(const OperatorInfo& op, const ImportOptions& options) {
  static constexpr Row kUserFunction{"", kAny, CallUserFunction};
  if (options.custom_operators.contains(std::string(op.name))) return kUserFunction;
  const std::vector<Row>& rows = AllRows();
  const auto row = std::partition_point(rows.begin(), rows.end(),
                                        [&](const Row& r) { return r.name < op.name; });
  if (row != rows.end() && row->name == op.name && row->is_custom == op.is_custom) return *row;
  throw Error(Refusal(op));
}

std::string TypeNames(Types types) {
  using enum DType;
  if ((types & (kAny | kComplex)) == (kAny | kComplex)) return "any";
  std::vector<std::string_view> names;
  if ((types & kAny) == kAny) return "any real type";
  for (const DType type :
       {kF32, kF16, kF64, kI8, kU8, kI16, kU16, kI32, kU32, kI64, kU64, DType::kBool}) {
    if ((types & Only(type)) != 0) names.push_back(DTypeName(type));
  }
  if ((types & kComplex) != 0) names.emplace_back("complex64");
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace ingot::tflite

namespace ingot {

std::string TfliteOperatorTable() {
  std::map<std::string, std::vector<std::string>> by_types, by_limits;
  for (const tflite::Row& row : tflite::AllRows()) {
    const std::string limits(row.limits);
    by_types[tflite::TypeNames(row.types)].emplace_back(row.name);
    if (!limits.empty()) by_limits[limits].emplace_back(row.name);
  }
  std::string table = "| Input types | Operators |\n| --- | --- |\n";
  for (const auto& [types, names] : by_types) {
    table += fmt::format("| {} | {} |\n", types, fmt::join(names, ", "));
  }
  table += "\n| Operators | Limits |\n| --- | --- |\n";
  for (const auto& [limits, names] : by_limits) {
    table += fmt::format("| {} | {} |\n", fmt::join(names, ", "), limits);
  }
  return table;
}

}  // namespace ingot
