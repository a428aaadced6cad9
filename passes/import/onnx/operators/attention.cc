#include "passes/import/onnx/operators/attention.h"

#include <cmath>

#include "passes/import/onnx/operators/common.h"
#include "passes/import/sized_idioms.h"

namespace ingot::onnx_import {
namespace {

// [batch, length, heads * size] as [batch, length, heads, size].
Value WithHeadAxis(Value x, int64_t heads) {
  Require(heads > 0 && x.rank() == 3, "{} cannot be split into {} heads", x.type().ToString(),
          heads);
  return Reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads});
}

// What the mask, the lengths of the keys, causality and the window add to the scores, if anything.
Value MaskBias(const Call& call, Value scores) {
  Builder& b = call.b();
  const Value key = Positions(b, scores.shape(), 3), zero = b.Literal(scores.dtype(), 0);
  Value bias;
  const auto add = [&](Value term) {
    if (term.dtype() == DType::kBool) term = Select(term, zero, -HUGE_VAL);
    // A term that was made for the bounds takes the sizes of the scores.
    for (int back = -std::min(term.rank(), 4); back < 0; ++back) {
      if (term.dim(back) != 1) Agree({{&term, back}, {&scores, back}}, Fixed::kTakesTheSize);
    }
    bias = bias ? bias + Cast(term, scores.dtype()) : Cast(term, scores.dtype());
  };
  if (call.has(3)) {
    add(call.input(3));
    if (bias.rank() > 0 && (bias.dim(-1) != 1 || call.opset() >= 24)) {
      bias = PadBy(bias, -1, 0, SizeAlong(scores, 3) - SizeAlong(bias, -1), -HUGE_VAL);
    }
  }
  // Where each query lies among the keys: after the past, or at the end of those that are valid.
  Value query = Positions(b, scores.shape(), 2);
  if (call.has(4)) query = query + SizeAlong(call.input(4), 2).As(DType::kI32, b);
  if (call.has(6)) {
    const Value valid = AlignedAt(Cast(call.input(6, 1), DType::kI32), scores, 0);
    add(Less(key, valid));
    if (!call.has(4)) query = query + (valid - SizeAlong(scores, 2).As(DType::kI32, b));
  }
  const int64_t behind = call.Int("left_window_size", -1);
  const int64_t ahead = call.Flag("is_causal") ? 0 : call.Int("right_window_size", -1);
  if (behind >= 0 && behind < INT32_MAX) add(LessEqual(query - key, static_cast<double>(behind)));
  if (ahead >= 0 && ahead < INT32_MAX) add(LessEqual(key - query, static_cast<double>(ahead)));
  return bias;
}

// A query that may see no key gives zeros, where a softmax gives NaN.
Value ZeroIfBlind(Value rows, Value bias) {
  if (!bias) return rows;
  const Value sees = Greater(bias.rank() > 0 ? Reduce(bias, Combine::kMax, {-1}) : bias, -HUGE_VAL);
  const Value all_see = Reduce(sees, Combine::kMin, AxesFrom(sees, 0));
  return KnownNumber(all_see) == 1 ? rows : Select(sees, rows, 0.0);
}

Results DefineAttention(const Call& call) {
  const Value q = SplitHeads(call.input(0), call.Int("q_num_heads", 0));
  Value k = SplitHeads(call.input(1), call.Int("kv_num_heads", 0));
  Value v = SplitHeads(call.input(2), call.Int("kv_num_heads", 0));
  if (call.has(4)) k = Concat({call.input(4), k}, 2);
  if (call.has(5)) v = Concat({call.input(5), v}, 2);

  const double scale = call.Float("scale", DefaultScale(q, k));
  const Value scores = GroupedProduct(q, MoveAxis(k, 3, 2)) * scale;
  const Value capped = SoftCapped(scores, call.Float("softcap", 0)), bias = MaskBias(call, scores);
  const Value masked = bias ? capped + bias : capped, weights = Softmax(masked, -1);
  const Value y = ZeroIfBlind(GroupedProduct(weights, v), bias);

  const std::vector<Value> stages = {scores, capped, masked, ZeroIfBlind(weights, bias)};
  const int64_t stage = call.Int("qk_matmul_output_mode", 0);
  Require(stage >= 0 && stage < stages.size(), "'qk_matmul_output_mode' must be 0 to 3");
  const bool has_cap = call.Float("softcap", 0) > 0;
  if (call.wants(3) && ((stage == 1 && (bias || has_cap)) || (stage == 2 && has_cap))) {
    Unsupported("ONNX's releases disagree on which scores this 'qk_matmul_output_mode' gives",
                "take the scores of mode 0 or 3, or leave the fourth output out");
  }
  return {call.input(0).rank() == 3 ? JoinHeads(y) : y, k, v, stages[stage]};
}

// `heads` matters if input 0 has three axes. Without `positions`, the tables have a row per token.
Value EmbedRotary(const Call& call, int64_t heads, Value cos, Value sin, Value positions) {
  const bool packed = call.input(0).rank() == 3;
  const Value x = packed ? WithHeadAxis(call.input(0), heads) : call.input(0, 4);
  const int64_t stated = call.Int("rotary_embedding_dim", 0),
                half = (stated == 0 ? x.dim(3) : stated) / 2;
  for (Value* table : {&cos, &sin}) {
    const Value rows = positions ? CheckedGather(*table, positions, 0) : *table;
    *table = Unsqueeze(Slice(rows, -1, 0, half), packed ? -2 : -3);
  }
  return Reshape(Rotated(x, cos, sin, call.Flag("interleaved")), call.input(0).shape());
}

Results DefineRotaryEmbedding(const Call& call) {
  return EmbedRotary(call, call.Int("num_heads", 0), call.input(1), call.input(2),
                     call.optional(3));
}

// ONNX Runtime's form is (x, positions, cos, sin). One position is that of the first token.
Results DefineRuntimeRotaryEmbedding(const Call& call) {
  if (call.Flag("is_packed_batching")) {
    Unsupported("'is_packed_batching' is not supported", "export the model with padded batches");
  }
  const Value x = call.input(0);
  Value positions = IndicesInto(call.input(2), 0, call.input(1));
  if (positions.elements() == 1) {
    const Value first = OnlyElement(positions);
    positions = IotaOf(call.b(), SizeAlong(x, -2), x.dim(-2)) + first;
  }
  const Value cos = call.input(2, 2);
  int64_t heads = call.Int("num_heads", 0);
  if (heads == 0 && cos.dim(1) > 0) heads = x.dim(-1) / (2 * cos.dim(1));
  return EmbedRotary(call, heads, cos, call.input(3, 2), positions);
}

}  // namespace

Value SplitHeads(Value x, int64_t heads) {
  return x.rank() == 4 ? x : MoveAxis(WithHeadAxis(x, heads), 2, 1);
}

Value JoinHeads(Value x) {
  return Reshape(MoveAxis(x, 1, 2), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

double DefaultScale(Value q, Value k) {
  if (q.varies(3) && k.varies(3)) RefuseSizes("the size of an attention head", q);
  return 1 / std::sqrt(static_cast<double>((q.varies(3) ? k : q).dim(3)));
}

Value GroupedProduct(Value a, Value b) {
  Require(b.dim(1) > 0 && a.dim(1) % b.dim(1) == 0, "{} query heads cannot share {} key heads",
          a.dim(1), b.dim(1));
  // The rows of heads that share one cannot be merged if their number varies.
  const Value product =
      a.varies(2) && a.dim(1) != b.dim(1)
          ? MatMul(Reshape(a, {a.dim(0), b.dim(1), -1, a.dim(2), a.dim(3)}), Unsqueeze(b, 2))
          : MatMul(Reshape(a, {a.dim(0), b.dim(1), -1, a.dim(3)}), b);
  return Reshape(product, {product.dim(0), a.dim(1), a.dim(2), b.dim(3)});
}

Value SoftCapped(Value scores, double cap) { return cap > 0 ? Tanh(scores / cap) * cap : scores; }

Value Rotated(Value x, Value cos, Value sin, bool interleaved) {
  const int64_t half = cos.dim(-1);
  const Value re = Slice(x, 3, 0, half, interleaved ? 2 : 1);
  const Value im = Slice(x, 3, interleaved ? 1 : half, half, interleaved ? 2 : 1);
  const Value im_sin = im * sin, im_cos = im * cos;
  const Value pairs = Stack({re * cos - im_sin, re * sin + im_cos}, interleaved ? 4 : 3);
  const Value rotated = Reshape(pairs, {x.dim(0), x.dim(1), x.dim(2), 2 * half});
  return Concat({rotated, Slice(x, 3, 2 * half, x.dim(3) - 2 * half)}, 3);
}

Operators AttentionOperators() {
  return {
      {"Attention", 23, DefineAttention,
       "No output of the scores between their cap and their mask"},
      {"RotaryEmbedding", 23, DefineRotaryEmbedding},
      {"com.microsoft.RotaryEmbedding", 1, DefineRuntimeRotaryEmbedding, "No packed batches"},
  };
}

}  // namespace ingot::onnx_import
