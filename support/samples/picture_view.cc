#include <algorithm>

#include "support/diagnostic.h"
#include "support/samples/samples.h"

namespace ingot {

std::optional<PictureView> PictureView::Of(const ModelPort& port, const PictureOptions& options) {
  Shape shape = port.type.shape;
  if (shape.size() < 2 || shape.size() > 4 || port.type.elements() == 0) return std::nullopt;
  shape.insert(shape.begin(), 4 - shape.size(), 1);
  const auto is_colours = [](int64_t size) { return size == 1 || size == 3 || size == 4; };
  const bool looks_planar = is_colours(shape[1]) && (!is_colours(shape[3]) || shape[1] < shape[3]);

  PictureView view;
  view.shape_ = port.type.shape;
  view.planar_ = options.layout.empty() ? looks_planar : options.layout == "nchw";
  view.channels_ = shape[view.planar_ ? 1 : 3];
  view.height_ = shape[view.planar_ ? 2 : 1];
  view.width_ = shape[view.planar_ ? 3 : 2];
  if (!is_colours(view.channels_)) return std::nullopt;

  view.options_ = options;
  const auto per_channel = [&](std::vector<double>& values, double fallback) {
    if (values.size() <= 1) values.resize(view.channels_, values.empty() ? fallback : values[0]);
    if (values.size() == view.channels_) return;
    Fail(code::kInvalidOption, "'{}' has {} channels, but the mean or scale has {} numbers",
         port.name, view.channels_, values.size());
  };
  per_channel(view.options_.mean, 0);
  per_channel(view.options_.scale, IsFloat(port.type.dtype) || port.scale != 0 ? 1 : 255);
  return view;
}

int64_t PictureView::Offset(int64_t y, int64_t x, int64_t channel) const {
  return planar_ ? (channel * height_ + y) * width_ + x : (y * width_ + x) * channels_ + channel;
}

int64_t PictureView::ColourOf(int64_t channel) const {
  return options_.bgr && channels_ >= 3 && channel < 3 ? 2 - channel : channel;
}

Tensor PictureView::ToTensor(const Picture& picture) const {
  Picture fitted = WithChannels(picture, channels_);
  if (picture.height != height_ || picture.width != width_) {
    if (options_.resize.empty()) {
      throw Error({.code = code::kInvalidInput,
                   .message = fmt::format("the picture is {}x{}, but the model's is {}x{}",
                                          picture.width, picture.height, width_, height_),
                   .hint = "add --resize stretch or --resize crop, or change --input-shape"});
    }
    fitted = Resized(fitted, height_, width_, options_.resize == "crop");
  }
  return Tensor::Build<double>({DType::kF64, shape_}, [&](double* out) {
    const auto size = static_cast<int64_t>(fitted.values.size());
    for (int64_t i = 0; i < size; ++i) {
      const int64_t c = i % channels_, x = i / channels_ % width_, y = i / channels_ / width_;
      out[Offset(y, x, c)] = (fitted.at(y, x, ColourOf(c)) - options_.mean[c]) * options_.scale[c];
    }
    for (int64_t at = size; at < Product(shape_); at += size) std::copy_n(out, size, out + at);
  });
}

Picture PictureView::ToPicture(const Tensor& real) const {
  if (real.elements() != Product(shape_)) {  // The port's shape varies.
    PictureOptions options = options_;
    options.layout = planar_ ? "nchw" : "nhwc";
    const std::optional<PictureView> view = Of({"", real.type()}, options);
    if (!view) Fail(code::kInvalidInput, "{} is no picture", real.type().ToString());
    return view->ToPicture(real);
  }
  const std::vector<double> values = real.ToDoubles();
  Picture picture(height_, width_, channels_);
  for (int64_t i = 0; i < std::ssize(picture.values); ++i) {
    const int64_t c = i % channels_, x = i / channels_ % width_, y = i / channels_ / width_;
    const double pixel = values[Offset(y, x, c)] / options_.scale[c] + options_.mean[c];
    picture.at(y, x, ColourOf(c)) = static_cast<float>(std::clamp(pixel, 0.0, 1.0));
  }
  return picture;
}

}  // namespace ingot
