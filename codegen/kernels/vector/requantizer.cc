#include "codegen/kernels/vector/requantizer.h"

#include <algorithm>
#include <cstring>

// The table starts with scalars: the zero points of input, weights and output, then the clamp's
// limits. An entry of a few vectors follows for each vector of channels.
namespace ingot::simd {

Settings Requantizer::Examine(const Graph& graph, const Node& node, const Simd& simd) {
  const op::QConv& conv = *node.as<op::QConv>();
  if (conv.raw) return {{"rescale", kRaw}};
  const Requantize& output = conv.values.output;
  int32_t shift = -31;
  for (const Rescale& rescale : output.rescales) {
    if (rescale.multiplier != 0) shift = std::max(shift, rescale.shift);
  }
  const TensorType& weights = graph.type(node.operands[1]);
  const int64_t products = weights.elements() / weights.shape[0] * 255 * 255;
  int64_t bias = 0;
  for (const int64_t value : conv.values.bias) bias = std::max(bias, std::abs(value));

  Method method = shift > 0 ? kGeneral : kRightShifts;
  if (simd.is_x86() && shift < 0) {
    if (bias + products < 1 << 30) method = kFused;
    if (bias + products <= INT32_MAX && output.min >= output.zero_point) method = kRectified;
  }
  return {{"rescale", method}};
}

int64_t Requantizer::VectorsPerEntry(Method method) {
  constexpr int64_t kVectors[] = {4, 3, 6, 5, 1};
  return kVectors[method];
}

void Requantizer::PackLane(Method method, Rescale rescale, int64_t bias, int lanes, int lane,
                           int32_t* entry) {
  const auto set = [&](int vector, int64_t value) {
    entry[vector * lanes + lane] = static_cast<int32_t>(value);
  };
  if (rescale.multiplier == 0) rescale.shift = -1;
  if (method != kFused && method != kRectified) {
    set(0, bias);
    if (method == kRaw) return;
    set(1, rescale.multiplier);
    set(2, std::max(-rescale.shift, 0));
    if (method == kGeneral) set(3, std::max(rescale.shift, 0));
    return;
  }
  // Both roundings add a half: of 2^31, and of 2^(31 + right).
  const int right = -rescale.shift;
  const int64_t halves = (int64_t{1} << 30) + (int64_t{1} << (30 + right));
  const int64_t addend = method == kFused ? 2 * halves : halves + bias * rescale.multiplier;
  int32_t* pair = entry + lane % 2 * lanes + lane / 2 * 2;
  *pair = rescale.multiplier;
  std::memcpy(pair + 2 * lanes, &addend, sizeof addend);
  set(4, method == kFused ? right : right - 1);
  if (method == kFused) set(5, bias);
}

Requantizer::Requantizer(const op::QConv& conv, const Simd& simd, const Settings& facts,
                         Arguments& arguments, std::vector<int64_t> channels,
                         std::function<std::vector<int64_t>()> corrections)
    : simd_(simd), method_(static_cast<Method>(facts.at("rescale"))), result_(conv.result) {
  const int lanes = simd.lanes();
  const int64_t vectors = VectorsPerEntry(method_), words = kScalars + vectors * channels.size();
  const auto fill = [=, method = method_, &values = conv.values, channels = std::move(channels),
                     corrections = std::move(corrections)](int32_t* table) {
    const Requantize& output = values.output;
    const int32_t scalars[] = {values.input_zero, values.weight_zero, output.zero_point, output.min,
                               output.max};
    std::copy_n(scalars, 5, table);
    const std::vector<int64_t> added = corrections();
    for (size_t i = 0; i < channels.size(); ++i) {
      const int64_t channel = channels[i];
      if (channel < 0) continue;
      const Rescale rescale =
          method == kRaw ? Rescale() : output.rescales[channel % output.rescales.size()];
      PackLane(method, rescale, values.bias[channel] + added[channel], lanes, i % lanes,
               table + kScalars + i / lanes * lanes * vectors);
    }
  };
  argument_ = arguments.Add<int32_t>(words, simd.bytes(), fill);
}

void Requantizer::Declare(CWriter& c) const {
  c.Line("const int32_t* const table = $0;", argument_);
  c.Line(
      "const int32_t input_zero = table[0], weight_zero = table[1]; (void)input_zero, "
      "(void)weight_zero;");
  if (method_ != kRaw) c.Line("const int32_t zero = table[2], low = table[3], high = table[4];");
}

void Requantizer::Seek(CWriter& c, std::string_view lane) const {
  c.Line("const int32_t* const entry = table + $scalars + ($lane) * $vectors;",
         "scalars"_a = kScalars, "lane"_a = lane, "vectors"_a = VectorsPerEntry(method_));
}

std::string Requantizer::Rescaled(std::string_view sum, int64_t vector) const {
  constexpr std::string_view kFunctions[] = {"ingot_vi_rescale", "ingot_vi_rescale_right",
                                             "ingot_vi_rescale_fused",
                                             "ingot_vi_rescale_rectified"};
  const std::string entry =
      Substitute("entry + $0", vector * simd_.lanes() * VectorsPerEntry(method_));
  if (method_ == kRaw)
    return Substitute("ingot_vi_add($sum, ingot_vi_load($entry))", "sum"_a = sum,
                      "entry"_a = entry);
  return Substitute("$rescale($sum, $entry)", "rescale"_a = kFunctions[method_], "sum"_a = sum,
                    "entry"_a = entry);
}

std::string Requantizer::Apply(std::string_view sum, int64_t vector) const {
  return Substitute(method_ == kRaw ? "$0" : "ingot_vi_offset_and_clamp($0, zero, low, high)",
                    Rescaled(sum, vector));
}

void Requantizer::Store(CWriter& c, const Epilogue& epilogue, const Epilogue::Place& origin,
                        const std::vector<Result>& results) const {
  for (size_t first = 0; first < results.size(); first += 4) {
    const std::span four =
        std::span(results).subspan(first, std::min<size_t>(4, results.size() - first));
    c.Block("", [&] {
      for (size_t i = 0; i < 4; ++i) {
        c.Line("const ingot_vi q$i = $value;", "i"_a = i,
               "value"_a = i < four.size() ? Rescaled(four[i].sum, four[i].vector) : "q0");
      }
      c.Line("const ingot_vi bytes = ingot_vi_pack_bytes(q0, q1, q2, q3, zero, low, high, $0);",
             IsSigned(result_) ? 1 : 0);
      // Quarters that follow each other in memory are stored together.
      for (size_t i = 0, next = 0; i < four.size(); i = next) {
        int64_t count = four[next++].count;
        while (next < four.size() && count == (next - i) * simd_.lanes() &&
               epilogue.Distance(four[i].delta, four[next].delta) == count) {
          count += four[next++].count;
        }
        c.Line("ingot_vi_store_quarters($address, bytes, $quarter, $count);",
               "address"_a = epilogue.OutputAddress(origin, four[i].delta), "quarter"_a = i,
               "count"_a = count);
      }
    });
  }
}

int Requantizer::cost() const {
  constexpr int kCosts[] = {20, 18, 14, 10, 1};
  return kCosts[method_];
}

std::optional<Formula> QuantizedSum(const op::QAdd& add, const Simd& simd) {
  const op::QAdd::Values& values = add.values;
  const std::vector<Rescale>& outputs = values.output.rescales;
  // Nothing may overflow when it is doubled.
  if (add.left_shift > 20 || values.rescale_a.shift > 0 || values.rescale_b.shift > 0 ||
      outputs.size() > 1 || (!outputs.empty() && outputs[0].shift > 0)) {
    return {};
  }
  // Three entries of ingot_vi_rescale_term, whose last vector is a zero point, and then the clamp.
  constexpr int64_t kEntry = 7;
  const int64_t lanes = simd.lanes();
  const auto fill = [&values, lanes](int32_t* table) {
    const Requantize& output = values.output;
    const Rescale rescales[] = {values.rescale_a, values.rescale_b, output.rescales[0]};
    const int32_t zeros[] = {values.zero_a, values.zero_b, output.zero_point};
    for (int i = 0; i < 3; ++i, table += kEntry * lanes) {
      const int right = -rescales[i].shift;
      const int64_t addend = (int64_t{1} << 31) + (right > 0 ? int64_t{1} << (31 + right) : 0);
      std::fill_n(table, 2 * lanes, rescales[i].multiplier);
      for (int64_t lane = 0; lane < lanes; ++lane)
        std::memcpy(table + 2 * (lanes + lane), &addend, sizeof addend);
      std::fill_n(table + 4 * lanes, lanes, right);
      std::fill_n(table + 5 * lanes, lanes, right > 0 ? -1 : 0);
      std::fill_n(table + 6 * lanes, lanes, zeros[i]);
    }
    std::fill_n(table, lanes, output.min);
    std::fill_n(table + lanes, lanes, output.max);
  };
  return Formula{Substitute("ingot_vi_quantized_sum($$a, $$b, $$table, $left, $subtract)",
                            "left"_a = add.left_shift, "subtract"_a = add.subtract ? 1 : 0),
                 40, (3 * kEntry + 2) * lanes, fill};
}

}  // namespace ingot::simd
