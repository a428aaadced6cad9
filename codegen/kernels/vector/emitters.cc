#include "codegen/kernels/vector/emitters.h"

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
  Settings Examine(const Graph& group, const Target& target) const override {
    Settings facts = Match(group, target)->Examine();
    if (simd::HasLinearSums(group)) facts[simd::kLinearSums] = 1;
    return facts;
  }
  Settings ExamineForAnyTraining(const Graph& group, const Target& target) const override {
    Settings facts = Match(group, target)->Examine();
    facts.erase("proved_pairs");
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
    return kernel->Emit();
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

}  // namespace

std::vector<const Emitter*> VectorEmitters(const Target& target, Goal goal) {
  static const VectorEmitter kChannelwise("vector_channelwise", simd::MatchChannelwise);
  static const VectorEmitter kProduct("vector_product", simd::MatchProduct);
  static const VectorEmitter kWinograd("vector_winograd", simd::MatchWinograd);
  static const VectorEmitter kAttention("vector_attention", simd::MatchAttention);

  static const VectorEmitter kReduction("vector_reduction", simd::MatchReduction);
  static const VectorEmitter kTranspose("vector_transpose", simd::MatchTranspose);
  static const VectorEmitter kElementwise("vector_elementwise", simd::MatchElementwise);
  // Without an FPU they are no faster than plain loops, but they know their rows.
  if (!target.fpu && goal != Goal::kRam) return {};
  if (!target.vectors) return {&kChannelwise, &kProduct};
  // Winograd's tiles span lines and need much scratch, and its weights are larger.
  if (goal != Goal::kSpeed)
    return {&kChannelwise, &kProduct, &kAttention, &kReduction, &kTranspose, &kElementwise};
  return {&kWinograd,  &kChannelwise, &kProduct,    &kAttention,
          &kReduction, &kTranspose,   &kElementwise};
}

}  // namespace ingot
