#include <cmath>

#include "passes/import/onnx/operators/common.h"

namespace ingot::onnx_import {
namespace {

// [batch, length, heads * size] as [batch, length, heads, size].
Value SplitHeads(Value x, int64_t heads) {
  Require(heads > 0, "the number of heads must be positive");
  return Reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads});
}

// Input `index` as [batch, heads, length, size].
Value HeadsOf(const Call& call, int index, std::string_view count) {
  if (call.input(index).rank() != 3) return call.input(index, 4);
  return MoveAxis(SplitHeads(call.input(index), call.Int(count)), 2, 1);
}

// a * b, where each head of `b` serves several consecutive heads of `a`.
Value GroupedProduct(Value a, Value b) {
  const Value product = MatMul(Reshape(a, {a.dim(0), b.dim(1), -1, a.dim(3)}), b);
  return Reshape(product, {product.dim(0), a.dim(1), a.dim(2), b.dim(3)});
}

// Adds what the mask, the lengths of the keys and causality ask for.
Value MaskScores(const Call& call, Value scores) {
  Builder& b = call.b();
  const int64_t keys = scores.dim(3);
  const Value key = Positions(b, scores.shape(), 3), zero = b.Literal(scores.dtype(), 0);
  Value bias;
  const auto add = [&](Value term) {
    if (term.dtype() == DType::kBool) term = Select(term, zero, -HUGE_VAL);
    bias = bias ? bias + Cast(term, scores.dtype()) : Cast(term, scores.dtype());
  };
  if (call.has(3)) {
    add(call.input(3));
    if (bias.rank() > 0 && (bias.dim(-1) != 1 || call.opset() >= 24)) {
      Shape missing(bias.rank(), 0);
      missing.back() = keys - bias.dim(-1);
      bias = Pad(bias, Shape(bias.rank(), 0), missing, -HUGE_VAL);
    }
  }
  if (call.Flag("is_causal")) {
    const int64_t past = call.has(4) ? call.input(4).dim(2) : 0;
    add(LessEqual(key, Positions(b, scores.shape(), 2) + static_cast<double>(past)));
  }
  if (call.has(6)) add(Less(key, AlignedAt(Cast(call.input(6, 1), DType::kI32), scores, 0)));
  return bias ? scores + bias : scores;
}

Results DefineAttention(const Call& call) {
  const Value q = HeadsOf(call, 0, "q_num_heads");
  Value k = HeadsOf(call, 1, "kv_num_heads"), v = HeadsOf(call, 2, "kv_num_heads");
  if (call.has(4)) k = Concat({call.input(4), k}, 2);
  if (call.has(5)) v = Concat({call.input(5), v}, 2);
  Require(k.dim(1) > 0 && q.dim(1) % k.dim(1) == 0, "{} query heads cannot share {} key heads",
          q.dim(1), k.dim(1));

  const double scale = call.Float("scale", 1 / std::sqrt(static_cast<double>(q.dim(3))));
  const double cap = call.Float("softcap", 0);
  const Value scores = GroupedProduct(q, MoveAxis(k, 3, 2)) * scale,
              masked = MaskScores(call, scores);
  const Value capped = cap > 0 ? Tanh(masked / cap) * cap : masked, weights = Softmax(capped, -1);
  Value y = GroupedProduct(weights, v);
  if (call.input(0).rank() == 3)
    y = Reshape(MoveAxis(y, 1, 2), {y.dim(0), y.dim(2), y.dim(1) * y.dim(3)});

  const std::vector<Value> stages = {scores, masked, capped, weights};
  const int64_t stage = call.Int("qk_matmul_output_mode", 0);
  Require(stage >= 0 && stage < stages.size(), "'qk_matmul_output_mode' must be 0 to 3");
  return {y, k, v, stages[stage]};
}

Results DefineRotaryEmbedding(const Call& call) {
  const bool packed = call.input(0).rank() == 3;
  const Value x = packed ? SplitHeads(call.input(0), call.Int("num_heads")) : call.input(0, 4);
  const int64_t stated = call.Int("rotary_embedding_dim", 0),
                half = (stated == 0 ? x.dim(3) : stated) / 2;
  const auto table = [&](int index) {
    const Value rows =
        call.has(3) ? Gather(call.input(index), call.input(3), 0) : call.input(index);
    return Unsqueeze(Slice(rows, -1, 0, half), packed ? -2 : -3);
  };
  const Value cos = table(1), sin = table(2);
  const bool interleaved = call.Flag("interleaved");
  const Value re = Slice(x, 3, 0, half, interleaved ? 2 : 1);
  const Value im = Slice(x, 3, interleaved ? 1 : half, half, interleaved ? 2 : 1);
  const Value im_sin = im * sin, im_cos = im * cos;
  const Value pairs = Stack({re * cos - im_sin, re * sin + im_cos}, interleaved ? 4 : 3);
  const Value rotated = Reshape(pairs, {x.dim(0), x.dim(1), x.dim(2), 2 * half});
  return Reshape(Concat({rotated, Slice(x, 3, 2 * half, x.dim(3) - 2 * half)}, 3),
                 call.input(0).shape());
}

}  // namespace

Operators AttentionOperators() {
  return {
      {"Attention", 23, DefineAttention},
      {"RotaryEmbedding", 23, DefineRotaryEmbedding},
  };
}

}  // namespace ingot::onnx_import
