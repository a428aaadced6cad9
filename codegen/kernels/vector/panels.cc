#include "codegen/kernels/vector/panels.h"

#include <algorithm>

namespace ingot::simd {
namespace {

// Models have gigabytes of weights, so the loops that touch each of them use plain pointers.
template <typename Packed, typename Stored>
void FillPanels(const Panels& panels, const Convolution& conv, int64_t lanes, const Stored* weights,
                Stored zero, Packed* packed) {
  const int64_t per_step = panels.fold * ElementsPerWord(panels.arithmetic);
  const int64_t per_vector = lanes / panels.fold, steps = panels.steps();
  for (int64_t group = 0; group < conv.groups; ++group) {
    for (int64_t vector = 0; vector < panels.group_vectors; vector += panels.vectors) {
      const int64_t width = std::min(panels.vectors, panels.group_vectors - vector) * per_vector;
      const int64_t count = std::min(width, conv.group_channels - vector * per_vector);
      std::vector<const Stored*> channels;
      for (int64_t i = 0; i < count; ++i) {
        const int64_t channel = group * conv.group_channels + vector * per_vector + i;
        channels.push_back(weights +
                           conv.weights.channel.Offset(conv.channel_order.Offset(channel)));
      }
      const Stored* const* from = channels.data();
      for (int64_t k = 0; k < steps * per_step; ++k) {
        const int64_t tap = panels.taps[k];
        if (tap == Panels::kNoWeight) continue;
        Packed* to = packed + k / per_step * width * per_step + k % per_step;
        for (int64_t i = 0; i < count; ++i)
          to[i * per_step] = static_cast<Packed>(from[i][tap] - zero);
      }
      packed += steps * width * per_step;
    }
  }
}

// Calls `visit` with the first weight of a QConv, and their zero point.
template <typename Visitor>
void VisitIntegerWeights(const Convolution& conv, const Visitor& visit) {
  const Tensor tensor = conv.graph->values[conv.weights.source].constant->Load();
  const int32_t zero = conv.quantized()->values.weight_zero;
  if (tensor.dtype() == DType::kI8) {
    visit(tensor.as<int8_t>().data() + conv.weights.start, static_cast<int8_t>(zero));
  } else {
    visit(tensor.as<uint8_t>().data() + conv.weights.start, static_cast<uint8_t>(zero));
  }
}

}  // namespace

std::string Panels::Pack(const Convolution& conv, const Simd& simd, Arguments& arguments) const {
  const int64_t lanes = simd.lanes(), words = conv.groups * group_vectors * lanes * steps();
  if (arithmetic == Arithmetic::kFloat) {
    return arguments.Add<float>(words, simd.bytes(), [panels = *this, conv, lanes](float* packed) {
      const Tensor tensor = conv.graph->values[conv.weights.source].constant->Load();
      FillPanels(panels, conv, lanes, tensor.as<float>().data() + conv.weights.start, 0.0F, packed);
    });
  }
  const auto fill = [panels = *this, conv, lanes](auto* packed) {
    VisitIntegerWeights(conv, [&](const auto* weights, auto zero) {
      FillPanels(panels, conv, lanes, weights, zero, packed);
    });
  };
  return arithmetic == Arithmetic::kBytes ? arguments.Add<int8_t>(4 * words, simd.bytes(), fill)
                                          : arguments.Add<int16_t>(2 * words, simd.bytes(), fill);
}

std::string PackDepthwise(const Convolution& conv, const Simd& simd, Arguments& arguments) {
  Convolution dense = conv;
  dense.group_channels = conv.channels();
  dense.groups = 1;
  Panels panels{.arithmetic = conv.quantized() ? Arithmetic::kHalves : Arithmetic::kFloat,
                .group_vectors = CeilDiv(conv.channels(), simd.lanes())};
  const Axis filter = Axis::Join({conv.weights.y, conv.weights.x});
  for (int64_t k = 0; k < conv.taps(); ++k) {
    panels.taps.push_back(filter.Offset(k));
    if (conv.quantized()) panels.taps.push_back(Panels::kNoWeight);
  }
  return panels.Pack(dense, simd, arguments);
}

std::vector<int64_t> WeightSums(const Convolution& conv) {
  const Axis filter = Axis::Join({conv.weights.y, conv.weights.x, conv.weights.input});
  std::vector<int64_t> taps(filter.size()), sums(conv.channels());
  for (size_t k = 0; k < taps.size(); ++k) taps[k] = filter.Offset(k);
  VisitIntegerWeights(conv, [&](const auto* weights, auto zero) {
    for (size_t i = 0; i < sums.size(); ++i) {
      const auto* channel = weights + conv.weights.channel.Offset(i);
      int64_t sum = 0;
      for (const int64_t tap : taps) sum += channel[tap] - zero;
      sums[i] = sum;
    }
  });
  return sums;
}

bool WeightsFitBytes(const Convolution& conv) {
  const bool is_signed = conv.graph->type(conv.weights.source).dtype == DType::kI8;
  return conv.HasStoredWeights() && conv.quantized()->values.weight_zero == (is_signed ? 0 : 128);
}

void EmitPanelCopy(CWriter& c, const Simd& simd, const Axis& across, const Axis& along,
                   int64_t count) {
  const int64_t depth = along.size(), lanes = simd.lanes(), width = RoundUp(count, lanes);
  if (across.is_contiguous()) {
    Loop(c, "k", depth, [&] {
      for (int64_t j = 0; j < count; j += lanes) {
        const std::string from = Sum({"weights + channel", along.Offset("k"), std::to_string(j)});
        c.Raw(simd.Store(Substitute("panel_data + k * $width + $j", "width"_a = width, "j"_a = j),
                         simd.Load(from, std::min(lanes, count - j)), lanes));
      }
    });
    return;
  }
  if (count < width) c.Line("memset(panel_data, 0, $0);", depth * width * 4);
  if (along.is_contiguous() && across.is_linear() && !simd.is_scalar()) {
    ForEachVector(c, simd, "j", count, [&](int64_t rows) {
      ForEachVector(c, simd, "k", depth, [&](int64_t columns) {
        c.Line(
            "ingot_vf_transpose(panel_data + k * $width + j, $width, weights + (channel + j) * "
            "$stride + k, $stride, "
            "$rows, $columns);",
            "width"_a = width, "stride"_a = across.stride(), "rows"_a = rows,
            "columns"_a = columns);
      });
    });
    return;
  }
  Loop(c, "j", count, [&] {
    Loop(c, "k", depth, [&] {
      c.Line("panel_data[k * $width + j] = weights[$offset];", "width"_a = width,
             "offset"_a = Sum({across.Offset("channel + j"), along.Offset("k")}));
    });
  });
}

void EmitIntegerPanelCopy(CWriter& c, const Simd& simd, const Axis& across, const Axis& along,
                          int64_t run, int64_t count) {
  const int64_t width = RoundUp(count, simd.lanes()), words = CeilDiv(run, 2);
  Loop(c, "step", along.size() / run * words, [&] {
    c.Line("const ptrdiff_t k = step / $words * $run + step % $words * 2;", "words"_a = words,
           "run"_a = run);
    c.Line("const int is_pair = step % $words * 2 + 1 < $run;", "words"_a = words, "run"_a = run);
    Loop(c, "j", count, [&] {
      const auto weight = [&](std::string_view k) {
        return Substitute("(uint16_t)(weights[$0] - weight_zero)",
                          Sum({across.Offset("channel + j"), along.Offset(k)}));
      };
      c.Line("const uint32_t upper = is_pair ? $0 : 0;", weight("k + 1"));
      c.Line("panel_data[step * $width + j] = (int32_t)(upper << 16 | $lower);", "width"_a = width,
             "lower"_a = weight("k"));
    });
    c.Line("(void)k;");
  });
}

}  // namespace ingot::simd
