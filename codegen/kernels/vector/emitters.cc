#include "codegen/kernels/vector/emitters.h"

#include <algorithm>

#include "codegen/kernels/mcu/float_tile.h"
#include "codegen/kernels/vector/byte_pairs.h"
#include "codegen/kernels/vector/kernel.h"
#include "codegen/kernels/vector/requantizer.h"

namespace ingot {
namespace {

class VectorEmitter : public Emitter {
 public:
  VectorEmitter(std::string_view name, simd::Matcher match) : name_(name), match_(match) {}

  std::string_view name() const override { return name_; }
  bool Accepts(const Graph& group, const Target& target) const override {
    const auto kernel = Match(group, target);
    return kernel && kernel->SuitsValues();
  }
  bool FollowsSizes(const Graph& group, const Target& target) const override {
    return Match(group, target)->FollowsSizes();
  }
  Settings Examine(const Graph& group, const Target& target) const override {
    Settings facts = Match(group, target)->Examine();
    if (simd::HasLinearSums(group)) facts[simd::kLinearSums] = 1;
    return facts;
  }
  Settings ExamineForAnyTraining(const Graph& group, const Target& target) const override {
    Settings facts = Match(group, target)->Examine();
    simd::BytePairs::Generalize(facts);
    simd::Requantizer::Generalize(facts);
    return facts;
  }
  std::vector<Knob> Knobs(const KernelSpec& spec) const override {
    return Match(spec.graph, spec)->Knobs(spec);
  }
  KernelCode Emit(const KernelSpec& spec) const override {
    const auto kernel = Match(spec.graph, spec);
    simd::Arguments arguments(spec.graph, spec.facts);
    kernel->Plan(spec, arguments);
    KernelCode code = kernel->Emit();
    code.body = WithSizes(spec.graph, code.body);
    return code;
  }
  double Cycles(const KernelSpec& spec) const override {
    return spec.target.vectors ? Emitter::Cycles(spec) : mcu::FloatKernelCycles(spec);
  }
  std::vector<PackedBlock> Pack(const Graph& group, const KernelSpec& spec) const override {
    simd::Arguments arguments(group, spec.facts);
    Match(group, spec)->Plan(spec, arguments);
    return arguments.blocks();
  }

 private:
  std::unique_ptr<simd::Kernel> Match(const Graph& group, const Target& target) const {
    return match_(group, simd::Simd(target));
  }
  std::unique_ptr<simd::Kernel> Match(const Graph& group, const KernelSpec& spec) const {
    auto kernel = match_(group, simd::Simd(spec.target, /*saves_ram=*/spec.goal == Goal::kRam));
    return kernel ? std::move(kernel) : Match(group, spec.target);
  }

  std::string_view name_;
  simd::Matcher match_;
};

// Takes only the layers whose narrow weights plain loops would widen.
class NarrowOnly final : public VectorEmitter {
 public:
  explicit NarrowOnly(const VectorEmitter& emitter) : VectorEmitter(emitter) {}

  bool Accepts(const Graph& group, const Target& target) const override {
    const auto is_narrow = [](const ValueInfo& v) { return v.is_stored() && v.constant->narrow(); };
    return std::ranges::any_of(group.values, is_narrow) && VectorEmitter::Accepts(group, target);
  }
};

}  // namespace

std::vector<const Emitter*> VectorEmitters(const Target& target, Goal goal) {
  static const VectorEmitter kChannelwise("vector_channelwise", simd::MatchChannelwise);
  static const VectorEmitter kProduct("vector_product", simd::MatchProduct);
  static const VectorEmitter kStripProduct("vector_strip_product", simd::MatchStripProduct);
  static const VectorEmitter kStripGather("vector_strip_gather", simd::MatchStripGather);
  static const VectorEmitter kWinograd("vector_winograd", simd::MatchWinograd);
  static const VectorEmitter kCrossed("vector_crossed", simd::MatchCrossedProduct);
  static const VectorEmitter kAttention("vector_attention", simd::MatchAttention);
  static const VectorEmitter kReduction("vector_reduction", simd::MatchReduction);
  static const VectorEmitter kTranspose("vector_transpose", simd::MatchTranspose);
  static const VectorEmitter kElementwise("vector_elementwise", simd::MatchElementwise);
  static const NarrowOnly kNarrowChannelwise(kChannelwise), kNarrowProduct(kProduct);
  // Without an FPU they are no faster than plain loops, but they know their rows.
  if (!target.fpu && goal != Goal::kRam)
    return {&kStripProduct, &kStripGather, &kNarrowChannelwise, &kNarrowProduct};
  std::vector<const Emitter*> emitters = {&kStripProduct, &kStripGather, &kChannelwise, &kProduct};
  if (!target.vectors) return emitters;
  // Winograd's tiles span lines and need much scratch, and its weights are larger.
  if (goal == Goal::kSpeed) emitters.insert(emitters.begin(), {&kWinograd, &kCrossed});
  emitters.insert(emitters.end(), {&kAttention, &kReduction, &kTranspose, &kElementwise});
  return emitters;
}

}  // namespace ingot
