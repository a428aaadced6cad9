// The steps of an audio front end around its transform, and the sliding of a stream's history.

#include "codegen/kernels/routines/routine.h"

namespace ingot::routines {
namespace {

bool AnyRoutine(const RoutineGroup& /*group*/) { return true; }
double ElementsIn(const RoutineGroup& group) {
  return static_cast<double>(group.type(0).elements());
}

KernelCode EmitWindow(const RoutineGroup& group, const Target& /*target*/) {
  return InPlaceOf(0, group, ForEachRow(group, [&](CWriter& c) {
                     c.Line("const int16_t* weights = $0;", group.Operand(1));
                     c.Line("INGOT_WINDOW16(out, x, weights, $count, $shift);",
                            "count"_a = group.row_size(), "shift"_a = group.settings()[0]);
                   }));
}

Operations CountWindow(const RoutineGroup& group, const Target& target) {
  const double n = ElementsIn(group), words = target.dsp ? n / 2 : n;
  return {
      .alu = 3.5 * words, .multiply_adds = n, .loads = 2 * words, .stores = words, .jumps = n / 8};
}

KernelCode EmitHeadroom(const RoutineGroup& group, const Target& /*target*/) {
  return ForEachRow(group, [&](CWriter& c) {
    c.Line("*out = ingot_headroom16(x, $count, $restarts);", "count"_a = group.row_size(),
           "restarts"_a = group.settings()[0]);
  });
}

Operations CountHeadroom(const RoutineGroup& group, const Target& target) {
  const double n = ElementsIn(group);
  if (target.dsp) return {.alu = 1.75 * n, .loads = n / 2, .jumps = n / 8};
  return {.alu = 5 * n, .loads = n, .jumps = n};
}

// Neighbouring loads overlap, so four pairs are read before any result is written.
KernelCode EmitEnergy(const RoutineGroup& group, const Target& /*target*/) {
  const int64_t start = group.settings()[0], end = group.settings()[1];
  const int64_t fours_end = end - (end - start) % 4;
  KernelCode code = ForEachRow(group, [&](CWriter& c) {
    const auto pairs = [&](int64_t count) {
      c.Unroll(count, "const uint32_t sum$0 = ingot_dot_pair(x + 2 * $0, x + 2 * $0, 0);");
      c.Unroll(count, "to[$0] = sum$0;");
    };
    c.Line("ingot_unsigned_word* to = out + $0;", start);
    c.Line("x += $0;", 2 * start);
    c.Block(Substitute("for (; to != out + $0; to += 4, x += 8)", fours_end), [&] { pairs(4); });
    pairs(end - fours_end);
    for (const auto& [first, last] : {std::pair(int64_t{0}, start), {end, group.row_size() / 2}}) {
      if (first < last)
        c.Line("memset(out + $first, 0, $bytes);", "first"_a = first,
               "bytes"_a = 4 * (last - first));
    }
  });
  code.alignment = 4;
  return InPlaceOf(0, group, code);
}

Operations CountEnergy(const RoutineGroup& group, const Target& target) {
  const double n = ElementsIn(group) / 2, steps = target.dsp ? n : 2 * n;
  return {.alu = 0.75 * n, .multiply_adds = steps, .loads = steps, .stores = n, .jumps = n / 4};
}

bool HasBandsOfFours(const RoutineGroup& group) {
  for (size_t i = 1; i < group.settings().size(); i += 2) {
    if (group.settings()[i] == 0 || group.settings()[i] % 4 != 0) return false;
  }
  return group.row_size() <= UINT16_MAX;
}

std::vector<Tensor> BandTable(const RoutineGroup& group) {
  return {Tensor::FromInts({DType::kU16, {std::ssize(group.settings())}}, group.settings())};
}

KernelCode EmitFilterBank(const RoutineGroup& group, const Target& /*target*/) {
  const bool floats = IsFloat(group.result().dtype);
  const std::string_view sum = CType(group.result().dtype);
  return ForEachRow(group, [&](CWriter& c) {
    c.Line("const $type* w = $first;", "type"_a = CType(group.type(1).dtype),
           "first"_a = group.Operand(1));
    c.Line("const uint16_t* band = $0;", group.Table(0, DType::kU16));
    c.Block(Substitute("for ($sum* const last = out + $count; out != last; band += 2)",
                       "sum"_a = sum, "count"_a = group.result().shape.back()),
            [&] {
              c.Line("const $0 *bin = x + band[0], *const stop = bin + band[1];",
                     CType(group.type(0).dtype));
              // Floats take a sum for each lane, and integers one that a long multiply adds to.
              c.Line("$sum sums[$lanes] = {0};", "sum"_a = sum, "lanes"_a = floats ? 4 : 1);
              c.Block("do", [&] {
                if (floats) c.Unroll(4, "sums[$0] += bin[$0] * w[$0];");
                if (!floats)
                  c.Unroll(2, "sums[0] = ingot_plus_products(sums[0], bin + 2 * $0, w + 2 * $0);");
                c.Line("bin += 4, w += 4;");
              });
              c.Line("while (bin != stop);");
              c.Line(floats ? "*out++ = (sums[0] + sums[2]) + (sums[1] + sums[3]);"
                            : "*out++ = sums[0];");
            });
  });
}

Operations CountFilterBank(const RoutineGroup& group, const Target& /*target*/) {
  const auto n = static_cast<double>(group.rows() * group.type(1).elements());
  const auto bands = static_cast<double>(group.result().elements());
  Operations operations{
      .alu = n + 6 * bands, .loads = 2 * (n + bands), .stores = 2 * bands, .jumps = n / 4};
  (IsFloat(group.result().dtype) ? operations.float_multiply_adds : operations.long_multiplies) = n;
  return operations;
}

KernelCode EmitRoot(const RoutineGroup& group, const Target& /*target*/) {
  return ForEachRow(group, [&](CWriter& c) {
    c.For("i", group.row_size(), [&] { c.Line("out[i] = ingot_nearest_root(x[i]);"); });
  });
}

Operations CountRoot(const RoutineGroup& group, const Target& target) {
  const double n = ElementsIn(group);
  if (target.isa == Isa::kArmM && target.fpu)
    return {.alu = 22 * n,
            .loads = 2 * n,
            .stores = n,
            .jumps = 2 * n,
            .floats = 8 * n,
            .float_divides = n};
  return {.alu = 45 * n,
          .multiply_adds = 3 * n,
          .long_multiplies = n,
          .divides = 3 * n,
          .loads = 2 * n,
          .stores = n,
          .jumps = 3 * n};
}

bool SlidesByWords(const RoutineGroup& group) {
  const int64_t all =
      group.type(0).elements() | group.type(1).elements() | group.offset(0) | group.offset(1);
  return all * SizeOf(group.result().dtype) % 4 == 0;
}

// The C library's memmove may go byte by byte, so this has loops that no compiler turns into it.
KernelCode EmitSlide(const RoutineGroup& group, const Target& /*target*/) {
  const int64_t unit = SlidesByWords(group) ? 4 : 1, fresh = group.type(1).bytes() / unit;
  const std::string_view type = unit == 4 ? "ingot_word" : "uint8_t";
  CWriter c;
  const auto move = [&](int64_t count) {
    for (int64_t i = 0; i < count; i += 4) {
      c.Block("", [&] {
        const int64_t last = std::min(i + 4, count);
        for (int64_t k = i; k < last; ++k)
          c.Line("const $type v$k = from[$k];", "type"_a = type, "k"_a = k);
        for (int64_t k = i; k < last; ++k) c.Line("to[$0] = v$0;", k);
      });
    }
    if (count > 0) c.Line("from += $0, to += $0;", count);
  };
  const auto copy = [&](const std::string& source, int64_t skipped, int64_t count) {
    constexpr int64_t kUnrolled = 8;
    c.Line("from = (const $type*)$source + $skipped;", "type"_a = type, "source"_a = source,
           "skipped"_a = skipped);
    if (count >= kUnrolled) c.For("i", count / kUnrolled, [&] { move(kUnrolled); });
    move(count % kUnrolled);
  };
  c.Line("(void)scratch, (void)begin, (void)end;");
  c.Line("$type* to = ($type*)$out;", "type"_a = type, "out"_a = group.Result());
  c.Line("const $0* from;", type);
  copy(group.Operand(0), fresh, group.result().bytes() / unit - fresh);
  copy(group.Operand(1), 0, fresh);
  return InPlaceOf(0, group, {.body = c.text(), .alignment = static_cast<int>(unit)});
}

Operations CountSlide(const RoutineGroup& group, const Target& /*target*/) {
  const double n = static_cast<double>(group.result().bytes()) / (SlidesByWords(group) ? 4 : 1);
  return {.alu = 3 * n / 8, .loads = n, .stores = n, .jumps = n / 8};
}

}  // namespace

std::vector<RoutineKernel> SignalKernels() {
  // The instruction that saturates has no shift of zero to the right.
  const auto shifts = [](const RoutineGroup& group) { return group.settings()[0] > 0; };
  return {{RoutineKind::kWindow, shifts, EmitWindow, CountWindow},
          {RoutineKind::kHeadroom, AnyRoutine, EmitHeadroom, CountHeadroom},
          {RoutineKind::kEnergy, AnyRoutine, EmitEnergy, CountEnergy},
          {RoutineKind::kFilterBank, HasBandsOfFours, EmitFilterBank, CountFilterBank, BandTable},
          {RoutineKind::kRoot, AnyRoutine, EmitRoot, CountRoot},
          {RoutineKind::kSlide, AnyRoutine, EmitSlide, CountSlide}};
}

}  // namespace ingot::routines
