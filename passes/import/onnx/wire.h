#pragma once

#include <string>
#include <string_view>

#include "support/bytes.h"

// Protobuf copies every field that it parses, and a model is nearly all weights. So the file is
// first reduced to its structure, in which each tensor's `raw_data` only says where the data is.
namespace ingot::onnx_import {

// A serialised ModelProto. Throws `invalid-model` or `over-limit`.
std::string WithoutRawData(std::string_view file);

// The part of `file` that a `raw_data` field of WithoutRawData(file) stands for.
Bytes LocateRawData(const Bytes& file, std::string_view locator);

}  // namespace ingot::onnx_import
