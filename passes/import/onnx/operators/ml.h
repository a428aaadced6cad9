#pragma once

#include "passes/import/onnx/call.h"

// What the linear models and the trees of the ai.onnx.ml domain share.
namespace ingot::onnx_import {

// Input 0 as [samples, features] of `type`.
Value FeaturesOf(const Call& call, DType type = DType::kF32);

// The attribute `post_transform`, by name or by number.
std::string_view PostTransformOf(const Call& call);
Value PostTransformed(Value scores, std::string_view transform);

// The labels of the classes at `positions`, from the attribute `integer_labels`. Classes that are
// named by strings keep their positions, with a note.
Value ClassLabels(const Call& call, std::string_view integer_labels, Value positions);

}  // namespace ingot::onnx_import
