#include "codegen/kernels/vector/requantizer.h"

#include <algorithm>
#include <cstring>

// The table starts with scalars: the zero points of input, weights and output, then the clamp's
// limits. An entry of a few vectors follows for each vector of channels.
#include "codegen/kernels/mcu/linear_add.h"

namespace ingot::simd {

Settings Requantizer::Examine(const Graph& graph, const Node& node, const Simd& simd) {
  const op::QConv& conv = *node.as<op::QConv>();
  if (conv.raw) return {{"rescale", kRaw}};
  if (conv.accumulator == DType::kI64) return {{"rescale", kWide}};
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
  Settings facts = {{"rescale", method}};
  if (!simd.is_x86() && shift < 0) facts["proved_down"] = output.min >= output.zero_point ? 1 : 0;
  if (output.min <= LowestOf(conv.result) && output.max >= HighestOf(conv.result))
    facts["proved_unclamped"] = 1;
  return facts;
}

void Requantizer::Generalize(Settings& facts) {
  facts.erase("proved_down");
  facts.erase("proved_unclamped");
  if (facts.contains("rescale") && facts["rescale"] < kRaw) facts["rescale"] = kGeneral;
}

Requantizer::Method Requantizer::MethodOf(const Settings& facts) {
  const auto down = facts.find("proved_down");
  if (down != facts.end()) return down->second != 0 ? kDownRectified : kDown;
  return static_cast<Method>(facts.at("rescale"));
}

int64_t Requantizer::VectorsPerEntry(Method method) {
  constexpr int64_t kVectors[] = {4, 3, 6, 5, 1, 3, 3, 4};
  return kVectors[method];
}

void Requantizer::PackLane(Method method, Rescale rescale, int64_t bias, int lanes, int lane,
                           int32_t* entry) {
  const auto set = [&](int vector, int64_t value) {
    entry[vector * lanes + lane] = static_cast<int32_t>(value);
  };
  if (method == kWide) {
    const int64_t multiplier =
        std::min<int64_t>((rescale.multiplier + int64_t{0x8000}) >> 16, 0x7fff);
    const int shift = std::max(15 - rescale.shift, 1);
    const uint64_t addend = static_cast<uint64_t>(bias) * multiplier + (uint64_t{1} << (shift - 1));
    set(0, multiplier);
    set(1, shift);
    std::memcpy(entry + 2 * (lanes + lane), &addend, sizeof addend);
    return;
  }
  if (rescale.multiplier == 0) rescale.shift = -1;
  if (method != kFused && method != kRectified) {
    set(0, bias);
    if (method == kRaw) return;
    set(1, rescale.multiplier);
    set(2,
        method == kDown || method == kDownRectified ? rescale.shift : std::max(-rescale.shift, 0));
    if (method == kGeneral) set(3, std::max(rescale.shift, 0));
    return;
  }
  // Both roundings add a half: of 2^31, and of 2^(31 + right).
  const int right = -rescale.shift;
  const int64_t halves = (int64_t{1} << 30) + (int64_t{1} << (30 + right));
  const int64_t addend = method == kFused ? 2 * halves : halves + bias * rescale.multiplier;
  if (method == kFused) {
    set(0, bias);
    entry += lanes;
  }
  int32_t* pair = entry + lane % 2 * lanes + lane / 2 * 2;
  *pair = rescale.multiplier;
  std::memcpy(pair + 2 * lanes, &addend, sizeof addend);
  set(4, method == kFused ? right : right - 1);
}

Requantizer::Requantizer(const op::QConv& conv, const Simd& simd, const Settings& facts,
                         Arguments& arguments, std::vector<int64_t> channels,
                         std::function<std::vector<int64_t>()> corrections)
    : simd_(simd),
      method_(MethodOf(facts)),
      result_(conv.result),
      clamps_(!facts.contains("proved_unclamped")) {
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

std::string Requantizer::Entry(int64_t vector) const {
  return Substitute("entry + $0", vector * simd_.lanes() * VectorsPerEntry(method_));
}

std::string Requantizer::Start(int64_t vector) const {
  return method_ == kRectified || method_ == kWide ? "ingot_vi_zero()"
                                                   : Substitute("ingot_vi_load($0)", Entry(vector));
}

std::string Requantizer::Rescaled(std::string_view sum, int64_t vector) const {
  constexpr std::string_view kSuffixes[] = {"", "_right", "_fused",          "_rectified",
                                            "", "_down",  "_down_rectified", "_wide"};
  if (method_ == kRaw) return std::string(sum);
  return Substitute("ingot_vi_rescale$method($sum, $entry)", "method"_a = kSuffixes[method_],
                    "sum"_a = sum, "entry"_a = Entry(vector));
}

std::string Requantizer::Apply(std::string_view sum, int64_t vector) const {
  return Substitute(method_ == kRaw ? "$0" : "ingot_vi_offset_and_clamp($0, zero, low, high)",
                    Rescaled(sum, vector));
}

void Requantizer::Store(CWriter& c, const Epilogue& epilogue, const Epilogue::Place& origin,
                        const std::vector<Result>& results) const {
  // A store of bytes could change the table, for all that the C compiler knows. So those come last.
  for (size_t first = 0; first < results.size(); first += 4) {
    // Packing offsets and clamps by itself, if nothing else comes between.
    const bool direct = epilogue.OnlyStores();
    std::vector<std::string> four;
    for (size_t i = first; i < std::min(first + 4, results.size()); ++i) {
      const Result& r = results[i];
      four.push_back(direct ? Rescaled(r.sum, r.vector) : Substitute("q$0", i));
      if (direct) continue;
      c.Line("ingot_vi $0;", four.back());
      epilogue.Compute(c, Apply(r.sum, r.vector), origin, r.delta, r.count, four.back());
    }
    four.resize(4, std::string(four[0]));
    const DType type = epilogue.type();
    c.Line("const ingot_vi bytes$n = ingot_vi_pack_bytes($four, $limits, $signed, $clamps);",
           "n"_a = first / 4, "four"_a = fmt::join(four, ", "),
           "limits"_a = direct           ? "zero, low, high"
                        : IsSigned(type) ? "0, -128, 127"
                                         : "0, 0, 255",
           "signed"_a = +IsSigned(type), "clamps"_a = +(direct && clamps_));
  }
  // Quarters that follow each other in memory are stored together.
  for (size_t i = 0, next = 0; i < results.size(); i = next) {
    int64_t count = results[next++].count;
    while (next < results.size() && next % 4 != 0 && count == (next - i) * simd_.lanes() &&
           epilogue.Distance(results[i].delta, results[next].delta) == count) {
      count += results[next++].count;
    }
    c.Line("ingot_vi_store_quarters($address, bytes$n, $quarter, $count);",
           "address"_a = epilogue.OutputAddress(origin, results[i].delta), "n"_a = i / 4,
           "quarter"_a = i % 4, "count"_a = count);
  }
}

int Requantizer::cost() const {
  constexpr int kCosts[] = {20, 18, 14, 10, 1, 6, 5, 16};
  return kCosts[method_];
}

std::optional<Formula> QuantizedSum(const Node& node) {
  const op::QAdd& add = *node.as<op::QAdd>();
  const op::QAdd::Values& values = add.values;
  const std::vector<Rescale>& outputs = values.output.rescales;
  if (add.left_shift > 20 || values.rescale_a.shift > 0 || values.rescale_b.shift > 0 ||
      outputs.size() > 1 || (!outputs.empty() && outputs[0].shift > 0)) {
    return {};
  }
  const auto fill = [&values](int32_t* table) {
    const Requantize& output = values.output;
    for (const auto& [rescale, zero] : {std::pair(values.rescale_a, values.zero_a),
                                        {values.rescale_b, values.zero_b},
                                        {output.rescales[0], output.zero_point}}) {
      for (const int32_t word : {rescale.multiplier, -rescale.shift, zero}) *table++ = word;
    }
    table[0] = output.min;
    table[1] = output.max;
  };
  return Formula{Substitute("ingot_vi_quantized_sum($$a, $$b, $$table, $left, $subtract)",
                            "left"_a = add.left_shift, "subtract"_a = +add.subtract),
                 40, 11, fill, &node};
}

bool HasLinearSums(const Graph& group) {
  const auto is_sum = [](const Node& node) { return node.as<op::QAdd>() != nullptr; };
  return std::ranges::any_of(group.nodes, is_sum) &&
         std::ranges::all_of(group.nodes, [&](const Node& node) {
           return !is_sum(node) ||
                  mcu::FindLinearAdd(*node.as<op::QAdd>(), group.type(node.results[0]).dtype);
         });
}

Formula LinearSum(const Node& node, DType type, const Simd& simd) {
  const int64_t lanes = simd.lanes();
  const auto fill = [&add = *node.as<op::QAdd>(), type, lanes](int32_t* table) {
    const mcu::LinearAdd form = *mcu::FindLinearAdd(add, type);
    const Requantize& output = add.values.output;
    for (const int32_t word : {form.a_factor, form.b_factor, form.addend, output.min, output.max})
      table = std::fill_n(table, lanes, word);
  };
  return {Substitute("ingot_vi_linear_sum($$a, $$b, $$table, $0)", mcu::LinearAdd::kShift), 7,
          5 * lanes, fill};
}

}  // namespace ingot::simd
