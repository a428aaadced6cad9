#include "passes/import/onnx/custom.h"

#include <algorithm>

#include "passes/import/onnx/operator_table.h"
#include "passes/import/onnx/scope.h"

namespace ingot::onnx_import {
namespace {

TensorType DeclaredResult(const CustomOperator& custom, const Call& call, const std::string& name) {
  const ValueDef* declared = call.scope().Declaration(name);
  if (declared && declared->shape &&
      std::count(declared->shape->begin(), declared->shape->end(), -1) == 0) {
    return {PortType(declared->element), *declared->shape};
  }
  throw Error({.code = code::kInvalidOption,
               .message = fmt::format("the model does not state the type and shape of '{}'", name),
               .hint = fmt::format("state them, as in --custom-op '{}={}:float32[1,10]'",
                                   QualifiedName(call.node()), custom.function)});
}

}  // namespace

const CustomOperator* FindCustomOperator(const ImportOptions& options, const NodeDef& node) {
  if (options.custom_operators.empty()) return nullptr;
  auto found = options.custom_operators.find(QualifiedName(node));
  if (found == options.custom_operators.end()) found = options.custom_operators.find(node.op);
  return found == options.custom_operators.end() ? nullptr : &found->second;
}

Results CallCustomOperator(const CustomOperator& custom, const Call& call) {
  op::Call function{custom.function, custom.results};
  if (custom.results.empty()) {
    for (const std::string& name : call.node().outputs)
      function.results.push_back(DeclaredResult(custom, call, name));
  }
  if (function.results.size() != call.output_count()) {
    Fail(code::kInvalidOption, "--custom-op states {} results for {}, but the node has {}",
         function.results.size(), call.node().op, call.output_count());
  }
  std::vector<Value> operands;
  for (int i = 0; i < call.input_count(); ++i) {
    if (!call.has(i)) continue;
    const Value operand = call.input(i);
    operands.push_back(Cast(operand, PortType(call.item(i).element())));
  }
  Results results;
  for (const Value result : call.b().AddMany(std::move(function), operands)) {
    results.push_back(Item::Typed(result, ElementOf(result.dtype())));
  }
  return results;
}

}  // namespace ingot::onnx_import
