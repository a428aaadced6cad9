// The fused transformer operators that ONNX Runtime's optimiser and quantiser write.

#include <algorithm>
#include <cmath>

#include "passes/import/onnx/operators/attention.h"
#include "passes/import/onnx/operators/common.h"

namespace ingot::onnx_import {
namespace {

[[noreturn]] void RefuseFusedForm(std::string_view what) {
  Unsupported(fmt::format("{} is not supported", what),
              "compile the model as it was before ONNX Runtime optimised it");
}

// Which keys each query may see, from a mask of lengths [batch], or of flags [batch, queries?,
// keys].
Value VisibleKeys(Value mask, Value scores) {
  if (mask.rank() == 2) return Cast(Reshape(mask, {mask.dim(0), 1, 1, mask.dim(1)}), DType::kBool);
  if (mask.rank() == 3) return Cast(Unsqueeze(mask, 1), DType::kBool);
  if (mask.shape() != Shape{scores.dim(0)}) {
    RefuseFusedForm("an attention mask of " + mask.type().ToString());
  }
  return Less(Positions(mask.builder(), scores.shape(), 3),
              AlignedAt(Cast(mask, DType::kI32), scores, 0));
}

// Queries, keys and values are [batch, heads, length, size] from here on.
Value ScaledScores(const Call& call, Value q, Value k) {
  const double scale = call.Float("scale", 0);
  return GroupedProduct(q, MoveAxis(k, 3, 2)) * (scale != 0 ? scale : DefaultScale(q, k));
}

// Gives [batch, length, heads * size]. The mask and the bias may be absent.
Value Attend(const Call& call, Value q, Value k, Value v, Value mask, Value score_bias) {
  Value scores = ScaledScores(call, q, k);
  if (score_bias) scores = scores + score_bias;
  if (mask) {
    const Value zero = call.b().Literal(scores.dtype(), 0);
    scores =
        scores + Select(VisibleKeys(mask, scores), zero, call.Float("mask_filter_value", -10000));
  }
  if (call.Flag("unidirectional")) {
    const Value last_key = Positions(call.b(), scores.shape(), 2) +
                           (SizeAlong(k, 2) - SizeAlong(q, 2)).As(DType::kI32, call.b());
    scores = Select(LessEqual(Positions(call.b(), scores.shape(), 3), last_key), scores, -HUGE_VAL);
  }
  return JoinHeads(GroupedProduct(Softmax(scores, -1), v));
}

// Self-attention on projected[batch, length, queries + keys + values]. The rest may be absent.
Results AttendProjected(const Call& call, Value projected, Value mask, Value past,
                        Value score_bias) {
  if (call.Flag("do_rotary")) RefuseFusedForm("'do_rotary'");
  if (call.Flag("past_present_share_buffer")) RefuseFusedForm("'past_present_share_buffer'");
  std::vector<Value> parts =
      SplitBySizes(projected, 2, call.Ints("qkv_hidden_sizes", Shape(3, projected.dim(2) / 3)));
  Require(parts.size() == 3, "it needs three hidden sizes");
  for (Value& part : parts) part = SplitHeads(part, call.Int("num_heads"));
  const auto with_past = [&](int which) {
    return past ? Concat({Pick(past, 0, which), parts[1 + which]}, 2) : parts[1 + which];
  };
  const Value k = with_past(0), v = with_past(1);
  const Value y = Attend(call, parts[0], k, v, mask, score_bias);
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

Results DefineMultiHeadAttention(const Call& call) {
  enum { kQuery, kKey, kValue, kBias, kMask, kScoreBias, kPastKey, kPastValue, kPastLength };
  if (!call.has(kValue)) RefuseFusedForm("packing the values with the keys");
  if (call.has(kPastLength)) RefuseFusedForm("a shared past buffer");
  if (call.wants(3)) RefuseFusedForm("giving the scores");
  const int64_t hidden = call.input(kQuery, 3).dim(2);
  const auto heads = [&](int index) {
    Value x = call.input(index);
    // Keys and values that come in heads are those of an earlier run, and have their bias.
    if (call.has(kBias) && x.rank() == 3)
      x = x + Slice(call.input(kBias, 1), 0, index * hidden, x.dim(2));
    return SplitHeads(x, call.Int("num_heads"));
  };
  Value q = heads(kQuery), k = heads(kKey), v = heads(kValue);
  if (call.has(kPastKey)) k = Concat({call.input(kPastKey), k}, 2);
  if (call.has(kPastValue)) v = Concat({call.input(kPastValue), v}, 2);
  return {Attend(call, q, k, v, call.optional(kMask), call.optional(kScoreBias)), k, v};
}

// Causal attention on caches that may be only partly filled.
class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(const Call& call)
      : call_(call),
        length_(SizeAlong(call.input(kQuery, 3), 1)),
        total_(call.b().has_sizes()
                   ? Size::Of(call.input(kTotalLength))
                   : call.KnownInt(kTotalLength, "the length of an attention's cache")) {
    for (int i = kFirstUnsupported; i < call.input_count(); ++i) {
      if (call.has(i)) RefuseFusedForm(fmt::format("input {} of GroupQueryAttention", i));
    }
    if (call.Flag("sliding_window_cache")) RefuseFusedForm("'sliding_window_cache'");
    if (!call.Flag("causal", true)) RefuseFusedForm("GroupQueryAttention that is not causal");
    if (call.wants(3)) RefuseFusedForm("giving the scores");
    Builder& b = call.b();
    CheckAtMost(length_, total_, Fault::kShape, b);
    const Value lasts = call.input(kLastPositions);
    CheckIndices(lasts, 0, total_ - 1);
    last_ = Reshape(Cast(lasts, DType::kI32), {-1, 1});
    // A prompt starts at zero, even if it ends in padding.
    const Value is_prompt = Equal((total_ - length_).value(b), 0.0);
    first_ = length_ == total_ ? Full(b, last_.type(), 0)
                               : Select(is_prompt, 0.0, last_ - (length_ - 1).As(DType::kI32, b));
    positions_ = IotaOf(b, length_, call.input(kQuery).dim(1)) + first_;
  }

  Results Define() const {
    const std::vector<Value> parts = Heads();
    const Value q = WithRotation(parts[0]);
    const Value k = Cached(kPastKey, WithRotation(parts[1])), v = Cached(kPastValue, parts[2]);
    Value scores = SoftCapped(ScaledScores(call_, q, k), call_.Float("softcap", 0));
    if (call_.has(kScoreBias)) {
      const Value bias = call_.input(kScoreBias, 4);
      scores = scores + PadBy(bias, 3, 0, SizeAlong(k, 2) - SizeAlong(bias, 3), 0.0);
    }
    scores = Select(Visible(k.dim(2)), scores, -HUGE_VAL);
    return {JoinHeads(GroupedProduct(Weights(scores), v)), k, v};
  }

 private:
  // clang-format off
  enum { kQuery, kKey, kValue, kPastKey, kPastValue, kLastPositions, kTotalLength, kCos, kSin,
         kPositions, kScoreBias, kSinks, kFirstUnsupported };
  // clang-format on

  // The queries, keys and values, which may all be packed in the first input.
  std::vector<Value> Heads() const {
    const int64_t heads = call_.Int("num_heads"), shared = call_.Int("kv_num_heads");
    if (!call_.has(kKey)) {
      return SplitBySizes(SplitHeads(call_.input(kQuery), heads + 2 * shared), 1,
                          {heads, shared, shared});
    }
    return {SplitHeads(call_.input(kQuery), heads), SplitHeads(call_.input(kKey, 3), shared),
            SplitHeads(call_.input(kValue, 3), shared)};
  }

  Value WithRotation(Value x) const {
    if (!call_.Flag("do_rotary")) return x;
    const Value rows =
        Unsqueeze(call_.has(kPositions) ? call_.input(kPositions, 2) : positions_, 1);
    const Value cos = CheckedGather(call_.input(kCos, 2), rows, 0),
                sin = Gather(call_.input(kSin, 2), rows, 0);
    return Rotated(x, cos, sin, call_.Flag("rotary_interleaved"));
  }

  // The cache at input `past`, grown to the total length if it is shorter, with `fresh` written in.
  Value Cached(int past, Value fresh) const {
    const Size held = call_.has(past) ? SizeAlong(call_.input(past, 4), 2) : 0;
    if (length_ == total_ && (held - length_).most() <= 0) return fresh;
    if (!call_.has(past)) {
      CheckEqual(length_, total_, call_.b());
      return fresh;
    }
    const Value cache = Grown(call_.input(past), 2, total_.AtLeast(held));
    if (cache.varies() && cache.dim(0) == 1) {
      CheckIndices(first_, 0, SizeAlong(cache, 2) - length_);
      return DynamicUpdate(cache, 2, first_, fresh);
    }
    return Invoke("TensorScatter", call_.With({cache, fresh, Squeeze(first_, 1)}))[0].value;
  }

  // [batch, 1, queries, keys].
  Value Visible(int64_t keys) const {
    const Value latest = Reshape(Min(positions_, last_), {-1, 1, positions_.dim(1), 1});
    const Value age = latest - Iota(call_.b(), keys), earlier = GreaterEqual(age, 0.0);
    const int64_t window = call_.Int("local_window_size", -1);
    return window > 0 && window < keys ? And(earlier, Less(age, static_cast<double>(window)))
                                       : earlier;
  }

  // A sink is one more score in each row, which has no value.
  Value Weights(Value scores) const {
    if (!call_.has(kSinks) && !call_.Flag("smooth_softmax")) return Softmax(scores, -1);
    const Value sinks = call_.has(kSinks) ? AlignedAt(call_.input(kSinks, 1), scores, 1)
                                          : call_.b().Literal(scores.dtype(), 0);
    const Value column = Broadcast(sinks, {scores.dim(0), scores.dim(1), scores.dim(2), 1});
    return SliceOf(Softmax(Concat({scores, column}, 3), -1), 3, 0, SizeAlong(scores, 3));
  }

  const Call& call_;
  Size length_, total_;  // Of the queries, and of all keys at most.
  Value first_, last_;   // [batch, 1]: the positions of the first new key and the last valid one.
  Value positions_;      // [batch, length]: those of the queries.
};

// Inputs 2 to 6 are the tables of words, positions and segments, and the norm's scale and bias.
// `as_floats` turns what was read from one of them into floats.
Results EmbedAndNormalize(const Call& call, Value positions,
                          const std::function<Value(int, Value)>& as_floats) {
  const Value tokens = call.input(0, 2);
  const auto look_up = [&](int table, Value rows) {
    return as_floats(table, CheckedGather(call.input(table, 2), rows, 0));
  };
  Value sum = look_up(2, tokens);
  sum = sum +
        look_up(3, positions ? positions : IotaOf(call.b(), SizeAlong(tokens, 1), tokens.dim(1)));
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
      {"com.microsoft.GroupQueryAttention", 1,
       [](const Call& c) { return GroupQueryAttention(c).Define(); },
       "Causal, with a plain cache of floats"},
      {"com.microsoft.MultiHeadAttention", 1, DefineMultiHeadAttention,
       "No packed inputs or shared past buffer"},
      {"com.microsoft.QAttention", 1, DefineQAttention, kPlain},
      {"com.microsoft.QEmbedLayerNormalization", 1, DefineQEmbedLayerNormalization},
  };
}

}  // namespace ingot::onnx_import
