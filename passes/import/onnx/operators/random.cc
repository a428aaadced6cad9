// Random operators. They draw from one state, which the caller can seed.

#include "passes/ir/random.h"

#include <bit>

#include "passes/import/onnx/operators/common.h"
#include "passes/import/onnx/scope.h"
#include "passes/ir/varying.h"

namespace ingot::onnx_import {
namespace {

// Nodes with one `seed` draw the same numbers, and any other its own.
uint32_t StreamOfNode(const Call& call) {
  if (call.scope().repeats())
    Unsupported("a random operator inside a loop is not supported",
                "draw the noise of all trips before the loop");
  const uint32_t own = ++call.scope().session().draws;
  return call.Has("seed") ? ~std::bit_cast<uint32_t>(static_cast<float>(call.Float("seed"))) : own;
}

// The `shape` of `dtype`, or what is like input 0.
TensorType RandomType(const Call& call) {
  const bool is_like = call.input_count() > 0;
  const DType type = call.TypeAttribute("dtype", is_like ? call.input(0).dtype() : DType::kF32);
  return {type, is_like ? call.input(0).shape() : call.Ints("shape")};
}

Value Drawn(const Call& call, Value (*draw)(Value, uint32_t, const TensorType&)) {
  const Value noise = draw(call.scope().session().seed, StreamOfNode(call), RandomType(call));
  return call.has(0) && call.input(0).varies() ? Limited(noise, SizesOfAxes(call.input(0))) : noise;
}

Results DefineRandomNormal(const Call& call) {
  const Value noise = Drawn(call, RandomNormal);
  return noise * call.Float("scale", 1) + call.Float("mean", 0);
}

Results DefineRandomUniform(const Call& call) {
  const Value noise = Drawn(call, RandomUniform);
  return noise * (call.Float("high", 1) - call.Float("low", 0)) + call.Float("low", 0);
}

Results DefineBernoulli(const Call& call) {
  const Value odds = call.input(0),
              noise = RandomUniform(call.scope().session().seed, StreamOfNode(call), odds.type());
  return Cast(Less(noise, odds), call.TypeAttribute("dtype", odds.dtype()));
}

Results DefineMultinomial(const Call& call) {
  const Value classes = RandomClasses(call.scope().session().seed, StreamOfNode(call),
                                      call.input(0, 2), call.Int("sample_size", 1));
  return Cast(classes, call.TypeAttribute("dtype", DType::kI32));
}

}  // namespace

Operators RandomOperators() {
  constexpr std::string_view kOutside = "Not inside a loop";
  return {
      {"Bernoulli", 15, DefineBernoulli, kOutside},
      {"Multinomial", 7, DefineMultinomial, kOutside},
      {"RandomNormal", 1, DefineRandomNormal, kOutside},
      {"RandomNormalLike", 1, DefineRandomNormal, kOutside},
      {"RandomUniform", 1, DefineRandomUniform, kOutside},
      {"RandomUniformLike", 1, DefineRandomUniform, kOutside},
  };
}

}  // namespace ingot::onnx_import
