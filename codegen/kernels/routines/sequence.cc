// SVDF's filters, an LSTM's gates, the softmax and bilinear resizing, on integers.

#include "codegen/kernels/routines/routine.h"
#include "passes/ir/fixed_math.h"

namespace ingot::routines {
namespace {

double ResultElements(const RoutineGroup& group) {
  return static_cast<double>(group.result().elements());
}

// Reads the multiplier and the shift that `p` starts with.
void DeclareParameters(CWriter& c, const RoutineGroup& group) {
  c.Line("const int32_t* const p = $0;", group.Operand(group.operands() - 1));
  c.Line("const int32_t doubled = (int32_t)((uint32_t)p[0] * 2), shift = p[1] - 1;");
}

KernelCode EmitTimeFilters(const RoutineGroup& group, const Target& /*target*/) {
  const int64_t memory = group.row_size(), rank = group.settings()[0],
                units = group.result().shape[1];
  constexpr int64_t kUnrolledTaps = 32;
  CWriter c;
  c.Line("(void)scratch;");
  DeclareParameters(c, group);
  c.Line("const int32_t zero = p[2], start = ingot_bound(*$start, 0, $memory);",
         "start"_a = group.Operand(2), "memory"_a = memory);
  const auto taps = [&](int64_t count) {
    for (int64_t i = 0; i + 3 < count; i += 4) c.Line("INGOT_DOT_FOUR(x + $0, w + $0, sum);", i);
    if (count % 4 >= 2) c.Line("sum = ingot_dot_pair(x + $0, w + $0, sum);", count / 4 * 4);
    if (count % 2 != 0) c.Line("sum += (uint32_t)((int32_t)x[$0] * w[$0]);", count - 1);
  };
  c.For("row", "begin", "end", 1, [&] {
    c.Line("const int16_t *x = $rings + row * $size, *w = $weights + start;",
           "rings"_a = group.Operand(0), "size"_a = units * rank * memory,
           "weights"_a = group.Operand(1));
    c.Line("const int32_t* bias = $0;", group.Operand(3));
    c.Line("int8_t* out = $first + row * $units;", "first"_a = group.Result(), "units"_a = units);
    c.Block(Substitute("for (int8_t* const last = out + $0; out != last;)", units), [&] {
      c.Line("uint32_t sum = (uint32_t)*bias++;");
      c.For("filter", rank, [&] {
        const int64_t rounds = (memory - 1) / kUnrolledTaps, rest = memory - rounds * kUnrolledTaps;
        if (rounds > 0) {
          c.For("round", rounds, [&] {
            taps(kUnrolledTaps);
            c.Line("x += $0, w += $0;", kUnrolledTaps);
          });
        }
        taps(rest);
        c.Line("x += $rest, w += $skip;", "rest"_a = rest, "skip"_a = rest + memory);
      });
      c.Line(
          "*out++ = ingot_saturate_int8(ingot_shrink_right((int32_t)sum, doubled, shift) + zero);");
    });
  });
  return {.body = c.text(), .rows = group.result().shape[0]};
}

Operations CountTimeFilters(const RoutineGroup& group, const Target& target) {
  const double n = ResultElements(group),
               steps = static_cast<double>(group.type(0).elements()) / (target.dsp ? 2 : 1);
  return {.alu = 9 * n,
          .multiply_adds = steps,
          .long_multiplies = n,
          .loads = 2 * steps + n,
          .stores = n,
          .jumps = n};
}

// The logistic function less a half on both sides of zero, with each step beside the next.
std::vector<Tensor> LogisticPairs(const RoutineGroup& /*group*/) {
  const std::vector<int64_t> steps = fixed::LogisticSteps();
  std::vector<int64_t> pairs;
  for (int step = -256; step < 256; ++step) {
    for (const int at : {step, step + 1})
      pairs.push_back(at < 0 ? 32768 - steps[-at] : steps[at] - 32768);
  }
  return {Tensor::FromInts({DType::kI16, {std::ssize(pairs)}}, pairs)};
}

// `unit` writes one element of `out`. Gate(k) is C for the sum of a gate's two projections.
KernelCode ForEachUnit(
    const RoutineGroup& group,
    const std::function<void(CWriter&, const std::function<std::string(int)>&)>& unit) {
  const int64_t units = group.result().shape[1];
  return ForEachRow(group, [&](CWriter& c) {
    DeclareParameters(c, group);
    c.Line("const int16_t *h = $recurrent + row * $gates, *cell = $cell + row * $units;",
           "recurrent"_a = group.Operand(1), "gates"_a = 4 * units, "cell"_a = group.Operand(2),
           "units"_a = units);
    c.Line("const int16_t* const table = $0 + 512;", group.Table(0, DType::kI16));
    c.Block(
        Substitute("for (const int16_t* const last = x + $0; x != last; ++x, ++h, ++cell, ++out)",
                   units),
        [&] {
          unit(c, [&](int gate) {
            return Substitute("3 * (int32_t)ingot_saturate_int16((int32_t)x[$0] + h[$0])",
                              gate * units);
          });
        });
  });
}

KernelCode EmitLstmCell(const RoutineGroup& group, const Target& /*target*/) {
  return InPlaceOf(
      2, group, ForEachUnit(group, [](CWriter& c, const auto& gate) {
        c.Line("int32_t fresh = ingot_logistic16($0, table);", gate(0));
        c.Line("fresh = ingot_shrink_right(fresh * ingot_tanh16($0, table), doubled, shift);",
               gate(3));
        c.Line("int32_t kept = (ingot_logistic16($0, table) * *cell + 1) >> 1;", gate(1));
        c.Line("kept = (kept + (kept >> 31) + (1 << 13)) >> 14;");
        c.Line(
            "*out = (int16_t)ingot_bound((int32_t)ingot_saturate_int16(fresh) + "
            "ingot_saturate_int16(kept), p[2], p[3]);");
      }));
}

KernelCode EmitLstmHidden(const RoutineGroup& group, const Target& /*target*/) {
  return ForEachUnit(group, [&](CWriter& c, const auto& gate) {
    c.Line("int32_t shown = ingot_tanh16((*cell * p[3] + p[4]) >> p[5], table);");
    c.Line("shown = ingot_shrink_right(shown * ingot_logistic16($0, table), doubled, shift);",
           gate(2));
    c.Line("*out = ingot_saturate_$0(shown + p[2]);", DTypeName(group.result().dtype));
  });
}

Operations CountLstmGates(const RoutineGroup& group, const Target& /*target*/) {
  const double n = ResultElements(group),
               functions = n * (group.kind() == RoutineKind::kLstmCell ? 3 : 2);
  return {.alu = 9 * functions + 14 * n,
          .multiply_adds = 2 * functions + n,
          .long_multiplies = n,
          .loads = 3 * functions + 3 * n,
          .stores = n,
          .jumps = n};
}

KernelCode EmitSoftmaxRows(const RoutineGroup& group, const Target& /*target*/) {
  const int bits = 8 * SizeOf(group.result().dtype);
  const int64_t size = group.row_size();
  KernelCode code = ForEachRow(group, [&](CWriter& c) {
    // In `line`, $0 is a position.
    const auto each = [&](const std::string& line) {
      if (size >= 8)
        c.For("i", "0", std::to_string(size / 4 * 4), 4, [&] {
          for (int i = 0; i < 4; ++i) c.Line(line, Substitute("i + $0", i));
        });
      for (int64_t i = size >= 8 ? size / 4 * 4 : 0; i < size; ++i) c.Line(line, i);
    };
    c.Line("int32_t top = INT8_MIN, sum = 0;");
    each("top = x[$0] > top ? x[$0] : top;");
    c.Line("const uint32_t* const exps = (const uint32_t*)$0;", group.Operand(1));
    each("sum += (int32_t)((exps[top - x[$0]] + 2048) >> 12);");
    c.Line("const int32_t zeros = ingot_leading_zeros((uint32_t)sum, 32), shift = $0 - zeros;",
           43 - bits);
    c.Line("const uint32_t inverse = ingot_reciprocal((uint32_t)sum << zeros & INT32_MAX);");
    c.Line("const uint32_t half = UINT32_C(1) << (shift - 1);");
    each(
        Substitute("out[$$0] = ingot_saturate_int$bits((int32_t)((ingot_fraction_of(exps[top - "
                   "x[$$0]], inverse) + half) >> shift) - $lowest);",
                   "bits"_a = bits, "lowest"_a = 1 << (bits - 1)));
  });
  return bits == 8 ? InPlaceOf(0, group, code) : code;
}

Operations CountSoftmaxRows(const RoutineGroup& group, const Target& /*target*/) {
  const double n = ResultElements(group), rows = static_cast<double>(group.rows());
  return {.alu = 13 * n + 50 * rows,
          .long_multiplies = n + 7 * rows,
          .loads = 5 * n,
          .stores = n,
          .jumps = 0.75 * n};
}

// Two source rows are mixed into scratch, and then each two of its pixels.
KernelCode EmitBilinear(const RoutineGroup& group, const Target& /*target*/) {
  const Shape &from = group.type(0).shape, &to = group.result().shape;
  const int64_t channels = from[3], line = from[2] * channels;
  CWriter c;
  c.Line("int32_t* const mixed = (int32_t*)scratch;");
  c.For("row", "begin", "end", 1, [&] {
    c.Line("const int8_t* const image = $x + row / $rows * $size;", "x"_a = group.Operand(0),
           "rows"_a = to[1], "size"_a = from[1] * line);
    c.Line("const int32_t* tap = $taps + row % $rows * 3;", "taps"_a = group.Operand(1),
           "rows"_a = to[1]);
    c.Line("const int8_t* const above = image + ingot_bound(tap[0], 0, $last) * $line;",
           "last"_a = from[1] - 1, "line"_a = line);
    c.Line("const int8_t* const below = image + ingot_bound(tap[1], 0, $last) * $line;",
           "last"_a = from[1] - 1, "line"_a = line);
    c.Line("const int32_t down = tap[2], up = 1024 - down;");
    c.Line("INGOT_UNROLL(4)");
    c.For("i", line, [&] { c.Line("mixed[i] = above[i] * up + below[i] * down;"); });
    c.Line("int8_t* out = $first + row * $size;", "first"_a = group.Result(),
           "size"_a = to[2] * channels);
    c.Line("tap = $0;", group.Operand(2));
    c.Block(
        Substitute("for (const int32_t* const last = tap + $count; tap != last; tap += 3, out += "
                   "$channels)",
                   "count"_a = 3 * to[2], "channels"_a = channels),
        [&] {
          c.Line(
              "const int32_t* const left = mixed + (tap[0] < $last ? tap[0] : $last) * $channels;",
              "last"_a = from[2] - 1, "channels"_a = channels);
          c.Line(
              "const int32_t *const right = mixed + tap[1] * $0, later = tap[2], earlier = 1024 - "
              "later;",
              channels);
          c.Line("INGOT_UNROLL(4)");
          c.For("i", channels, [&] {
            c.Line("const int32_t sum = left[i] * earlier + right[i] * later;");
            c.Line("out[i] = (int8_t)((sum + (sum >> 31) + (1 << 19)) >> 20);");
          });
        });
  });
  KernelCode code{.body = c.text(), .rows = to[0] * to[1], .scratch_bytes = 4 * line};
  if (group.input(0) == 0) code.inputs = {{.rows = InputRows::Whole()}};
  return code;
}

Operations CountBilinear(const RoutineGroup& group, const Target& /*target*/) {
  const double n = ResultElements(group), pixels = n / static_cast<double>(group.result().shape[3]);
  const double mixed = n * static_cast<double>(group.type(0).shape[2]) /
                       static_cast<double>(group.result().shape[2]);
  return {.alu = 3 * n + 10 * pixels,
          .multiply_adds = 2 * (n + mixed),
          .loads = 2 * (n + mixed) + 3 * pixels,
          .stores = n + mixed,
          .jumps = pixels + mixed / 4};
}

}  // namespace

std::vector<RoutineKernel> SequenceKernels() {
  const auto any = [](const RoutineGroup&) { return true; };
  // A longer row's sum needs a shift of more than 31.
  const auto is_short = [](const RoutineGroup& group) { return group.row_size() < 512; };
  return {{RoutineKind::kTimeFilters, any, EmitTimeFilters, CountTimeFilters},
          {RoutineKind::kLstmCell, any, EmitLstmCell, CountLstmGates, LogisticPairs},
          {RoutineKind::kLstmHidden, any, EmitLstmHidden, CountLstmGates, LogisticPairs},
          {RoutineKind::kSoftmax, is_short, EmitSoftmaxRows, CountSoftmaxRows},
          {RoutineKind::kBilinear, any, EmitBilinear, CountBilinear}};
}

}  // namespace ingot::routines
