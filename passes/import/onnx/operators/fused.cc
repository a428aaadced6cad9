// The fused transformer operators that ONNX Runtime's optimiser and quantiser write.

#include <cmath>

#include "passes/import/onnx/operators/common.h"

namespace ingot::onnx_import {
namespace {

// Which keys each query may see, from a mask of lengths [batch], or of flags [batch, queries?,
// keys].
Value VisibleKeys(Value mask, Value scores) {
  if (mask.rank() == 2) return Cast(Reshape(mask, {mask.dim(0), 1, 1, mask.dim(1)}), DType::kBool);
  if (mask.rank() == 3) return Cast(Unsqueeze(mask, 1), DType::kBool);
  if (mask.shape() != Shape{scores.dim(0)}) {
    Unsupported(fmt::format("an attention mask of {} is not supported", mask.type().ToString()),
                "compile the model as it was before ONNX Runtime optimised it");
  }
  return Less(Positions(mask.builder(), scores.shape(), 3),
              AlignedAt(Cast(mask, DType::kI32), scores, 0));
}

// Self-attention on projected[batch, length, queries + keys + values]. The rest may be absent.
Results AttendProjected(const Call& call, Value projected, Value mask, Value past,
                        Value score_bias) {
  if (call.Flag("do_rotary") || call.Flag("past_present_share_buffer")) {
    Unsupported("'do_rotary' and 'past_present_share_buffer' are not supported",
                "compile the model as it was before ONNX Runtime optimised it");
  }
  const int64_t batch = projected.dim(0), length = projected.dim(1), heads = call.Int("num_heads");
  std::vector<Value> parts =
      SplitBySizes(projected, 2, call.Ints("qkv_hidden_sizes", Shape(3, projected.dim(2) / 3)));
  Require(parts.size() == 3 && heads > 0,
          "it needs three hidden sizes and a positive number of heads");
  for (Value& part : parts)
    part = MoveAxis(Reshape(part, {batch, length, heads, part.dim(2) / heads}), 2, 1);
  const auto with_past = [&](int which) {
    return past ? Concat({Pick(past, 0, which), parts[1 + which]}, 2) : parts[1 + which];
  };
  const Value k = with_past(0), v = with_past(1);

  const double scale = call.Float("scale", 0);
  Value scores = MatMul(parts[0], MoveAxis(k, 3, 2)) *
                 (scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(k.dim(3))));
  if (score_bias) scores = scores + score_bias;
  if (mask) {
    const Value zero = call.b().Literal(scores.dtype(), 0);
    scores =
        scores + Select(VisibleKeys(mask, scores), zero, call.Float("mask_filter_value", -10000));
  }
  if (call.Flag("unidirectional")) {
    const Value last_key =
        Positions(call.b(), scores.shape(), 2) + static_cast<double>(k.dim(2) - length);
    scores = Select(LessEqual(Positions(call.b(), scores.shape(), 3), last_key), scores, -HUGE_VAL);
  }
  const Value y = Reshape(MoveAxis(MatMul(Softmax(scores, -1), v), 1, 2), {batch, length, -1});
  return call.wants(1) ? Results{y, Stack({k, v}, 0)} : Results(y);
}

Results DefineFusedAttention(const Call& call) {
  const Value product = MatMul(call.input(0, 3), call.input(1, 2));
  return AttendProjected(call, call.has(2) ? product + call.input(2) : product, call.optional(3),
                         call.optional(4), call.optional(5));
}

Results DefineQAttention(const Call& call) {
  const Call product = call.With({call.input(0, 3), call.input(1, 2), call.item(3), call.item(4),
                                  call.item(6), call.item(7), call.item(2)});
  return AttendProjected(call, Invoke("com.microsoft.MatMulIntegerToFloat", product)[0].value,
                         call.optional(5), call.optional(8), {});
}

// Inputs 2 to 6 are the tables of words, positions and segments, and the norm's scale and bias.
// `as_floats` turns what was read from one of them into floats.
Results EmbedAndNormalize(const Call& call, Value positions,
                          const std::function<Value(int, Value)>& as_floats) {
  const Value tokens = call.input(0, 2);
  const auto look_up = [&](int table, Value rows) {
    return as_floats(table, Gather(call.input(table, 2), rows, 0));
  };
  Value sum = look_up(2, tokens);
  sum = sum + look_up(3, positions ? positions : Iota(call.b(), tokens.dim(1)));
  if (call.has(1) && call.has(4)) sum = sum + look_up(4, call.input(1));
  const Value normalized =
      Normalize(sum, {-1}, call.b().Scalar(sum.dtype(), call.Float("epsilon", 1e-12f)));
  const Value scaled = normalized * as_floats(5, call.input(5));
  const Value mask = call.has(7) ? call.input(7) : Full(call.b(), tokens.type(), 0);
  return {scaled + as_floats(6, call.input(6)), Reduce(mask, Combine::kSum, {1}, false), sum};
}

Results DefineEmbedLayerNormalization(const Call& call) {
  return EmbedAndNormalize(call, call.optional(8), [](int, Value x) { return x; });
}

// The five scales start at input 8, and the five zero points at 13.
Results DefineQEmbedLayerNormalization(const Call& call) {
  return EmbedAndNormalize(call, {}, [&](int index, Value x) {
    return Invoke("DequantizeLinear",
                  call.With({x, call.item(index + 6), call.item(index + 11)}))[0]
        .value;
  });
}

}  // namespace

Operators FusedOperators() {
  constexpr std::string_view kPlain = "No rotary embedding or shared past buffer";
  return {
      {"com.microsoft.Attention", 1, DefineFusedAttention, kPlain},
      {"com.microsoft.EmbedLayerNormalization", 1, DefineEmbedLayerNormalization},
      {"com.microsoft.QAttention", 1, DefineQAttention, kPlain},
      {"com.microsoft.QEmbedLayerNormalization", 1, DefineQEmbedLayerNormalization},
  };
}

}  // namespace ingot::onnx_import
