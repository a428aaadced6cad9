#include "passes/import/onnx/operator_table.h"

#include <algorithm>
#include <map>

#include "passes/import/onnx/importer.h"
#include "passes/import/onnx/tensors.h"
#include "passes/import/onnx/unread.h"
#include "passes/import/onnx/varying.h"

namespace ingot::onnx_import {
namespace {

using RowsByName = std::map<std::string_view, Operators>;

const RowsByName& AllRows() {
  static const RowsByName all = [] {
    RowsByName rows;
    for (const auto list : {ActivationOperators,    ArithmeticOperators,  AttentionOperators,
                            ControlOperators,       ConvolutionOperators, ExperimentalOperators,
                            FusedOperators,         GeneratorOperators,   IndexingOperators,
                            LossOperators,          MatrixOperators,      MlOperators,
                            NormalizationOperators, PoolingOperators,     QuantizedOperators,
                            RecurrentOperators,     ReductionOperators,   ResizeOperators,
                            SamplingOperators,      SequenceOperators,    SelectionOperators,
                            ShapeOperators,         SignalOperators,      SupportVectorOperators,
                            TreeOperators,          PackingOperators,     StateSpaceOperators,
                            RandomOperators}) {
      for (Operator& row : list()) rows[row.name].push_back(std::move(row));
    }
    return rows;
  }();
  return all;
}

// Standard operators that no ahead-of-time compile of numbers can serve.
struct Refusal {
  std::vector<std::string_view> names;
  std::string_view reason;
};

const std::vector<Refusal>& Refusals() {
  static const std::vector<Refusal> refusals = {
      {{"ImageDecoder"}, "it parses a file format; decode the picture in your own code"},
      {{"MaxRoiPool"}, "the sizes of its windows depend on the data"},
      {{"ai.onnx.preview.training.Adagrad", "ai.onnx.preview.training.Adam",
        "ai.onnx.preview.training.Gradient", "ai.onnx.preview.training.Momentum"},
       "it is a step of training; export the model for inference"},
      {{"RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit", "ai.onnx.ml.CastMap",
        "ai.onnx.ml.CategoryMapper", "ai.onnx.ml.DictVectorizer"},
       "it works on strings or maps, and compiled models take only tensors of numbers"},
  };
  return refusals;
}

[[noreturn]] void RefuseOperator(const NodeDef& node) {
  const std::string name = QualifiedName(node);
  Diagnostic diagnostic{
      .code = code::kUnsupportedOperator,
      .message = fmt::format("the operator {} is not supported", name),
      .hint = fmt::format("compute it in your own C with --custom-op '{}=FUNCTION', or end the "
                          "model before it with --cut-at TENSOR",
                          name)};
  for (const Refusal& refusal : Refusals()) {
    if (std::count(refusal.names.begin(), refusal.names.end(), name) > 0)
      diagnostic.notes.emplace_back(refusal.reason);
  }
  if (node.domain == "com.microsoft.nchwc") {
    diagnostic.notes.emplace_back("ONNX Runtime laid this model out for one processor");
    diagnostic.hint = "compile the original model, or one saved at the level ORT_ENABLE_EXTENDED";
  }
  throw Error(std::move(diagnostic));
}

// A result of the type of a narrow input is as narrow, unless the definition has said what it is.
Results WithNarrowTypes(const Call& call, Results results) {
  const std::string& op = call.node().op;
  if (op == "Cast" || op == "CastLike" || op.ends_with("uantizeLinear")) return results;
  for (const Item& input : call.items()) {
    if (input.narrow == Element::kUndefined) continue;
    for (Item& result : results) {
      if (result.value && result.value.dtype() == input.value.dtype()) result.narrow = input.narrow;
    }
    break;
  }
  return results;
}

}  // namespace

std::string QualifiedName(const NodeDef& node) {
  return node.domain.empty() ? node.op : node.domain + "." + node.op;
}

const Operator& RequireOperator(const NodeDef& node, const Opsets& opsets) {
  const auto rows = AllRows().find(QualifiedName(node));
  if (rows == AllRows().end()) RefuseOperator(node);
  const auto opset = opsets.find(node.domain);
  Require(opset != opsets.end(), "the model states no opset for the domain '{}'", node.domain);
  // Runtimes take some operators in opsets older than their first, so the first row has no floor.
  const Operator* chosen = &rows->second.front();
  for (const Operator& row : rows->second) {
    if (row.since <= opset->second) chosen = &row;
  }
  return *chosen;
}

Results Invoke(const Operator& row, const Call& call) {
  Results results = DefineAtAnySize(row, call);
  RefuseUnread(call);
  return WithNarrowTypes(call, std::move(results));
}

Results Invoke(std::string_view name, const Call& call) {
  return WithNarrowTypes(call, AllRows().at(name).back().define(call));
}

}  // namespace ingot::onnx_import

namespace ingot {

std::string OnnxOperatorTable() {
  std::map<std::string, std::vector<std::string>> by_domain, by_limits;
  for (const auto& [key, rows] : onnx_import::AllRows()) {
    const std::string name(key), limits(rows.back().limits);
    const size_t dot = name.rfind('.');
    if (dot == std::string::npos) {
      by_domain["ai.onnx"].push_back(name);
    } else {
      by_domain[name.substr(0, dot)].push_back(name.substr(dot + 1));
    }
    if (!limits.empty()) by_limits[limits].push_back(name);
  }
  std::string table = "| Domain | Operators |\n| --- | --- |\n";
  for (const auto& [domain, names] : by_domain) {
    table += fmt::format("| `{}` | {} |\n", domain, fmt::join(names, ", "));
  }
  table += "\n| Operators | Limits |\n| --- | --- |\n";
  for (const auto& [limits, names] : by_limits) {
    table += fmt::format("| {} | {} |\n", fmt::join(names, ", "), limits);
  }
  table += "\n| Not supported | Why |\n| --- | --- |\n";
  for (const auto& refusal : onnx_import::Refusals()) {
    table += fmt::format("| {} | {} |\n", fmt::join(refusal.names, ", "), refusal.reason);
  }
  return table;
}

}  // namespace ingot
