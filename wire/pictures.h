#pragma once

#include <algorithm>
#include <cmath>

#include "ingot/v1/compiler.pb.h"
#include "support/diagnostic.h"
#include "support/samples/samples.h"

namespace ingot::wire {

// Throws `invalid-option`.
inline PictureOptions PictureOptionsOf(const v1::Pictures& pictures) {
  PictureOptions options{pictures.resize(),
                         pictures.layout(),
                         {pictures.mean().begin(), pictures.mean().end()},
                         {pictures.scale().begin(), pictures.scale().end()},
                         pictures.bgr()};
  const auto is_either = [](const std::string& value, const char* first, const char* second) {
    return value.empty() || value == first || value == second;
  };
  if (!is_either(options.resize, "stretch", "crop") || !is_either(options.layout, "nchw", "nhwc")) {
    Fail(code::kInvalidOption, "--resize takes stretch or crop, and --layout nchw or nhwc");
  }
  if (!std::all_of(options.mean.begin(), options.mean.end(),
                   [](double v) { return std::isfinite(v); }) ||
      !std::all_of(options.scale.begin(), options.scale.end(),
                   [](double v) { return std::isnormal(v); })) {
    Fail(code::kInvalidOption, "a picture's mean and scale must be finite, and the scale not zero");
  }
  return options;
}

}  // namespace ingot::wire
