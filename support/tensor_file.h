#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "support/bytes.h"
#include "support/tensor.h"

// Tensors in files and on command lines. Any bytes are safe to pass: what cannot be read throws
// `invalid-input`, with a message that leaves naming the file to the caller.
namespace ingot {

bool IsNpy(std::string_view data);
// Whether FormatNpy wrote the file that starts so.
bool IsOwnNpy(std::string_view start);

// Reads NumPy's format, versions 1 to 3, in either element order and byte order. The result shares
// `data` when no conversion is needed.
Tensor ParseNpy(const Bytes& data);
std::string FormatNpy(const Tensor& tensor);

// A .npy file converted by ConvertTensor, or else one of the next two, as its bytes suggest.
Tensor ParseTensorFile(const Bytes& data, const TensorType& type);
// The little-endian elements of `type`, and nothing else.
Tensor RawTensor(const Bytes& data, const TensorType& type);
// A CSV or text file with one number per element, row by row.
Tensor ParseTensorTable(std::string_view bytes, const TensorType& type);

// Numbers (or `true` and `false`) between commas, spaces or brackets: one per element of `type`,
// or a single one for all.
Tensor ParseTensorValues(std::string_view text, const TensorType& type);

// `tensor` as `type`. Their shapes may differ by axes of size 1, or `tensor` may be flat. Floats
// are rounded to a narrower float, but an integer type must hold every value exactly.
Tensor ConvertTensor(const Tensor& tensor, const TensorType& type);

// The first `limit` elements, each with the fewest digits that read back exactly.
std::string FormatTensorValues(const Tensor& tensor, int64_t limit = INT64_MAX);

}  // namespace ingot
