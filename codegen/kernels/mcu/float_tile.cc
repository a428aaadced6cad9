#include "codegen/kernels/mcu/float_tile.h"

#include <algorithm>

#include "codegen/kernels/mcu/assembly.h"
#include "support/cores.h"
#include "support/timing.h"

namespace ingot::mcu {
namespace {

constexpr int64_t kFloatReach = 1020, kWordReach = 4095;
constexpr size_t kMostFloatLoops = 3;
// An asm statement has 30 operands, of which the two pointers take four.
constexpr int64_t kMostFloatSums = 26;
// Neither the frame pointers nor r9.
constexpr int kFreeRegisters[] = {4, 5, 6, 8, 10, 12};

// The last of those widen narrow weights.
constexpr size_t kWideningRegisters = 2;

// The instructions that load and widen one weight or four.
struct Widening {
  int64_t bytes;
  std::string_view scalar_load, vector_load, convert;
};

Widening WideningOf(FloatWeights weights) {
  if (weights == FloatWeights::kFloat32) return {4, "vldr", "vldrw.u32", ""};
  if (weights == FloatWeights::kFloat16) return {2, "ldrh", "vldrh.u32", "vcvtb.f32.f16"};
  if (weights == FloatWeights::kBfloat16) return {2, "ldrh", "vldrh.u32", ""};
  return {1, "ldrsb", "vldrb.s32", "vcvt.f32.s32"};
}

// On a Cortex-M4, a multiply and an add take two cycles, and the instruction that does both three.
bool MultipliesApart(const Target& target) {
  return target.isa == Isa::kArmM && target.fpu &&
         (*target.row->timing)[InstructionKind::kFloatMultiplyAdd].cycles > 2;
}

// r0 walks the input and r1 the weights; r2, r3 and lr count. The sums start at s0.
class FloatTileWriter {
 public:
  FloatTileWriter(const FloatTile& tile, bool vectors)
      : tile_(tile),
        vectors_(vectors),
        widening_(WideningOf(tile.weights)),
        rows_(std::ssize(tile.rows)),
        sums_(rows_ * tile.channels),
        inner_(tile.depth.back()) {
    // The extra steps of a pass suit pairs of loads, and are small enough for any flash cache.
    pass_steps_ =
        std::min(inner_.count, vectors && tile.unroll > 1 ? 2 * tile.unroll : tile.unroll);
    const int64_t span = 4 * inner_.stride * pass_steps_;
    for (const int64_t row : tile.rows) {
      if (bases_.empty() || (!vectors && 4 * row - bases_.back() + span > kFloatReach))
        bases_.push_back(bases_.empty() ? 0 : 4 * row);
      base_of_.push_back(bases_.size() - 1);
    }
    fits_ =
        tile.depth.size() <= kMostFloatLoops && sums_ <= kMostFloatSums && inner_.stride > 0 &&
        std::ranges::is_sorted(tile.rows) && tile.rows[0] == 0 && span <= kFloatReach &&
        bases_.size() + (is_narrow() ? kWideningRegisters : 0) <= 1 + std::size(kFreeRegisters) &&
        tile.weights != FloatWeights::kBytesWithZeros &&
        (vectors ? 4 * tile.rows.back() + span <= kWordReach
                 : sums_ + rows_ + tile.channels + 2 <= 32) &&
        std::ranges::all_of(tile.depth,
                            [](const FloatTile::Loop& loop) { return loop.count <= 0xffff; });
  }

  bool fits() const { return fits_; }

  Assembly Write() && {
    if (!vectors_) a_("movs r2, #0");
    for (int64_t i = 0; i < sums_; i += vectors_ ? 4 : 1)
      vectors_ ? a_("vmov.i32", Q(i / 4), 0) : a_("vmov", S(i), "r2");
    Nest(0);
    return std::move(a_);
  }

 private:
  static Register S(int64_t number) { return Substitute("s$0", number); }
  static Register Base(size_t index) { return index == 0 ? "r0" : R(kFreeRegisters[index - 1]); }

  bool is_narrow() const { return tile_.weights != FloatWeights::kFloat32; }

  // Gives the bytes by which it has moved r0.
  int64_t Nest(size_t level) {
    if (level + 1 == tile_.depth.size()) return Innermost();
    const auto [count, stride] = tile_.depth[level];
    const int label = 1 + static_cast<int>(level);
    a_("movw", R(1 + label), count);
    a_.Loop(label, static_cast<double>(count), [&, stride = stride] {
      a_.Add("r0", "r0", 4 * stride - Nest(level + 1));
      a_("subs", R(1 + label), 1);
      a_(Substitute("bne $0b", label));
    });
    return 4 * stride * count;
  }

  int64_t Innermost() {
    for (size_t i = 1; i < bases_.size(); ++i) a_.Add(Base(i), "r0", bases_[i]);
    const int64_t passes = inner_.count < 2 * pass_steps_ ? 0 : inner_.count / pass_steps_;
    const auto pass = [&] {
      Steps(pass_steps_);
      for (size_t i = 0; i < bases_.size(); ++i)
        a_.Add(Base(i), Base(i), 4 * inner_.stride * pass_steps_);
    };
    if (passes == 0) {
      pass();
    } else {
      a_("movw lr", passes);
      a_.Loop(3, static_cast<double>(passes), [&] {
        pass();
        if (!vectors_) a_("subs lr, #1");
        a_(vectors_ ? "le lr, 3b" : "bne 3b");
      });
    }
    Steps(inner_.count % pass_steps_);
    return 4 * inner_.stride * (inner_.count - inner_.count % pass_steps_);
  }

  int64_t Offset(int64_t row, int64_t step) const {
    return 4 * (tile_.rows[row] + step * inner_.stride) - bases_[base_of_[row]];
  }

  void Steps(int64_t count) {
    for (int64_t step = 0; step < count; ++step)
      vectors_ ? VectorStep(step, count) : ScalarStep(step);
    if (!vectors_) a_.Add("r1", "r1", widening_.bytes * tile_.channels * count);
  }

  // The step's weights, into the registers from `first` on.
  void LoadWeights(int64_t step, int64_t first) {
    const auto address = [&](int64_t c) {
      return Mem("r1", widening_.bytes * (step * tile_.channels + c));
    };
    const auto temp = [](int64_t c) {
      return R(std::rbegin(kFreeRegisters)[c % kWideningRegisters]);
    };
    for (int64_t begin = 0; begin < tile_.channels; begin += kWideningRegisters) {
      const int64_t end = std::min<int64_t>(begin + kWideningRegisters, tile_.channels);
      for (int64_t c = begin; c < end; ++c)
        a_(widening_.scalar_load, is_narrow() ? temp(c) : S(first + c), address(c));
      for (int64_t c = begin; c < end && is_narrow(); ++c) {
        if (widening_.convert.empty()) a_("lsl", temp(c), temp(c), 16);
        a_("vmov", S(first + c), temp(c));
      }
    }
    for (int64_t c = 0; c < tile_.channels && !widening_.convert.empty(); ++c)
      a_(widening_.convert, S(first + c), S(first + c));
  }

  // Loads come in runs, and no add follows the multiply that it waits for.
  void ScalarStep(int64_t step) {
    const int64_t channels = tile_.channels, w = sums_, x = w + channels, products = x + rows_;
    for (int64_t row = 0; row < rows_; ++row)
      a_("vldr", S(x + row), Mem(Base(base_of_[row]), Offset(row, step)));
    LoadWeights(step, w);
    for (int64_t i = 0; i <= sums_; ++i) {
      if (i < sums_) a_("vmul.f32", S(products + i % 2), S(w + i % channels), S(x + i / channels));
      if (i > 0) a_("vadd.f32", S(i - 1), S(i - 1), S(products + (i - 1) % 2));
    }
  }

  // A vector is multiplied by a general register, of which each row has one for even steps and one
  // for odd. Loads go between multiplies, whose second halves hide them.
  void VectorStep(int64_t step, int64_t count) {
    const int64_t quads = tile_.channels / 4;
    for (int64_t quad = 0; quad < quads; ++quad) {
      const Register w = Q(sums_ / 4 + quad);
      a_(widening_.vector_load, w, "[r1]", 4 * widening_.bytes);
      if (tile_.weights == FloatWeights::kBytes) a_(widening_.convert, w, w);
      if (tile_.weights == FloatWeights::kBfloat16) a_("vshl.i32", w, w, 16);
      // GNU as 2.40 puts the wrong registers into a VCVTB of vectors.
      if (tile_.weights == FloatWeights::kFloat16)
        a_(fmt::format(".inst.w {:#x}", 0xfe3f0e01 + (sums_ / 4 + quad) * 0x2002));
      for (int64_t row = 0; row < rows_; ++row) {
        const Register x = R(kFreeRegisters[2 * row + step % 2]);
        const int64_t even = step - step % 2;
        const bool in_pair =
            inner_.stride == 1 && even + 1 < count && Offset(row, even) <= kFloatReach;
        if (quad == 0 && !in_pair) a_("ldr", x, Mem("r0", Offset(row, step)));
        if (quad == 0 && in_pair && step == even)
          a_("ldrd", x, R(kFreeRegisters[2 * row + 1]), Mem("r0", Offset(row, step)));
        a_("vfma.f32", Q(row * quads + quad), w, x);
      }
    }
  }

  const FloatTile& tile_;
  const bool vectors_;
  const Widening widening_;
  const int64_t rows_, sums_;
  const FloatTile::Loop inner_;
  int64_t pass_steps_ = 1;
  std::vector<int64_t> bases_;   // Where each pointer into the input is, in bytes from r0.
  std::vector<size_t> base_of_;  // By row.
  bool fits_ = false;
  Assembly a_;
};

// What compilers make of a step whose weights each take `widening` more.
double StepCyclesInC(const Target& target, double rows, double channels, Operations widening) {
  return channels * CyclesOf(widening, target) + CyclesOf({.alu = 0.75,
                                                           .loads = rows + channels,
                                                           .jumps = 0.25,
                                                           .float_multiply_adds = rows * channels},
                                                          target);
}

double FloatStepCycles(const Target& target, int64_t tile_rows, int64_t tile_channels,
                       FloatWeights weights) {
  const auto rows = static_cast<double>(tile_rows), channels = static_cast<double>(tile_channels);
  if (weights == FloatWeights::kBytesWithZeros)
    return StepCyclesInC(target, rows, channels, {.alu = 1, .floats = 2});
  const double narrow = weights == FloatWeights::kFloat32 ? 0 : 1, sums = rows * channels;
  // A vector takes two cycles, in which one load is free.
  if (FillsFloatVectors(target, tile_rows, tile_channels))
    return std::max(sums / 2, sums / 4 + channels / 2 + rows) + narrow * channels / 2 + 0.25;
  if (MultipliesApart(target)) return 2 * sums + rows + channels * (1 + 2.3 * narrow) + 2.5;
  return StepCyclesInC(target, rows, channels, {.alu = narrow, .floats = narrow});
}

}  // namespace

FloatWeights FloatWeightsOf(const Settings& facts) {
  if (facts.contains("weight_zeros"))
    return facts.at("weight_zeros") != 0 ? FloatWeights::kBytesWithZeros : FloatWeights::kBytes;
  return static_cast<FloatWeights>(facts.contains("weight_reals") ? facts.at("weight_reals") : 0);
}

bool FillsFloatVectors(const Target& target, int64_t rows, int64_t channels) {
  return target.mve && target.fpu && channels % 4 == 0 && channels <= 8 && rows <= 3;
}

void AccumulateFloats(const FloatTile& tile, const Target& target,
                      const std::function<std::string(int64_t, int64_t)>& sum,
                      const CWriter::Body& in_c, CWriter& c) {
  const int64_t sums = std::ssize(tile.rows) * tile.channels;
  const bool vectors = FillsFloatVectors(target, std::ssize(tile.rows), tile.channels);
  if (tile.depth.empty() || (!vectors && !MultipliesApart(target))) return in_c();
  FloatTileWriter writer(tile, vectors);
  if (!writer.fits()) return in_c();
  std::vector<std::string> results, clobbers = {R"("r2", "r3", "lr", "cc", "memory")"};
  for (const int number : kFreeRegisters) clobbers.push_back(Substitute(R"("r$0")", number));
  for (int64_t i = 0; i < 32; ++i)
    (i < sums ? results : clobbers)
        .push_back(Substitute(i < sums ? R"("=t"(t$0))" : R"("s$0")", i));
  c.Line("#if $0", vectors ? "INGOT_ARM_FLOAT_VECTORS" : "INGOT_ARM_FLOATS");
  c.Line(R"(register const float* inputs __asm__("r0") = a0;)");
  c.Line(R"(register const void* weights __asm__("r1") = w;)");
  c.Unroll(sums, R"(register float t$i __asm__("s$i");)");
  c.Raw("__asm__(\n" + std::move(writer).Write().Literals());
  c.Raw(fmt::format(R"(  : {}, "+r"(inputs), "+r"(weights))", fmt::join(results, ", ")));
  c.Raw(fmt::format("  :\n  : {});", fmt::join(clobbers, ", ")));
  for (int64_t i = 0; i < sums; ++i)
    c.Line("$sum += t$i;", "sum"_a = sum(i / tile.channels, i % tile.channels), "i"_a = i);
  c.Line("#else");
  in_c();
  c.Line("#endif");
}

double FloatKernelCycles(const KernelSpec& spec) {
  const Target& target = spec.target;
  if (!spec.schedule.contains("tile_vectors"))
    return CyclesOfLoops(
        spec.graph, target,
        {CyclesOf({.alu = 0.3, .loads = 1.5, .float_multiply_adds = 1}, target), 1});
  const Shape& out = spec.graph.shape(spec.graph.outputs[0]);
  const int64_t all_rows =
      out.empty() ? 1 : std::max<int64_t>(Product(std::span(out).first(out.size() - 1)), 1);
  const int64_t rows = std::min(spec.schedule.at("tile_rows"), all_rows),
                channels = spec.schedule.at("tile_vectors");
  // Strips of codes are always in C, where each weight is cut from a word and centred.
  const double step = spec.facts.contains("bits")
                          ? StepCyclesInC(target, static_cast<double>(rows),
                                          static_cast<double>(channels), {.alu = 1.3, .floats = 2})
                          : FloatStepCycles(target, rows, channels, FloatWeightsOf(spec.facts));
  return CyclesOfLoops(spec.graph, target,
                       {step / static_cast<double>(rows * channels), static_cast<double>(rows)});
}

}  // namespace ingot::mcu
