#include "client/cli/layer_check.h"

#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>

namespace ingot::cli {
namespace {

// See codegen/runtime/firmware.c. Float kernels may add in another order, or fuse their products.
bool DigestsAgree(std::span<const int32_t> got, std::span<const int32_t> want) {
  constexpr double kTolerance = 2e-3;
  if (got[0] == want[0] && got[1] == want[1]) return true;
  if (want[1] == 0) return false;
  const auto real = [](int32_t word) { return double{std::bit_cast<float>(word)}; };
  const double length = std::sqrt(real(want[1]));
  if (!std::isfinite(length)) return !std::isfinite(real(got[1]));
  return std::fabs(real(got[0]) - real(want[0])) <= kTolerance * length &&
         std::fabs(std::sqrt(real(got[1])) - length) <= kTolerance * length;
}

}  // namespace

void CheckLayers(Context& context, Runner& device, Runner& reference) {
  const CompiledModel& model = device.model();
  const Tensor got = device.outputs().back(), want = reference.outputs().back();
  for (size_t i = 0; i < model.layers.size(); ++i) {
    if (DigestsAgree(got.as<int32_t>().subspan(2 * i), want.as<int32_t>().subspan(2 * i))) continue;
    context.result()["first_wrong_layer"] = i;
    throw Error({.code = code::kDeviceFailed,
                 .node = model.layers[i],
                 .message = fmt::format("layer {} is the first whose result differs from that of "
                                        "the same code on this machine",
                                        i),
                 .hint = "suspect that layer's weights in flash, a stack that reaches the arena, "
                         "or the compiler's flags"});
  }
  context.Say(fmt::format("all {} layers agree with this machine", model.layers.size()));
}

}  // namespace ingot::cli
