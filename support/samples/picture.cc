#include "support/samples/picture.h"

#include <algorithm>
#include <cmath>

#include "support/diagnostic.h"

namespace ingot {
namespace {

using PictureDecoder = StoredPicture(std::string_view file);

// Null if `file` is no picture. Two letters alone are too few to tell one from bare elements.
PictureDecoder* DecoderOf(std::string_view file) {
  using namespace std::string_view_literals;
  const auto has = [&](size_t at, std::string_view text) {
    return at <= file.size() && file.substr(at).starts_with(text);
  };
  if (has(0, "\x89PNG")) return DecodePng;
  if (has(0, "\xff\xd8\xff")) return DecodeJpeg;
  if (has(0, "BM") && has(15, "\0\0\0"sv)) return DecodeBmp;
  if (has(0, "RIFF") && has(8, "WEBP")) return DecodeWebp;
  for (const std::string_view kind : {"P2", "P3", "P5", "P6"}) {
    if (has(0, kind) && (has(2, "\n") || has(2, " ") || has(2, "\r"))) return DecodeNetpbm;
  }
  return nullptr;
}

// From 1 to 8. `exif` is a TIFF header and its first directory.
uint32_t OrientationOf(std::string_view exif) {
  constexpr uint32_t kOrientationTag = 0x112;
  const auto number = [&](size_t at, size_t size) {
    uint32_t value = 0;
    for (size_t i = 0; i < size && at + size <= exif.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(exif[exif[0] == 'I' ? at + size - 1 - i : at + i]);
    }
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + 12 * i;
    if (number(entry, 2) == kOrientationTag) return number(entry + 8, 2);
  }
  return 1;
}

Picture Upright(Picture stored, uint32_t orientation) {
  if (orientation < 2 || orientation > 8) return stored;
  const bool swap = orientation >= 5;
  const bool flip_x = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool flip_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Picture upright(swap ? stored.width : stored.height, swap ? stored.height : stored.width,
                  stored.channels);
  for (int64_t y = 0; y < stored.height; ++y) {
    for (int64_t x = 0; x < stored.width; ++x) {
      const int64_t row = flip_y ? stored.height - 1 - y : y;
      const int64_t column = flip_x ? stored.width - 1 - x : x;
      std::copy_n(&stored.at(y, x, 0), stored.channels,
                  swap ? &upright.at(column, row, 0) : &upright.at(row, column, 0));
    }
  }
  return upright;
}

// Resamples each row to `count` pixels that are `step` apart around its centre, and transposes.
Picture ResampledRows(const Picture& in, int64_t count, double step) {
  Picture out(count, in.height, in.channels);
  const double radius = std::max(step, 1.0);
  for (int64_t i = 0; i < count; ++i) {
    const double centre = (in.width - 1) / 2.0 + (i - (count - 1) / 2.0) * step;
    const int64_t first = std::max<int64_t>(0, std::llround(std::ceil(centre - radius)));
    const int64_t last = std::min<int64_t>(in.width - 1, std::llround(std::floor(centre + radius)));
    const auto weight = [&](int64_t x) { return 1 - std::abs(x - centre) / radius; };
    double total = 0;
    for (int64_t x = first; x <= last; ++x) total += weight(x);
    for (int64_t x = first; x <= last; ++x) {
      const auto share = static_cast<float>(weight(x) / total);
      for (int64_t y = 0; y < in.height; ++y) {
        for (int64_t c = 0; c < in.channels; ++c) out.at(i, y, c) += share * in.at(y, x, c);
      }
    }
  }
  return out;
}

}  // namespace

Picture::Picture(int64_t rows, int64_t columns, int64_t depth)
    : height(rows), width(columns), channels(depth) {
  if (rows <= 0 || columns <= 0 || rows > kMostPixels / columns) {
    Fail(code::kInvalidInput, "a picture must have from 1 to {} pixels, not {}x{}", kMostPixels,
         columns, rows);
  }
  values.resize(rows * columns * depth);
}

bool IsPictureFile(std::string_view file) { return DecoderOf(file) != nullptr; }

Picture DecodePicture(std::string_view file) {
  PictureDecoder* const decode = DecoderOf(file);
  if (decode == nullptr) Fail(code::kInvalidInput, "it is no PNG, JPEG, BMP, WebP or Netpbm file");
  StoredPicture stored = decode(file);
  return Upright(std::move(stored.picture), OrientationOf(stored.exif));
}

Picture WithChannels(const Picture& picture, int64_t channels) {
  if (picture.channels == channels) return picture;
  Picture out(picture.height, picture.width, channels);
  const int64_t step = picture.channels == 1 ? 0 : 1;
  for (int64_t i = 0; i < picture.height * picture.width; ++i) {
    const float* in = &picture.values[i * picture.channels];
    const float rgba[] = {in[0], in[step], in[2 * step], 1};
    if (channels == 1) {
      out.values[i] = static_cast<float>(0.299 * rgba[0] + 0.587 * rgba[1] + 0.114 * rgba[2]);
    } else {
      std::copy_n(rgba, channels, &out.values[i * channels]);
    }
  }
  return out;
}

Picture Resized(const Picture& picture, int64_t height, int64_t width, bool crop) {
  double step_y = static_cast<double>(picture.height) / height;
  double step_x = static_cast<double>(picture.width) / width;
  if (crop) step_y = step_x = std::min(step_y, step_x);
  return ResampledRows(ResampledRows(picture, width, step_x), height, step_y);
}

}  // namespace ingot
