#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "passes/import/onnx/call.h"

// The operators that the importer knows. To add one, write its row and its definition in a file
// under operators/. It then works on every target and appears in the manual's table.
namespace ingot::onnx_import {

// The newest version of the default domain whose definitions the rows follow.
inline constexpr int kNewestOpset = 29;

struct Operator {
  std::string_view name;  // "DOMAIN.OP" outside the default domain.
  int since;              // A row applies until the next one with its name.
  std::function<Results(const Call&)> define;
  std::string_view limits = {};  // What is left out, for the manual.
};

using Operators = std::vector<Operator>;

// The rows of each file under operators/.
Operators ActivationOperators();
Operators ArithmeticOperators();
Operators AttentionOperators();
Operators ControlOperators();
Operators ConvolutionOperators();
Operators ExperimentalOperators();
Operators FusedOperators();
Operators GeneratorOperators();
Operators IndexingOperators();
Operators LossOperators();
Operators MatrixOperators();
Operators MlOperators();
Operators NormalizationOperators();
Operators PackingOperators();
Operators PoolingOperators();
Operators QuantizedOperators();
Operators RecurrentOperators();
Operators ReductionOperators();
Operators ResizeOperators();
Operators SamplingOperators();
Operators SelectionOperators();
Operators SequenceOperators();
Operators ShapeOperators();
Operators SignalOperators();
Operators StateSpaceOperators();
Operators SupportVectorOperators();
Operators TreeOperators();

std::string QualifiedName(const NodeDef& node);

// The row for `node`. Throws `unsupported-operator`, with the reason and a way around it.
const Operator& RequireOperator(const NodeDef& node, const Opsets& opsets);

// Runs a row's definition, and adds what every operator shares: narrow types.
// Refuses a node of which the definition has left a part unread.
Results Invoke(const Operator& row, const Call& call);
// The newest row of that name, as one step of another definition.
Results Invoke(std::string_view name, const Call& call);

}  // namespace ingot::onnx_import
