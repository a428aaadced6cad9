#include <algorithm>

#include "codegen/kernels/mcu/conv/winograd.h"

namespace ingot::mcu {
namespace {

// Follows the order of the driver, and keeps each write behind all that is still to be read.
int64_t LeadOf(const ConvPlan& plan) {
  const Layer& layer = plan.layer;
  const int64_t step = plan.is_direct() ? plan.tile_pixels : plan.panel.strip_pixels;
  const bool reads_before_writing = !plan.is_direct() && plan.groups == 1;
  const int64_t in_pixel = layer.in_channels * SizeOf(layer.input);
  const int64_t in_image = layer.y.in * layer.x.in * in_pixel;
  const int64_t out_image = layer.y.out * layer.x.out * plan.out_pixel_bytes();
  int64_t lead = 0;
  for (int64_t y = 0; y < layer.y.out; ++y) {
    for (int64_t x = 0; x < layer.x.out; x += plan.by_row_pointers() ? 1 : step) {
      const int64_t end = std::min(x + step, layer.x.out);
      const int64_t written = (y * layer.x.out + end) * plan.out_pixel_bytes();
      const int64_t needed = FirstNeededPixel(layer.y, layer.x, y, reads_before_writing ? end : x);
      lead = std::max(lead, written - needed * in_pixel);
    }
  }
  return lead + (layer.batch - 1) * std::max<int64_t>(out_image - in_image, 0);
}

}  // namespace

InputUse InputUseOf(const ConvPlan& plan) {
  const Layer& layer = plan.layer;
  if (plan.winograd) return WinogradInputUse(plan);
  InputUse use = {.lead = LeadOf(plan)};
  if (plan.is_direct() && !plan.channelwise) {
    use.overread = (plan.steps * plan.step_depth - layer.depth()) * plan.element_bytes();
  }
  if (layer.line_row_pixels > 1) {
    use.rows = {.count = layer.rows()};
  } else if (layer.batch == 1) {
    const Axis& axis = layer.is_line() ? layer.x : layer.y;
    use.rows = {.count = axis.in, .stride = axis.stride, .before = axis.pad, .span = axis.span()};
  }
  return use;
}

}  // namespace ingot::mcu
