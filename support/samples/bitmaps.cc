// BMP and Netpbm files, whose pixels are stored plainly, and WebP.

#include <webp/decode.h>

#include <bit>
#include <cctype>
#include <cstring>

#include "support/diagnostic.h"
#include "support/samples/picture.h"
#include "support/samples/wav.h"

namespace ingot {
namespace {

void RequireWholePicture(bool holds, std::string_view kind) {
  if (!holds) Fail(code::kInvalidInput, "the {} file is damaged or cut short", kind);
}

uint32_t BmpNumber(std::string_view file, size_t at, size_t size) {
  RequireWholePicture(at + size <= file.size(), "BMP");
  uint32_t value = 0;
  std::memcpy(&value, file.data() + at, size);
  return value;
}

// Takes the next decimal number, and the one space after it, off the front of `text`.
int64_t TakeNetpbmNumber(std::string_view& text) {
  while (!text.empty() && (std::isspace(text[0] & 0xff) != 0 || text[0] == '#')) {
    text.remove_prefix(text[0] == '#' ? std::min(text.find('\n'), text.size()) : 1);
  }
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  RequireWholePicture(digits > 0 && digits < 10, "Netpbm");
  const int64_t value = std::stoll(std::string(text.substr(0, digits)));
  text.remove_prefix(std::min(digits + 1, text.size()));
  return value;
}

}  // namespace

StoredPicture DecodeBmp(std::string_view file) {
  constexpr uint32_t kPlain = 0, kWithMasks = 3;
  const auto number = [&](size_t at, size_t size = 4) { return BmpNumber(file, at, size); };
  const size_t start = number(10), header = number(14), bits = number(28, 2);
  const int64_t width = static_cast<int32_t>(number(18)), rows = static_cast<int32_t>(number(22));
  const uint32_t compression = number(30);
  if (header < 40 || (compression != kPlain && compression != kWithMasks) || bits > 32 ||
      (bits != 24 && !std::has_single_bit(bits))) {
    Fail(code::kInvalidInput, "it is a compressed or very old kind of BMP file: save it as PNG");
  }
  std::vector<uint32_t> masks = {0xff0000, 0xff00, 0xff};
  if (bits == 16) masks = {0x7c00, 0x3e0, 0x1f};
  if (compression == kWithMasks) masks = {number(54), number(58), number(62)};
  if (compression == kWithMasks && header >= 56 && number(66) != 0) masks.push_back(number(66));

  const size_t stride = (width * bits + 31) / 32 * 4;
  RequireWholePicture(width > 0 && std::abs(rows) <= file.size() / stride, "BMP");
  Picture picture(std::abs(rows), width, std::ssize(masks));
  for (int64_t y = 0; y < picture.height; ++y) {
    const size_t row = start + stride * (rows < 0 ? y : rows - 1 - y);
    for (int64_t x = 0; x < width; ++x) {
      uint32_t pixel = number(row + x * bits / 8, (bits + 7) / 8);
      if (bits <= 8) {
        const size_t colour = pixel >> (8 - bits - x * bits % 8) & ((1u << bits) - 1);
        pixel = number(14 + header + 4 * colour);
      }
      for (int64_t c = 0; c < picture.channels; ++c) {
        picture.at(y, x, c) =
            static_cast<float>((pixel & masks[c]) / std::max(1.0, 1.0 * masks[c]));
      }
    }
  }
  return {std::move(picture)};
}

StoredPicture DecodeNetpbm(std::string_view file) {
  const bool is_text = file[1] <= '3', is_grey = file[1] == '2' || file[1] == '5';
  file.remove_prefix(2);
  const int64_t width = TakeNetpbmNumber(file), height = TakeNetpbmNumber(file);
  const int64_t white = TakeNetpbmNumber(file), size = white > UINT8_MAX && !is_text ? 2 : 1;
  const int64_t channels = is_grey ? 1 : 3;
  RequireWholePicture(white > 0 && width * height * channels * size <= std::ssize(file), "Netpbm");
  Picture picture(height, width, channels);
  for (float& value : picture.values) {
    int64_t level = is_text ? TakeNetpbmNumber(file) : 0;
    for (int64_t i = 0; i < size && !is_text; ++i, file.remove_prefix(1)) {
      level = level << 8 | static_cast<uint8_t>(file[0]);
    }
    value = static_cast<float>(level) / static_cast<float>(white);
  }
  return {std::move(picture)};
}

StoredPicture DecodeWebp(std::string_view file) {
  const auto* data = reinterpret_cast<const uint8_t*>(file.data());
  WebPBitstreamFeatures features;
  RequireWholePicture(WebPGetFeatures(data, file.size(), &features) == VP8_STATUS_OK, "WebP");
  if (features.has_animation != 0) Fail(code::kInvalidInput, "it is an animation, not a picture");
  Picture picture(features.height, features.width, 4);
  std::vector<uint8_t> bytes(picture.values.size());
  RequireWholePicture(WebPDecodeRGBAInto(data, file.size(), bytes.data(), bytes.size(),
                                         4 * features.width) != nullptr,
                      "WebP");
  for (size_t i = 0; i < bytes.size(); ++i) picture.values[i] = bytes[i] / 255.0f;
  std::string_view exif = RiffChunk(file, "EXIF").value_or("");
  if (exif.starts_with("Exif") && exif.size() >= 6) exif.remove_prefix(6);
  return {std::move(picture), std::string(exif)};
}

}  // namespace ingot
