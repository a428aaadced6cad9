// The reference kernels of many operators copy, choose or average stored values, and take it on
// trust that every tensor has one scale. Where a file says otherwise, its real numbers are kept.
#include <algorithm>
#include <cmath>

#include "passes/import/tflite/operator.h"

namespace ingot::tflite {
namespace {

bool CopiesStoredValues(const Row& row) {
  // clang-format off
  constexpr std::string_view kOthers[] = {
      "AVERAGE_POOL_2D", "BATCH_TO_SPACE_ND", "DENSIFY", "DILATE", "EMBEDDING_LOOKUP",
      "MATRIX_SET_DIAG", "MAXIMUM", "MAX_POOL_2D", "MINIMUM", "ONE_HOT", "REDUCE_MAX", "REDUCE_MIN",
      "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "REVERSE_SEQUENCE", "SPACE_TO_BATCH_ND",
      "SPARSE_TO_DENSE", "STABLEHLO_MAXIMUM", "STABLEHLO_MINIMUM", "TOPK_V2"};
  // clang-format on
  return row.types == kMoved || std::ranges::count(kOthers, row.name) > 0;
}

std::optional<Affine> StatedFormat(const TensorInfo& tensor) {
  const bool has_one = tensor.scales.size() == 1 && IsUsableScale(tensor.scales[0]) &&
                       (Only(tensor.dtype()) & kQuantized) != 0;
  return has_one ? std::optional(AffineOf(tensor)) : std::nullopt;
}

// With the arithmetic of the one reference kernel that does this: CONCATENATION of uint8.
Value InFormat(Value x, const std::optional<Affine>& from, const std::optional<Affine>& to) {
  if (!from || !to || from == to || x.dtype() != to->dtype) return x;
  const auto number = [&](float value) { return x.builder().Scalar(DType::kF32, value); };
  const float scale = from->scale * (1 / to->scale), shift = SizeOf(to->dtype) == 1 ? 128 : 0;
  const float offset = (static_cast<float>(-from->zero_point) - shift) * scale;
  return Tabulated(x, [&](Value v) {
    const Value scaled = (Cast(v, DType::kF32) + shift) * number(scale);
    const Value steps = Apply(Fn::kRoundAway, scaled + number(offset));
    return Saturated(steps + number(static_cast<float>(to->zero_point)), to->dtype);
  });
}

}  // namespace

std::optional<Affine> Operator::CopiedFormat() const {
  const auto result =
      outputs() > 0 && CopiesStoredValues(row_) ? StatedFormat(OutInfo()) : std::nullopt;
  std::optional<Affine> common;
  for (int i = 0; result && i < inputs(); ++i) {
    const auto format = Has(i) ? StatedFormat(InInfo(i)) : std::nullopt;
    if (!format || format->dtype != result->dtype) continue;
    if (common && common != format) return result;
    common = format;
  }
  return common;
}

Value Operator::AsCopied(Value x, int input) const {
  return copied_ ? InFormat(x, StatedFormat(InInfo(input)), copied_) : x;
}

void Operator::RescaleCopies() {
  for (int i = 0; copied_ && i < outputs(); ++i) {
    const Value x = scope_.Get(info_.outputs[i]).value;
    const Value y = x ? InFormat(x, copied_, StatedFormat(OutInfo(i))) : x;
    if (y != x) scope_.Set(info_.outputs[i], {.value = y});
  }
}

}  // namespace ingot::tflite
