#include "driver/update_check.h"

namespace ingot {
namespace {

constexpr char kSameRecipe[] =
    "compile with the Ingot and the options of the firmware's report, which has them in `made_by`";
constexpr char kNewCode[] = "ship this model with new code";

Diagnostic CauseOfMismatch(const Report& report, const ShippedCode& shipped) {
  if (report.target != shipped.target) {
    return {.message = fmt::format("the firmware's code is for {}, not {}",
                                   Printable(shipped.target), report.target),
            .hint = kSameRecipe};
  }
  const std::vector<LayerReport>& layers = report.programs.front().layers;
  for (size_t i = 0; i < std::min(layers.size(), shipped.layers.size()); ++i) {
    const LayerReport& now = layers[i];
    const ShippedCode::Layer& then = shipped.layers[i];
    if (now.kernel == then.kernel) continue;
    const auto differs = [&](std::string_view what, const std::string& one,
                             const std::string& other, const char* hint) {
      return Diagnostic{.node = now.nodes,
                        .message = fmt::format("layer {} {}", i, what),
                        .notes = {"here: " + one, "in the firmware: " + Printable(other)},
                        .hint = hint};
    };
    if (now.operands != then.operands)
      return differs("has other shapes than the firmware's", now.operands, then.operands, kNewCode);
    if (now.assumes != then.assumes) {
      return differs("has values that the firmware's kernel does not cover", now.assumes,
                     then.assumes, kNewCode);
    }
    return differs("has another kernel than the firmware's", now.kernel, then.kernel, kSameRecipe);
  }
  if (layers.size() != shipped.layers.size()) {
    return {.message = fmt::format("the model has {} layers, and the firmware's has {}",
                                   layers.size(), shipped.layers.size()),
            .hint = kNewCode};
  }
  return {.message = "the layers are the firmware's, but they are connected or placed otherwise",
          .hint = kSameRecipe};
}

}  // namespace

void CheckUpdate(const Report& report, const ShippedCode& shipped) {
  if (report.weights_layout == shipped.weights_layout) return;
  Diagnostic cause = CauseOfMismatch(report, shipped);
  cause.code = "weights-do-not-fit-code";
  throw Error(std::move(cause));
}

}  // namespace ingot
