#include <csetjmp>
#include <cstdio>

// These two need <cstdio> first, and each other in this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "support/diagnostic.h"
#include "support/samples/picture.h"

namespace ingot {
namespace {

class JpegReader {
 public:
  JpegReader() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = OnError;
    errors_.emit_message = OnMessage;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }

  StoredPicture Read(std::string_view file) {
    Guarded([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, UINT16_MAX);
      jpeg_read_header(&jpeg_, TRUE);
    });
    StoredPicture stored{{jpeg_.image_height, jpeg_.image_width, jpeg_.num_components == 1 ? 1 : 3},
                         Exif()};
    if (jpeg_.out_color_space == JCS_UNKNOWN) {
      Fail(code::kInvalidInput, "the JPEG file has {} colour components", jpeg_.num_components);
    }
    Guarded([&] { jpeg_start_decompress(&jpeg_); });
    Picture& picture = stored.picture;
    std::vector<JSAMPLE> bytes(picture.width * jpeg_.output_components);
    for (int64_t y = 0; y < picture.height; ++y) {
      JSAMPROW row = bytes.data();
      Guarded([&] { jpeg_read_scanlines(&jpeg_, &row, 1); });
      for (int64_t x = 0; x < picture.width; ++x) {
        const JSAMPLE* pixel = &bytes[x * jpeg_.output_components];
        // CMYK files store how much of each ink is left out.
        const float white = jpeg_.output_components == 4 ? pixel[3] / 255.0f : 1;
        for (int c = 0; c < picture.channels; ++c) picture.at(y, x, c) = pixel[c] / 255.0f * white;
      }
    }
    return stored;
  }

 private:
  // libjpeg reports errors by longjmp, so `step` must hold nothing that has a destructor.
  template <typename Step>
  void Guarded(const Step& step) {
    if (setjmp(escape_) != 0) Fail(code::kInvalidInput, "the JPEG file is damaged: {}", problem_);
    step();
  }

  static void OnError(j_common_ptr jpeg) {
    auto* self = static_cast<JpegReader*>(jpeg->client_data);
    jpeg->err->format_message(jpeg, self->problem_);
    std::longjmp(self->escape_, 1);
  }

  // libjpeg would fill what is missing with grey, and only warn.
  static void OnMessage(j_common_ptr jpeg, int /*level*/) {
    const int kind = jpeg->err->msg_code;
    if (kind == JWRN_JPEG_EOF || kind == JWRN_HIT_MARKER) OnError(jpeg);
  }

  std::string Exif() const {
    constexpr std::string_view kHeader("Exif\0\0", 6);
    for (jpeg_saved_marker_ptr m = jpeg_.marker_list; m != nullptr; m = m->next) {
      const std::string data(m->data, m->data + m->data_length);
      if (data.starts_with(kHeader)) return data.substr(kHeader.size());
    }
    return {};
  }

  jpeg_decompress_struct jpeg_ = {};
  jpeg_error_mgr errors_ = {};
  std::jmp_buf escape_ = {};
  char problem_[JMSG_LENGTH_MAX] = {};
};

}  // namespace

StoredPicture DecodeJpeg(std::string_view file) { return JpegReader().Read(file); }

}  // namespace ingot
