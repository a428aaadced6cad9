// A front end that makes a model's picture from a sensor's frame. Every element is a function of a
// few of the frame's bytes, so it all fuses into one kernel.

#include <algorithm>
#include <cmath>

#include "passes/import/sensor/sensor.h"
#include "passes/import/sensor/settings.h"
#include "passes/ir/fixed_math.h"

namespace ingot::sensor {
namespace {

enum class PixelCoding : uint8_t { kGrey, kBytes, kRgb565, kYuv422, kYuv420 };

struct FrameFormat {
  std::string_view name;
  PixelCoding coding;
  int bytes;  // Of a pixel, without the planes that follow.
  // Where red, green and blue lie in a pixel; its low and high byte; or Y, U and V in a pair.
  int at[3];
};

constexpr FrameFormat kFrameFormats[] = {
    {"grey", PixelCoding::kGrey, 1, {0, 0, 0}},    {"rgb888", PixelCoding::kBytes, 3, {0, 1, 2}},
    {"bgr888", PixelCoding::kBytes, 3, {2, 1, 0}}, {"rgb565", PixelCoding::kRgb565, 2, {0, 1}},
    {"rgb565be", PixelCoding::kRgb565, 2, {1, 0}}, {"yuyv", PixelCoding::kYuv422, 2, {0, 1, 3}},
    {"uyvy", PixelCoding::kYuv422, 2, {1, 0, 2}},  {"nv12", PixelCoding::kYuv420, 1, {0, 0, 1}},
    {"nv21", PixelCoding::kYuv420, 1, {0, 1, 0}},
};

std::vector<Preset> CameraPresets(std::string_view defaults) {
  std::vector<Preset> presets;
  for (const FrameFormat& format : kFrameFormats) {
    presets.push_back({format.name, fmt::format("size=0x0,crop=center,resize=bilinear,range=video,"
                                                "layout=auto,order=rgb,mean=0,std=1,scale=0,{}",
                                                defaults)});
  }
  return presets;
}

// For each position of the picture on one axis: the frame's two around it, and the second's share
// of 256.
struct FrameTaps {
  Shape near, far, share;

  FrameTaps(int64_t start, int64_t extent, int64_t count, bool bilinear) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t centre = ((2 * i + 1) * extent * 256 + count) / (2 * count);
      const int64_t at = bilinear ? std::clamp<int64_t>(centre - 128, 0, 256 * (extent - 1))
                                  : (2 * i + 1) * extent / (2 * count) * 256;
      near.push_back(start + at / 256);
      far.push_back(start + std::min(at / 256 + 1, extent - 1));
      share.push_back(at % 256);
    }
  }
};

class CameraBuilder {
 public:
  CameraBuilder(std::string_view text, std::string_view defaults, const Model& model)
      : s_("--camera", text, CameraPresets(defaults)),
        format_(*std::ranges::find(kFrameFormats, s_.kind(), &FrameFormat::name)),
        port_(model.inputs[0]),
        type_(model.graph.type(model.graph.inputs[0])) {
    b_.SetOrigin("camera");
  }

  Model Build() {
    Shape picture = type_.shape;
    if (picture.size() == 4 && picture[0] == 1) picture.erase(picture.begin());
    if (picture.size() == 2) picture.push_back(1);
    const auto is_channels = [&](int axis) {
      return picture.size() == 3 && (picture[axis] == 1 || picture[axis] == 3);
    };
    const std::string_view layout = s_.Choice("layout", {"auto", "nhwc", "nchw"});
    const bool planar = layout == "auto" ? !is_channels(2) : layout == "nchw";
    s_.Require(is_channels(planar ? 0 : 2) && type_.elements() > 0,
               fmt::format("input '{}' is {}, which is not one picture of 1 or 3 channels",
                           port_.name, type_.ToString()));
    if (planar) std::rotate(picture.begin(), picture.begin() + 1, picture.end());
    AddFrame(picture[0], picture[1]);

    Value y = Normalized(picture[2] == 1 ? Brightness()
                                         : Colours(s_.Choice("order", {"rgb", "bgr"}) == "rgb"
                                                       ? Shape{0, 1, 2}
                                                       : Shape{2, 1, 0}));
    y = Unsqueeze(y, 0);
    y = Reshape(planar ? MoveAxis(y, 3, 1) : y, type_.shape);
    return {.graph = b_.Finish({y}), .inputs = {{.name = "frame"}}, .outputs = {port_}};
  }

 private:
  bool is_yuv() const {
    return format_.coding == PixelCoding::kYuv422 || format_.coding == PixelCoding::kYuv420;
  }

  void AddFrame(int64_t rows, int64_t columns) {
    const Shape size = s_.Counts("size");
    s_.Require(size.size() == 2 && std::ranges::min(size) > 0 && std::ranges::max(size) <= 16384,
               "the frame needs a size, of up to 16384 each way",
               "add size=WIDTHxHEIGHT, such as size=320x240");
    const int64_t width = size[0], height = height_ = size[1];
    const bool has_plane = format_.coding == PixelCoding::kYuv420;
    s_.Require((!is_yuv() || width % 2 == 0) && (!has_plane || height % 2 == 0),
               "this format needs an even size");
    frame_ = b_.Input({DType::kU8, has_plane ? Shape{height * 3 / 2, width}
                                             : Shape{height, width, format_.bytes}});
    frame_ = Reshape(frame_, {frame_.dim(0), -1});

    Shape crop = {0, 0, width, height};
    if (s_.Text("crop") == "center") {
      crop[2] = std::clamp<int64_t>(height * columns / rows, 1, width);
      crop[3] = std::clamp<int64_t>(width * rows / columns, 1, height);
      crop[0] = (width - crop[2]) / 2;
      crop[1] = (height - crop[3]) / 2;
    } else if (s_.Text("crop") != "none") {
      crop = s_.Counts("crop");
    }
    s_.Require(crop.size() == 4 && crop[2] > 0 && crop[3] > 0 && crop[0] + crop[2] <= width &&
                   crop[1] + crop[3] <= height,
               "crop must be center, none, or LEFT:TOP:WIDTH:HEIGHT within the frame");
    const bool bilinear = s_.Choice("resize", {"bilinear", "nearest"}) == "bilinear";
    taps_ = {FrameTaps(crop[1], crop[3], rows, bilinear),
             FrameTaps(crop[0], crop[2], columns, bilinear)};
  }

  // One number for each of `channels`, to broadcast against a picture.
  Value PerChannel(const Shape& channels, const Shape& by_colour) {
    Shape values;
    for (const int64_t colour : channels) values.push_back(by_colour[colour]);
    return b_.Ints(DType::kI32, values);
  }

  using ByteOfPixel = std::function<int64_t(int64_t x, int64_t colour)>;

  // int32 [rows, columns, channels].
  Value BytesAt(const Shape& rows, const Shape& columns, const Shape& channels,
                const ByteOfPixel& byte) {
    Shape offsets;
    for (const int64_t x : columns) {
      for (const int64_t colour : channels) offsets.push_back(byte(x, colour));
    }
    const Value lines = Gather(frame_, b_.Ints(DType::kU16, rows), 0);
    return Cast(
        Gather(lines, Reshape(b_.Ints(DType::kU16, offsets), {-1, std::ssize(channels)}), 1),
        DType::kI32);
  }

  // Interpolates what `sample` gives at whole rows and columns of the frame.
  Value Resampled(const std::function<Value(const Shape& rows, const Shape& columns)>& sample) {
    int bits = 0;
    std::vector<Value> shares;
    for (const FrameTaps& axis : taps_) {
      const bool is_whole = std::ranges::max(axis.share) == 0;
      shares.push_back(is_whole ? Value() : b_.Ints(DType::kI32, axis.share));
      bits += is_whole ? 0 : 8;
    }
    const auto mixed = [&](int axis, const Shape& spread,
                           const std::function<Value(const Shape&)>& at) {
      const Value near = at(taps_[axis].near);
      if (!shares[axis]) return near;
      const Value rise = at(taps_[axis].far) - near, change = rise * Reshape(shares[axis], spread);
      return near * 256 + change;
    };
    const Value sum = mixed(0, {-1, 1, 1}, [&](const Shape& rows) {
      return mixed(1, {-1, 1}, [&](const Shape& columns) { return sample(rows, columns); });
    });
    return bits == 0 ? sum : fixed::Right(sum + (1 << (bits - 1)), bits);
  }

  // Y, U or V, once for each of `channels`. Y is then in units of 1/256 of its full range.
  Value YuvPart(int part, const Shape& channels) {
    const Value level = Resampled([&](Shape rows, const Shape& columns) {
      if (part > 0 && format_.coding == PixelCoding::kYuv420) {
        for (int64_t& row : rows) row = height_ + row / 2;
      }
      return BytesAt(rows, columns, channels, [&](int64_t x, int64_t) {
        return (part > 0 ? x / 2 * 2 : x) * format_.bytes + format_.at[part];
      });
    });
    if (part > 0) return level - 128;
    return is_video() ? (level - 16) * 298 : level * 256;
  }

  bool is_video() const { return s_.Choice("range", {"video", "full"}) == "video"; }
  static Value AsByte(Value scaled) { return Clamp(fixed::Right(scaled + 128, 8), 0, 255); }

  // 0 to 255 for each of `channels`, where 0 is red.
  Value Colours(const Shape& channels) {
    if (is_yuv()) {  // By BT.601.
      const Value y = YuvPart(0, channels), u = YuvPart(1, channels), v = YuvPart(2, channels);
      const Value partial =
          y + u * PerChannel(channels, is_video() ? Shape{0, -100, 516} : Shape{0, -88, 454});
      return AsByte(partial + v * PerChannel(channels, is_video() ? Shape{409, -208, 0}
                                                                  : Shape{359, -183, 0}));
    }
    return Resampled([&](const Shape& rows, const Shape& columns) {
      const auto bytes = [&](int which) {
        return BytesAt(rows, columns, channels, [&](int64_t x, int64_t colour) {
          return x * format_.bytes + format_.at[which < 0 ? colour : which];
        });
      };
      if (format_.coding != PixelCoding::kRgb565) return bytes(-1);
      // A field is moved to the top of the word, and its high bits are repeated below it.
      const Value low = bytes(0), word = low + bytes(1) * 256;
      const Value raised = word * PerChannel(channels, {1, 32, 2048});
      const Value field = And(raised, PerChannel(channels, {0xf800, 0xfc00, 0xf800}));
      return fixed::Right(field * PerChannel(channels, {66, 65, 66}), 14);
    });
  }

  Value Brightness() {
    if (format_.coding == PixelCoding::kGrey) return Colours({0});
    if (is_yuv()) return AsByte(YuvPart(0, {0}));
    const Value red = Colours({0}) * 77, partial = red + Colours({1}) * 150;
    return fixed::Right(partial + Colours({2}) * 29 + 128, 8);
  }

  // (pixel - mean) * scale, for a pixel of 0 to 1, as the model holds it.
  Value Normalized(Value pixels) {
    std::vector<double> means = s_.Numbers("mean"), scales = s_.Numbers("scale"),
                        deviations = s_.Numbers("std");
    const bool plain_integers = !IsFloat(type_.dtype) && !port_.quantization;
    if (scales == std::vector{0.0})
      scales = {plain_integers && deviations == std::vector{1.0} ? 255.0 : 1.0};
    const size_t count = std::max({means.size(), scales.size(), deviations.size()});
    std::vector<double> gains, offsets;
    for (const auto* list : {&means, &scales, &deviations})
      s_.Require(list->size() == 1 || std::ssize(*list) == pixels.dim(2),
                 "mean, std and scale need one number, or one for each channel");
    for (size_t c = 0; c < count; ++c) {
      s_.Require(deviations[c % deviations.size()] != 0, "std cannot be zero");
      const double scale = scales[c % scales.size()] / deviations[c % deviations.size()];
      gains.push_back(scale / 255);
      offsets.push_back(-means[c % means.size()] * scale);
    }
    const auto stored = [&](Value levels) {
      const TensorType type{DType::kF32, {std::ssize(gains)}};
      const Value real = Cast(levels, DType::kF32),
                  scaled = real * b_.Const(Tensor::FromDoubles(type, gains));
      return StoredAs(scaled + b_.Const(Tensor::FromDoubles(type, offsets)), port_, type_.dtype);
    };
    if (IsFloat(type_.dtype)) return stored(pixels);
    const Value table =
        b_.Const(Reshape(stored(Unsqueeze(Iota(b_, 256), 1)), {-1}).constant().value());
    return Gather(table, count == 1 ? pixels : pixels * 3 + PerChannel({0, 1, 2}, {0, 1, 2}), 0);
  }

  FlagSettings s_;
  const FrameFormat& format_;
  const Port& port_;
  TensorType type_;
  Builder b_;
  Value frame_;  // Rows of bytes.
  int64_t height_ = 0;
  std::vector<FrameTaps> taps_;  // Of the rows, and of the columns.
};

}  // namespace

Model CameraFrontEnd(std::string_view text, std::string_view defaults, const Model& model) {
  return CameraBuilder(text, defaults, model).Build();
}

}  // namespace ingot::sensor
