#pragma once

#include <functional>

#include "passes/import/tflite/file.h"

namespace ingot::tflite {

// The elements of `tensor`, from their indices into a palette. Throws `invalid-model`.
Constant Depaletted(const TensorInfo& tensor, const Bytes& indices, const Palette& palette);

// Gives the tensors that a file's COMPRESSION_METADATA lists their palettes.
void ReadPalettes(std::string_view metadata, const std::function<Bytes(uint32_t)>& buffer,
                  std::vector<Subgraph>& subgraphs);

}  // namespace ingot::tflite
