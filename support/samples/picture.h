#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// PNG, JPEG, BMP, WebP and Netpbm files. Any bytes are safe to decode: what cannot be read throws
// `invalid-input`, with a message that leaves naming the file to the caller.
namespace ingot {

// Rows of pixels from the top, with values from 0 to 1. One channel is grey, three are RGB, and
// four add alpha.
struct Picture {
  static constexpr int64_t kMostPixels = int64_t{1} << 26;

  int64_t height = 0, width = 0, channels = 0;
  std::vector<float> values;

  Picture() = default;
  // Black. Throws above kMostPixels.
  Picture(int64_t rows, int64_t columns, int64_t depth);

  float& at(int64_t y, int64_t x, int64_t c) { return values[(y * width + x) * channels + c]; }
  float at(int64_t y, int64_t x, int64_t c) const { return values[(y * width + x) * channels + c]; }
};

bool IsPictureFile(std::string_view file);
// Turned upright, if its EXIF data says so.
Picture DecodePicture(std::string_view file);
// With 8 bits per value. Values outside 0 to 1 are clamped.
std::string EncodePng(const Picture& picture);

// Grey is BT.601 luma. Alpha is dropped, or added as opaque.
Picture WithChannels(const Picture& picture, int64_t channels);
// Bilinear, with the filter widened when shrinking. With `crop`, keeps the aspect ratio and takes
// the centre.
Picture Resized(const Picture& picture, int64_t height, int64_t width, bool crop);

// A file's pixels as stored, and its EXIF block if it has one.
struct StoredPicture {
  Picture picture;
  std::string exif;
};
StoredPicture DecodePng(std::string_view file);
StoredPicture DecodeJpeg(std::string_view file);
StoredPicture DecodeBmp(std::string_view file);
StoredPicture DecodeNetpbm(std::string_view file);
StoredPicture DecodeWebp(std::string_view file);

}  // namespace ingot
