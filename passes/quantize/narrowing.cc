#include "passes/quantize/narrowing.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "passes/ir/narrow.h"

namespace ingot::quantize {
namespace {

constexpr int64_t kFewestNarrowedWeights = 256;
// With fewer in a channel, its scale takes what 8 bits save.
constexpr int64_t kShallowestScaledChannel = 8;
constexpr int64_t kWeightsPerBlock = 32;

// What a layer can have, of that which is asked.
Precision Attainable(const LayerWeights& layer, Precision asked) {
  if (asked == Precision::k4Bits && (!layer.is_flat || layer.depth() < kWeightsPerBlock))
    asked = Precision::k8Bits;
  return asked == Precision::k8Bits && layer.depth() < kShallowestScaledChannel
             ? Precision::kFloat16
             : asked;
}

// Signed integers of `bits` bits, for the rows of a matrix in blocks.
struct BlockRounding {
  int bits;
  int64_t depth, block;

  float Level(float weight, float scale) const {
    const auto top = static_cast<float>((1 << (bits - 1)) - 1);
    return scale == 0 ? 0 : std::clamp(std::nearbyint(weight / scale), -top - 1, top);
  }

  float ScaleOf(std::span<const float> weights) const {
    const float peak = std::ranges::max(weights, {}, [](float w) { return std::abs(w); });
    if (bits == 8) return std::abs(peak) / INT8_MAX;
    // With so few levels, the peak takes the side that has one more, and clipping it a little can
    // pay.
    float best = 0, least = HUGE_VALF;
    for (const float level : {-8.0f, -7.5f, -8.5f, -9.0f}) {
      const auto scale = static_cast<float>(Half(std::clamp(peak / level, -65504.0f, 65504.0f)));
      float error = 0;
      for (const float w : weights)
        error += (Level(w, scale) * scale - w) * (Level(w, scale) * scale - w);
      if (error < least) std::tie(best, least) = std::pair(scale, error);
    }
    return best;
  }

  Tensor Scales(const Tensor& rows) const {
    const std::span<const float> all = rows.as<float>();
    return Tensor::Build<float>(
        {DType::kF32, {rows.shape()[0], CeilDiv(depth, block)}}, [&](float* out) {
          for (size_t row = 0; row < all.size(); row += depth) {
            for (int64_t k = 0; k < depth; k += block)
              *out++ = ScaleOf(all.subspan(row + k, std::min(block, depth - k)));
          }
        });
  }

  Tensor Levels(const Tensor& rows, const Tensor& scales) const {
    const float *weight = rows.as<float>().data(), *scale = scales.as<float>().data();
    return Tensor::Build<int8_t>({DType::kI8, rows.shape()}, [&](int8_t* out) {
      for (int64_t row = 0; row < rows.shape()[0]; ++row, scale += scales.shape()[1]) {
        for (int64_t k = 0; k < depth; ++k)
          *out++ = static_cast<int8_t>(Level(*weight++, scale[k / block]));
      }
    });
  }
};

// `x` as a product sees it that rounds it to bytes. Its groups are no smaller than a kernel's.
Value RoundedInGroups(Value x) {
  const int64_t depth = x.dim(-1), group = std::gcd<int64_t>(depth, 64);
  Shape shape = x.shape();
  if (group >= 32) {
    shape.back() /= group;
    shape.push_back(group);
  }
  const Value groups = Reshape(x, shape);
  const Value step = Max(Reduce(Abs(groups), Combine::kMax, {-1}), 1e-30) / INT8_MAX;
  return Reshape(Apply(Fn::kRoundEven, groups / step) * step, x.shape());
}

}  // namespace

std::optional<LayerWeights> LayerWeights::Of(const Site& site) {
  const auto* conv = site.node.as<op::Conv>();
  const bool is_table = site.node.op == Op(op::Gather{0}),
             is_matrix = site.node.as<op::MatMul>() != nullptr;
  if (!conv && !is_table && !is_matrix) return {};
  const int operand = is_table ? 0 : 1;
  const Value values = site.operands[operand];
  if (!values.is_stored() || values.dtype() != DType::kF32 ||
      values.elements() < kFewestNarrowedWeights || values.rank() < 2 ||
      (is_matrix && values.rank() > 2)) {
    return {};
  }
  return LayerWeights{values, operand, is_matrix,
                      !conv || *conv == op::Conv{Window::Of(Shape(conv->window.rank(), 1))}};
}

int64_t LayerWeights::BytesAt(Precision precision) const {
  precision = Attainable(*this, precision);
  if (precision == Precision::k8Bits) return channels() * (depth() + 4);
  if (precision == Precision::k4Bits)
    return channels() * CeilDiv(depth(), kWeightsPerBlock) * (kWeightsPerBlock / 2 + 2);
  return values.elements() * (precision == Precision::kFloat16 ? 2 : 4);
}

Value LayerWeights::At(Precision precision, bool rounds_inputs) const {
  precision = Attainable(*this, precision);
  if (precision == Precision::kFloat32) return values;
  Builder& b = values.builder();
  const Value matrix =
      is_matrix ? Transpose(values, {1, 0}) : Reshape(values, {channels(), depth()});
  const Constant source = matrix.constant().value();
  const Tensor rows = source.Load();
  const float limit = precision == Precision::k8Bits ? std::numeric_limits<float>::max() : 65504;
  if (!std::ranges::all_of(rows.as<float>(), [&](float w) { return std::abs(w) <= limit; })) {
    throw Error({.code = code::kInvalidModel,
                 .node = b.origin(),
                 .message = "a weight is not finite, or too large for float16",
                 .hint = "leave this node as it is with --keep-float"});
  }
  if (precision == Precision::kFloat16) return Cast(Cast(values, DType::kF16), DType::kF32);

  const bool is_byte = precision == Precision::k8Bits;
  const BlockRounding rounding{is_byte ? 8 : 4, depth(), is_byte ? depth() : kWeightsPerBlock};
  const Tensor scales = rounding.Scales(rows);
  // Rounded anew at each load, so that a large model's weights are never all in memory.
  const Constant levels = Constant::Deferred(
      {DType::kI8, rows.shape()}, [=] { return rounding.Levels(source.Load(), scales); },
      rows.elements());
  const NarrowForm scale_form{is_byte ? NarrowForm::Kind::kFloat32 : NarrowForm::Kind::kFloat16};
  const Value rounded =
      Scaled(b.Const(levels.WithNarrow({NarrowForm::Kind::kIntegers, rounding.bits})),
             b.Const(Constant(scales).WithNarrow(scale_form)), {}, {1, rounding.block},
             rounds_inputs && is_flat);
  return is_matrix ? Transpose(rounded, {1, 0}) : Reshape(rounded, values.shape());
}

Value WithWeights(const Site& site, const LayerWeights& layer, Value weights, bool simulate) {
  std::vector<Value> operands = site.operands;
  operands[layer.operand] = weights;
  const ScaledIntegers* form = ScaledFormOf(weights);
  if (simulate && layer.operand == 1 && form && form->rounds_inputs)
    operands[0] = RoundedInGroups(operands[0]);
  return site.b.Add(site.node.op, operands);
}

Graph WithNarrowWeights(const Graph& graph, const Narrowing& narrowing) {
  // Layers that share weights go on sharing them.
  std::map<std::tuple<const void*, Precision, bool, bool>, Constant> made;
  return Rewrite(graph, [&](const Site& site) -> Value {
    const std::optional<LayerWeights> layer = LayerWeights::Of(site);
    if (!layer) return {};
    const Precision precision = narrowing.precision(site, *layer);
    const std::tuple key(layer->values.constant()->identity(), precision, layer->is_matrix,
                         layer->is_flat);
    if (!made.contains(key))
      made.emplace(key, layer->At(precision, narrowing.rounds_inputs).constant().value());
    return WithWeights(site, *layer, site.b.Const(made.at(key)), narrowing.simulate);
  });
}

}  // namespace ingot::quantize
