// The layers of language models that carry a state of fixed size from token to token.

#include "passes/import/onnx/operators/common.h"
#include "passes/import/regions.h"
#include "passes/ir/windows.h"

namespace ingot::onnx_import {
namespace {

Results DefineCausalConvWithState(const Call& call) {
  const Value x = call.input(0, 3), weights = call.input(1, 3);
  Window window = Window::Of({weights.dim(2)});
  window.dilation = {call.Int("dilation", 1)};
  Require(window.size[0] > 0 && window.dilation[0] > 0,
          "the kernel and its dilation must be positive");
  const int64_t history = window.Span(0) - 1;
  const Value past = call.has(3) ? call.input(3, 3)
                                 : Full(call.b(), {x.dtype(), {x.dim(0), x.dim(1), history}}, 0);
  Require(past.dim(2) == history, "the state must hold {} positions", history);
  const Value all = Concat({past, x}, 2);
  Value y = x;
  if (x.dim(2) > 0) {
    y = Conv(ChannelsLast(all), ChannelsLast(weights), window, x.dim(1));
    y = ChannelsFirst(call.has(2) ? y + call.input(2, 1) : y);
  }
  if (call.Choice("activation", {"none", "silu", "swish"}) != "none") y = y * Sigmoid(y);
  return {y, Slice(all, 2, x.dim(2), history)};
}

// x[batch, length, heads * size] as [batch, length, wanted, size], with each head repeated.
Value RepeatedHeads(Value x, int64_t heads, int64_t wanted) {
  Require(heads > 0 && wanted % heads == 0 && x.dim(2) % heads == 0,
          "{} does not hold {} heads that {} can share", x.type().ToString(), heads, wanted);
  const int64_t batch = x.dim(0), length = x.dim(1), size = x.dim(2) / heads;
  x = Reshape(x, {batch, length, heads, 1, size});
  return Reshape(Tile(x, {1, 1, 1, wanted / heads, 1}), {batch, length, wanted, size});
}

Results DefineLinearAttention(const Call& call) {
  enum { kQuery, kKey, kValue, kPast, kDecay, kRate };
  const std::string_view rule =
      call.Choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const int64_t queries = call.Int("q_num_heads"), keys = call.Int("kv_num_heads");
  const int64_t heads = call.Int("v_num_heads", 0) > 0 ? call.Int("v_num_heads") : keys;
  const int64_t readers = std::max(queries, heads);
  const Value q = RepeatedHeads(call.input(kQuery, 3), queries, readers);
  const Value k = RepeatedHeads(call.input(kKey, 3), keys, heads);
  const Value v = RepeatedHeads(call.input(kValue, 3), heads, heads);
  Value decay, rate;
  if (rule.starts_with("gated")) decay = Exp(RepeatedHeads(call.input(kDecay, 3), heads, heads));
  if (rule.ends_with("delta")) rate = Unsqueeze(call.input(kRate, 3), 3);
  const int64_t batch = q.dim(0), length = q.dim(1), depth = k.dim(3), width = v.dim(3);

  // The state, the outputs, and if they are wanted, the states after each token.
  const auto zeros = [&](Shape shape) { return Full(call.b(), {q.dtype(), std::move(shape)}, 0); };
  Values last = {call.has(kPast) ? call.input(kPast, 4) : zeros({batch, heads, depth, width})};
  last.push_back(zeros({batch, length, readers * width}));
  if (call.wants(2)) last.push_back(zeros({batch, length, heads, depth, width}));
  last = Repeat(call.b(), length, last, [&](Value token, const Values& carried) {
    const auto now = [&](Value x) { return Squeeze(DynamicSlice(x, 1, token, 1), 1); };
    Value state = decay ? carried[0] * Unsqueeze(now(decay), 3) : carried[0];
    Value update = Unsqueeze(now(v), 2);
    if (rate) {
      const Value error = update - MatMul(Unsqueeze(now(k), 2), state);
      update = error * Unsqueeze(now(rate), 3);
    }
    state = state + Unsqueeze(now(k), 3) * update;
    const Value y = MatMul(Reshape(now(q), {batch, heads, -1, depth}), state);
    Values next = {state, DynamicUpdate(carried[1], 1, token, Reshape(y, {batch, 1, -1}))};
    if (call.wants(2)) next.push_back(DynamicUpdate(carried[2], 1, token, Unsqueeze(state, 1)));
    return next;
  });
  const double scale = call.Float("scale", 0);
  std::swap(last[0], last[1]);
  last[0] = last[0] * (scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(depth)));
  return last;
}

}  // namespace

Operators StateSpaceOperators() {
  return {
      {"CausalConvWithState", 27, DefineCausalConvWithState},
      {"LinearAttention", 27, DefineLinearAttention},
  };
}

}  // namespace ingot::onnx_import
