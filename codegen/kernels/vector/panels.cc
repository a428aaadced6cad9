#include "codegen/kernels/vector/panels.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "support/plain_data.h"

namespace ingot::simd {
namespace {

// Models have gigabytes of weights, so the loops that touch each of them use plain pointers.
template <typename Packed, typename Stored>
void FillPanels(const Panels& panels, const Convolution& conv, const Simd& simd,
                const Stored* weights, Stored zero, Packed* packed) {
  const int64_t per_step = panels.fold * ElementsPerStep(panels.arithmetic);
  const int64_t per_vector = simd.lanes() / panels.fold, steps = panels.steps();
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
      std::vector<int64_t> places(per_step * count);
      for (int64_t i = 0; i < places.size(); ++i)
        places[i] = PlaceInStep(simd, panels.arithmetic, panels.fold, i % count, i / count);
      const Stored* const* from = channels.data();
      for (int64_t k = 0; k < steps * per_step; ++k) {
        const int64_t tap = panels.taps[k];
        if (tap == Panels::kNoWeight) continue;
        Packed* to = packed + k / per_step * width * per_step;
        const int64_t* place = places.data() + k % per_step * count;
        for (int64_t i = 0; i < count; ++i) to[place[i]] = static_cast<Packed>(from[i][tap] - zero);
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

// For each channel, the sum of `term` over its weights less their zero point.
template <typename Term>
std::vector<int64_t> SumOverChannels(const Convolution& conv, const Term& term) {
  const Axis filter = Axis::Join({conv.weights.y, conv.weights.x, conv.weights.input});
  std::vector<int64_t> taps(filter.size()), sums(conv.channels());
  for (size_t k = 0; k < taps.size(); ++k) taps[k] = filter.Offset(k);
  VisitIntegerWeights(conv, [&](const auto* weights, auto zero) {
    for (size_t i = 0; i < sums.size(); ++i) {
      const auto* channel = weights + conv.weights.channel.Offset(i);
      int64_t sum = 0;
      for (const int64_t tap : taps) sum += term(channel[tap] - zero);
      sums[i] = sum;
    }
  });
  return sums;
}

}  // namespace

int64_t PlaceInStep(const Simd& simd, Arithmetic arithmetic, int64_t fold, int64_t channel,
                    int64_t k) {
  const int64_t elements = fold * ElementsPerStep(arithmetic), half = elements / 2,
                lanes = simd.lanes();
  if (arithmetic == Arithmetic::kCrossed)
    return (channel / lanes * elements + k) * lanes + channel % lanes;
  const bool widens = arithmetic == Arithmetic::kHalves || arithmetic == Arithmetic::kBytePairs;
  if (!widens || !simd.unit().splits_words) return channel * elements + k;
  return ((channel / lanes * 2 + k / half) * lanes + channel % lanes) * half + k % half;
}

Panels::Column Panels::ColumnOf(const Simd& simd, int64_t vector) const {
  const int64_t in_group = vector % group_vectors, in_panel = in_group % vectors;
  const int64_t width = std::min(vectors, group_vectors - (in_group - in_panel));
  return {((vector - in_panel) * steps() + in_panel) * vector_elements(simd),
          width * vector_elements(simd)};
}

std::string Panels::Make(const Convolution& conv, const Simd& simd, int64_t least_bytes) const {
  std::string data(std::max(bytes(conv, simd), least_bytes), '\0');
  const auto fill_floats = [&](auto* packed) {
    const Tensor tensor = conv.graph->values[conv.weights.source].constant->Load();
    FillPanels(*this, conv, simd, tensor.as<float>().data() + conv.weights.start, 0.0F, packed);
  };
  const auto fill_integers = [&](auto* packed) {
    VisitIntegerWeights(conv, [&](const auto* weights, auto zero) {
      if (keeps_zero) {
        const auto middle = static_cast<decltype(zero)>(std::is_signed_v<decltype(zero)> ? 0 : 128);
        std::fill_n(packed, bytes(conv, simd) / sizeof *packed, zero - middle);
        zero = middle;
      }
      FillPanels(*this, conv, simd, weights, zero, packed);
    });
  };
  if (arithmetic == Arithmetic::kFloat16) {
    fill_floats(reinterpret_cast<Half*>(data.data()));
  } else if (SumsFloats(arithmetic)) {
    fill_floats(reinterpret_cast<float*>(data.data()));
  } else if (stored == DType::kI8) {
    fill_integers(reinterpret_cast<int8_t*>(data.data()));
  } else {
    fill_integers(reinterpret_cast<int16_t*>(data.data()));
  }
  return data;
}

std::string Panels::Pack(const Convolution& conv, const Simd& simd, Arguments& arguments) const {
  const auto make = [panels = *this, conv, simd] { return Bytes(panels.Make(conv, simd)); };
  return arguments.Add({bytes(conv, simd), make, simd.bytes()});
}

std::string PackDepthwise(const Convolution& conv, const Simd& simd, Arguments& arguments) {
  Convolution dense = conv;
  dense.group_channels = conv.channels();
  dense.groups = 1;
  Panels panels{.arithmetic = conv.quantized() ? Arithmetic::kHalves : Arithmetic::kFloat,
                .stored = conv.quantized() ? DType::kI16 : DType::kF32,
                .group_vectors = CeilDiv(conv.channels(), simd.lanes())};
  const Axis filter = Axis::Join({conv.weights.y, conv.weights.x});
  for (int64_t k = 0; k < conv.taps(); ++k) {
    panels.taps.push_back(filter.Offset(k));
    if (conv.quantized()) panels.taps.push_back(Panels::kNoWeight);
  }
  return panels.Pack(dense, simd, arguments);
}

std::vector<int64_t> WeightSums(const Convolution& conv) {
  return SumOverChannels(conv, [](int32_t weight) { return weight; });
}

int64_t LargestSum(const Convolution& conv) {
  const int64_t zero = conv.quantized()->values.input_zero;
  const int64_t below = zero - LowestOf(conv.input.type), above = HighestOf(conv.input.type) - zero;
  const std::vector<int64_t> sums = WeightSums(conv);
  const std::vector<int64_t> positive =
      SumOverChannels(conv, [](int32_t w) { return std::max(w, 0); });
  int64_t largest = 0;
  for (size_t i = 0; i < sums.size(); ++i) {
    const int64_t negative = positive[i] - sums[i];
    largest = std::max(
        {largest, positive[i] * above + negative * below, positive[i] * below + negative * above});
  }
  return largest;
}

bool WeightsFitBytes(const Convolution& conv) {
  const bool is_signed = conv.graph->type(conv.weights.source).dtype == DType::kI8;
  return conv.HasStoredWeights() && conv.quantized()->values.weight_zero == (is_signed ? 0 : 128);
}

float LargestWeight(const Convolution& conv) {
  const Constant& weights = *conv.graph->values[conv.weights.source].constant;
  return DecodePlain<float>(weights.Answer("largest", [&] {
    const Tensor tensor = weights.InAnyOrder().Load();
    // In lanes, so that compilers use vectors.
    std::array<int32_t, 16> largest = {};
    const auto note = [&](size_t lane, float weight) {
      largest[lane] = std::max(largest[lane], std::bit_cast<int32_t>(weight) & INT32_MAX);
    };
    std::span<const float> rest = tensor.as<float>();
    for (; rest.size() >= largest.size(); rest = rest.subspan(largest.size())) {
      for (size_t lane = 0; lane < largest.size(); ++lane) note(lane, rest[lane]);
    }
    for (const float weight : rest) note(0, weight);
    return EncodePlain(std::fmin(std::bit_cast<float>(std::ranges::max(largest)), INFINITY));
  }));
}

void EmitPanelCopy(CWriter& c, const Simd& simd, const Axis& across, const Axis& along,
                   int64_t count, std::string_view present_depth) {
  const int64_t depth = along.size(), lanes = simd.lanes(), width = RoundUp(count, lanes);
  const std::string end =
      present_depth.empty() ? std::to_string(depth) : std::string(present_depth);
  if (across.is_contiguous()) {
    Loop(c, "k", "0", end, 1, [&] {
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
        if (!present_depth.empty()) c.Line("if (k < $0)", end);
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
    Loop(c, "k", "0", end, 1, [&] {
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
        return Substitute("(int16_t)(weights[$0] - weight_zero)",
                          Sum({across.Offset("channel + j"), along.Offset(k)}));
      };
      const int64_t second = PlaceInStep(simd, Arithmetic::kHalves, 1, 0, 1);
      const Axis first(
          {{width / simd.lanes(), 2 * simd.lanes()}, {simd.lanes(), second == 1 ? 2 : 1}});
      c.Line("int16_t* const to = panel_data + step * $size + $first;", "size"_a = 2 * width,
             "first"_a = first.Offset("j"));
      c.Line("to[0] = $0;", weight("k"));
      c.Line("to[$second] = is_pair ? $weight : 0;", "second"_a = second,
             "weight"_a = weight("k + 1"));
    });
    c.Line("(void)k;");
  });
}

}  // namespace ingot::simd
