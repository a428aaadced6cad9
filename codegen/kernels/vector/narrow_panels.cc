#include "codegen/kernels/vector/narrow_panels.h"

#include "passes/ir/narrow.h"

namespace ingot::simd {
namespace {

const Constant& WeightsOfLayer(const Convolution& conv) {
  return conv.graph->values[conv.weights.source].constant.value();
}

int ChannelAxisOf(const Convolution& conv) {
  return conv.node->as<op::MatMul>() ? WeightsOfLayer(conv).type().rank() - 1 : 0;
}

// What makes a stored integer, or its zero point, a signed byte.
float ShiftToSigned(const ScaledIntegers& form) {
  return IsSigned(form.integers.type().dtype) ? 0 : 128;
}

// The panels of floats that `pack` makes of `weights`, in place of the layer's.
Bytes PackedInstead(Convolution conv, const Constant& weights,
                    const NarrowPanels::PackFloats& pack) {
  Graph graph = *conv.graph;
  graph.values[conv.weights.source].constant = weights;
  conv.graph = &graph;
  const Settings no_facts;
  Arguments arguments(graph, no_facts);
  pack(conv, arguments);
  return arguments.blocks().at(0).make();
}

Constant SignedBytesAsFloats(const ScaledIntegers& form) {
  const Tensor integers = form.integers.Load();
  const int flip = static_cast<int>(ShiftToSigned(form));
  return Constant(Tensor::Build<float>({DType::kF32, integers.shape()}, [&](float* out) {
    for (const uint8_t byte : integers.as<uint8_t>()) *out++ = static_cast<int8_t>(byte ^ flip);
  }));
}

}  // namespace

Settings NarrowPanels::Examine(const Convolution& conv) {
  if (conv.quantized() || conv.weights.source < 0 || !conv.HasStoredWeights()) return {};
  const Constant& weights = WeightsOfLayer(conv);
  if (const Reals reals = Reals::Of(weights); reals.kind() != Reals::kFloat32)
    return {{"weight_reals", reals.kind()}};
  const NarrowForm* form = weights.narrow();
  if (form == nullptr || !form->scaled || conv.weights.source != conv.node->operands[1]) return {};
  const ScaledIntegers& scaled = *form->scaled;
  if (scaled.scales.type().elements() != scaled.scales.type().shape[ChannelAxisOf(conv)]) return {};
  return {{"weight_zeros",
           scaled.zeros.Load().ToDoubles() != std::vector<double>{ShiftToSigned(scaled)}}};
}

std::optional<NarrowPanels> NarrowPanels::Of(const Settings& facts, const Simd& simd) {
  if (!facts.contains("weight_reals") && !facts.contains("weight_zeros")) return {};
  return NarrowPanels(facts, simd);
}

NarrowPanels::NarrowPanels(const Settings& facts, const Simd& simd)
    : simd_(simd),
      kind_(mcu::FloatWeightsOf(facts)),
      reals_(facts.contains("weight_reals") ? facts.at("weight_reals") : 0),
      is_scaled_(facts.contains("weight_zeros")),
      has_zeros_(is_scaled_ && facts.at("weight_zeros") != 0) {}

std::string NarrowPanels::Pack(const Convolution& conv, const PackFloats& pack,
                               const std::vector<int64_t>& channels, Arguments& arguments) {
  const auto per_channel = [&](bool zeros) {
    return arguments.Add<float>(std::ssize(channels), simd_.bytes(), [=](float* out) {
      const ScaledIntegers& form = WeightsOfLayer(conv).narrow()->scaled.value();
      const std::vector<double> values = (zeros ? form.zeros : form.scales).Load().ToDoubles();
      for (const int64_t channel : channels) {
        const size_t at = std::max<int64_t>(channel, 0) / form.block[ChannelAxisOf(conv)];
        *out++ = static_cast<float>(values[at % values.size()]) - (zeros ? ShiftToSigned(form) : 0);
      }
    });
  };
  if (is_scaled_) scales_ = per_channel(/*zeros=*/false);
  if (has_zeros_) zeros_ = per_channel(/*zeros=*/true);
  Arguments wide(*conv.graph, arguments.facts());
  pack(conv, wide);
  const int64_t count = wide.blocks().at(0).bytes / 4;
  const auto fill = [conv, pack, count, reals = reals_, is_scaled = is_scaled_](char* out) {
    const Constant& weights = WeightsOfLayer(conv);
    const Tensor floats(
        {DType::kF32, {count}},
        PackedInstead(conv,
                      is_scaled ? SignedBytesAsFloats(weights.narrow()->scaled.value()) : weights,
                      pack));
    const float* from = floats.as<float>().data();
    for (int64_t i = 0; is_scaled && i < count; ++i)
      out[i] = static_cast<char>(static_cast<int8_t>(from[i]));
    for (int64_t i = 0; !is_scaled && i < count; ++i) reals.Put(from[i], out + 2 * i);
  };
  return arguments.Add<char>(count * SizeOf(stored()), simd_.bytes(), fill);
}

void NarrowPanels::Seek(CWriter& c, std::string_view first) const {
  constexpr std::string_view kLine =
      "const float* const $name = (const float*)$argument + ($first);";
  if (is_scaled_)
    c.Line(kLine, "name"_a = "weight_scales", "argument"_a = scales_, "first"_a = first);
  if (has_zeros_)
    c.Line(kLine, "name"_a = "weight_zeros", "argument"_a = zeros_, "first"_a = first);
}

std::string NarrowPanels::PerChannel(std::string_view name, int64_t vector) const {
  return simd_.Load(fmt::format("{} + {}", name, vector * simd_.lanes()), simd_.lanes());
}

std::string NarrowPanels::Load(std::string_view address, int64_t vector) const {
  if (!is_scaled_) return reals_.Load(simd_, address);
  const std::string code = Substitute(simd_.is_scalar() ? "(float)$0" : "ingot_vi_to_float($0)",
                                      simd_.Load(address, simd_.lanes(), DType::kI8));
  return has_zeros_ ? code + " - " + PerChannel("weight_zeros", vector) : code;
}

std::string NarrowPanels::Finish(const std::string& sum, int64_t vector) const {
  return is_scaled_ ? sum + " * " + PerChannel("weight_scales", vector) : sum;
}

}  // namespace ingot::simd
