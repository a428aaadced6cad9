// The transform of real rows, as one of half as many complex points that is then split.

#include "passes/ir/fourier.h"

#include <bit>

#include "codegen/kernels/routines/routine.h"

namespace ingot::routines {
namespace {

int64_t HalfLength(const RoutineGroup& group) { return group.settings()[0] / 2; }

void AppendTwiddle(std::vector<double>& table, std::complex<double> twiddle) {
  table.insert(table.end(), {twiddle.real(), twiddle.imag()});
}

Tensor TableOfNumbers(DType type, const std::vector<double>& numbers) {
  return Tensor::FromDoubles({type, {std::ssize(numbers)}}, numbers);
}

// ---- int16, in place in the result. The first radix is 2 or 4, and the rest are 4.

bool IsPowerOfTwoInt16(const RoutineGroup& group) {
  const auto half = static_cast<uint64_t>(HalfLength(group));
  return group.result().dtype == DType::kI16 && std::has_single_bit(half) && half <= 8192;
}

std::vector<Tensor> Int16Tables(const RoutineGroup& group) {
  const int64_t half = HalfLength(group), first = RadicesOf(half).back();
  std::vector<double> places, twiddles;
  for (int64_t point = 0; point < half / first; ++point) {
    int64_t reversed = 0;
    for (int64_t digit = 1; digit < half / first; digit *= 4)
      reversed = 4 * reversed + point / digit % 4;
    places.push_back(static_cast<double>(2 * first * reversed));
  }
  for (int64_t size = first; size < half; size *= 4) {
    for (int64_t k = 0; k < size; ++k) {
      for (const int leg : {1, 2, 3})
        AppendTwiddle(twiddles, Twiddle(DType::kI16, leg * k * (half / (4 * size)), half));
    }
  }
  for (int64_t k = 1; k <= half / 2; ++k)
    AppendTwiddle(twiddles, SplitTwiddle(DType::kI16, k, half));
  return {TableOfNumbers(DType::kU16, places), TableOfNumbers(DType::kI16, twiddles)};
}

KernelCode EmitInt16Fourier(const RoutineGroup& group, const Target& /*target*/) {
  const int64_t half = HalfLength(group), first = RadicesOf(half).back();
  KernelCode code = ForEachRow(group, [&](CWriter& c) {
    c.Line("const int16_t* const twiddles = $0;", group.Table(1, DType::kI16));
    c.Line("ingot_fft16_first(x, $count, $shift, out, $length, $radix, $places);",
           "count"_a = group.row_size(),
           "shift"_a = group.operands() > 1 ? group.Operand(1) + "[row] & 15" : "0",
           "length"_a = 2 * half, "radix"_a = first, "places"_a = group.Table(0, DType::kU16));
    int64_t used = 0;
    for (int64_t size = first; size < half; used += 6 * size, size *= 4) {
      c.Line("ingot_fft16_stage(out, $length, $stride, twiddles + $used);", "length"_a = 2 * half,
             "stride"_a = 2 * size, "used"_a = used);
    }
    c.Line("ingot_fft16_split(out, $length, twiddles + $used);", "length"_a = 2 * half,
           "used"_a = used);
  });
  code.alignment = 4;
  return code;
}

// Each point, in each pass and in the split.
double PointPasses(const RoutineGroup& group) {
  const int64_t half = HalfLength(group);
  return static_cast<double>(group.rows() * half * (std::ssize(RadicesOf(half)) + 1));
}

Operations CountInt16Fourier(const RoutineGroup& group, const Target& target) {
  const double n = PointPasses(group);
  if (target.dsp)
    return {.alu = 5 * n, .multiply_adds = 3.5 * n, .loads = 2 * n, .stores = n, .jumps = n / 4};
  return {.alu = 13 * n, .multiply_adds = 5 * n, .loads = 4 * n, .stores = 2.5 * n, .jumps = n / 4};
}

// ---- float32, between two arrays in scratch. Where there are vectors, each lane takes one row.

std::vector<Tensor> FloatFourierTables(const RoutineGroup& group) {
  const int64_t half = HalfLength(group);
  std::vector<double> twiddles;
  int64_t size = half;
  for (const int radix : RadicesOf(half)) {
    for (int64_t k = 0; k < size / radix; ++k) {
      for (int leg = 1; leg < radix; ++leg)
        AppendTwiddle(twiddles, Twiddle(DType::kF32, leg * k, size));
    }
    size /= radix;
  }
  for (int64_t k = 1; k <= half / 2; ++k)
    AppendTwiddle(twiddles, SplitTwiddle(DType::kF32, k, half) / 2.0);
  return {TableOfNumbers(DType::kF32, twiddles)};
}

KernelCode EmitFloatFourier(const RoutineGroup& group, const Target& target) {
  const int64_t half = HalfLength(group);
  const int64_t lanes = target.vectors && 2 * group.rows() > target.lanes() ? target.lanes() : 1;
  const int64_t plane = half * lanes;
  CWriter c;
  c.Line("float *const a = (float*)scratch, *const b = a + $0;", 2 * plane);
  c.Line("const float* const twiddles = $0;", group.Table(0, DType::kF32));
  c.For("part", "begin", "end", 1, [&] {
    c.Line("const int32_t row = part * $lanes, rows = $all - row < $lanes ? $all - row : $lanes;",
           "lanes"_a = lanes, "all"_a = group.rows());
    c.Line("ingot_fft_load($x + row * $count, rows, $count, a, $half, $lanes);",
           "x"_a = group.Operand(0), "count"_a = group.row_size(), "half"_a = half,
           "lanes"_a = lanes);
    std::string_view from = "a", to = "b";
    int64_t run = lanes, used = 0;
    for (const int radix : RadicesOf(half)) {
      c.Line("ingot_fft_stage($from, $to, $plane, $radix, $run, twiddles + $used);",
             "from"_a = from, "to"_a = to, "plane"_a = plane, "radix"_a = radix, "run"_a = run,
             "used"_a = used);
      run *= radix;
      used += plane / run * (radix - 1) * 2;
      std::swap(from, to);
    }
    c.Line("ingot_fft_split($from, $half, $lanes, $out + row * $size, rows, twiddles + $used);",
           "from"_a = from, "half"_a = half, "lanes"_a = lanes, "out"_a = group.Result(),
           "size"_a = 2 * half + 2, "used"_a = used);
  });
  return {.body = c.text(), .rows = CeilDiv(group.rows(), lanes), .scratch_bytes = 16 * plane};
}

Operations CountFloatFourier(const RoutineGroup& group, const Target& /*target*/) {
  const double n = PointPasses(group);
  return {.alu = n,
          .loads = 3 * n,
          .stores = 2 * n,
          .jumps = n / 3,
          .floats = 5.5 * n,
          .float_multiply_adds = 1.5 * n};
}

}  // namespace

std::vector<RoutineKernel> FourierKernels() {
  const auto is_float = [](const RoutineGroup& group) {
    return group.result().dtype == DType::kF32;
  };
  return {
      {RoutineKind::kFourier, IsPowerOfTwoInt16, EmitInt16Fourier, CountInt16Fourier, Int16Tables},
      {RoutineKind::kFourier, is_float, EmitFloatFourier, CountFloatFourier, FloatFourierTables}};
}

}  // namespace ingot::routines
