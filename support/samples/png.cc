#include <png.h>

#include <algorithm>
#include <cmath>
#include <csetjmp>
#include <cstring>

#include "support/diagnostic.h"
#include "support/samples/picture.h"

namespace ingot {
namespace {

class PngReader {
 public:
  explicit PngReader(std::string_view file)
      : unread_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, OnError, [](auto...) {})),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  StoredPicture Read() {
    Guarded([&] { ReadHeader(); });
    StoredPicture stored{{png_get_image_height(png_, info_), png_get_image_width(png_, info_),
                          png_get_channels(png_, info_)}};
    std::vector<float>& values = stored.picture.values;
    std::vector<png_byte> bytes(2 * values.size());
    std::vector<png_bytep> rows;
    for (size_t at = 0; at < bytes.size(); at += png_get_rowbytes(png_, info_)) {
      rows.push_back(&bytes[at]);
    }
    Guarded([&] {
      png_read_image(png_, rows.data());
      png_read_end(png_, info_);
    });
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = static_cast<float>(bytes[2 * i] << 8 | bytes[2 * i + 1]) / UINT16_MAX;
    }
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    if (png_get_eXIf_1(png_, info_, &size, &exif) != 0) stored.exif.assign(exif, exif + size);
    return stored;
  }

 private:
  // libpng reports errors by longjmp, so `step` must hold nothing that has a destructor.
  template <typename Step>
  void Guarded(const Step& step) {
    if (setjmp(png_jmpbuf(png_)) != 0) {
      Fail(code::kInvalidInput, "the PNG file is damaged: {}", problem_);
    }
    step();
  }

  static void OnError(png_structp png, png_const_charp message) {
    static_cast<PngReader*>(png_get_error_ptr(png))->problem_ = message;
    png_longjmp(png, 1);
  }

  static void OnRead(png_structp png, png_bytep data, size_t size) {
    std::string_view& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (size > unread.size()) png_error(png, "it is cut short");
    std::memcpy(data, unread.data(), size);
    unread.remove_prefix(size);
  }

  // Asks for 16 bits of grey, RGB or RGBA, with no gamma correction.
  void ReadHeader() {
    png_set_read_fn(png_, this, OnRead);
    png_read_info(png_, info_);
    png_set_expand_16(png_);
    if (png_get_color_type(png_, info_) != PNG_COLOR_TYPE_GRAY ||
        png_get_valid(png_, info_, PNG_INFO_tRNS) != 0) {
      png_set_gray_to_rgb(png_);
    }
    png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
  }

  std::string_view unread_;
  std::string problem_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

StoredPicture DecodePng(std::string_view file) { return PngReader(file).Read(); }

std::string EncodePng(const Picture& picture) {
  std::vector<png_byte> bytes;
  for (const float value : picture.values) {
    bytes.push_back(
        static_cast<png_byte>(std::lround(255 * std::min(1.0f, std::max(0.0f, value)))));
  }
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(picture.width),
                  .height = static_cast<png_uint_32>(picture.height),
                  .format = picture.channels == 1   ? PNG_FORMAT_GRAY
                            : picture.channels == 3 ? PNG_FORMAT_RGB
                                                    : PNG_FORMAT_RGBA};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(size, '\0');
  if (png_image_write_to_memory(&image, file.data(), &size, 0, bytes.data(), 0, nullptr) == 0) {
    Fail(code::kIoError, "cannot make a PNG file: {}", image.message);
  }
  file.resize(size);
  return file;
}

}  // namespace ingot
