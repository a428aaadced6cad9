// Data as users have it, and the metrics.
#include "support/samples/samples.h"

#include <gmock/gmock.h>
#include <png.h>
#include <zlib.h>

#include <cmath>
#include <cstdio>
// After <cstdio>, which it needs.
#include <jpeglib.h>

#include "client/eval/metrics.h"
#include "support/diagnostic.h"
#include "support/samples/listing.h"
#include "support/tensor_file.h"

namespace ingot {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;
using testing::ThrowsMessage;

std::string PngOf(png_uint_32 format, png_uint_32 width, const void* pixels,
                  const void* palette = nullptr) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = width,
                  .height = 1,
                  .format = format,
                  .colormap_entries = 2};
  std::string file(1000, '\0');
  png_alloc_size_t size = file.size();
  png_image_write_to_memory(&image, file.data(), &size, 0, pixels, 0, palette);
  return file.substr(0, size);
}

// Grey, 16 wide and 8 high, with the left half white.
std::string JpegWithOrientation(char orientation) {
  jpeg_compress_struct jpeg;
  jpeg_error_mgr errors;
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  std::string file(2000, '\0');
  auto* bytes = reinterpret_cast<unsigned char*>(file.data());
  unsigned long size = file.size();
  jpeg_mem_dest(&jpeg, &bytes, &size);
  jpeg.image_width = 16;
  jpeg.image_height = 8;
  jpeg.input_components = 1;
  jpeg.in_color_space = JCS_GRAYSCALE;
  jpeg_set_defaults(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  std::string exif("Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0?\0\0", 28);
  exif[25] = orientation;
  jpeg_write_marker(&jpeg, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(exif.data()),
                    exif.size());
  JSAMPLE row[16] = {255, 255, 255, 255, 255, 255, 255, 255};
  for (JSAMPROW rows = row; jpeg.next_scanline < 8;) jpeg_write_scanlines(&jpeg, &rows, 1);
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  return file.substr(0, size);
}

// As numpy.savez_compressed writes it, but for the fields that no reader needs.
std::string NpzOf(const std::vector<std::pair<std::string, Tensor>>& arrays) {
  const auto le = [](size_t value, size_t size) {
    return std::string(reinterpret_cast<char*>(&value), size);
  };
  std::string members, directory;
  for (const auto& [stem, array] : arrays) {
    const std::string name = stem + ".npy", data = FormatNpy(array);
    std::string packed(1000, '\0');
    uLongf size = packed.size();
    const auto* bytes = reinterpret_cast<const Bytef*>(data.data());
    compress(reinterpret_cast<Bytef*>(packed.data()), &size, bytes, data.size());
    packed = packed.substr(2, size - 6);
    const std::string fields = le(20, 4) + le(8, 6) + le(crc32_z(0, bytes, data.size()), 4) +
                               le(packed.size(), 4) + le(data.size(), 4) + le(name.size(), 4);
    directory +=
        "PK\x01\x02" + le(20, 2) + fields + std::string(10, '\0') + le(members.size(), 4) + name;
    members += "PK\x03\x04" + fields + name + packed;
  }
  return members + directory + "PK\x05\x06" + le(0, 4) + le(arrays.size(), 2) +
         le(arrays.size(), 2) + le(directory.size(), 4) + le(members.size(), 6);
}

Tensor Numbers(Shape shape, const std::vector<double>& values) {
  return Tensor::FromDoubles({DType::kF32, std::move(shape)}, values);
}

std::vector<double> ReadAs(const ModelPort& port, const std::string& file,
                           const PictureOptions& options = {}) {
  return SampleStack({{"a.x", "", Bytes(file)}}, {port}, options).Stored(0)[0].ToDoubles();
}

TEST(Pictures, PngsOfEveryKindDecode) {
  const uint8_t bytes[] = {0, 255, 51, 102}, indices[] = {1, 0}, palette[] = {255, 0, 0, 0, 51, 0};
  const uint16_t deep[] = {1, 65535};
  const auto expect = [](const std::string& file, const std::vector<float>& values) {
    EXPECT_THAT(DecodePicture(file).values, Pointwise(FloatNear(1e-7), values));
  };
  expect(PngOf(PNG_FORMAT_GRAY, 3, bytes), {0, 1, 0.2});
  expect(PngOf(PNG_FORMAT_GA, 1, bytes + 2), {0.2, 0.2, 0.2, 0.4});
  expect(PngOf(PNG_FORMAT_RGBA, 1, bytes), {0, 1, 0.2, 0.4});
  expect(PngOf(PNG_FORMAT_RGB_COLORMAP, 2, indices, palette), {0, 0.2, 0, 1, 0, 0});
  expect(PngOf(PNG_FORMAT_LINEAR_Y, 2, deep), {1 / 65535.0, 1});
}

TEST(Pictures, ExifTurnsThemUpright) {
  const Picture turned = DecodePicture(JpegWithOrientation(6));  // A quarter turn clockwise.
  ASSERT_EQ(turned.height, 16);
  EXPECT_GT(turned.at(0, 0, 0), 0.9);
  EXPECT_LT(turned.at(15, 0, 0), 0.1);
  EXPECT_LT(DecodePicture(JpegWithOrientation(8)).at(0, 0, 0), 0.1);
  EXPECT_GT(DecodePicture(JpegWithOrientation(3)).at(0, 15, 0), 0.9);
}

TEST(Pictures, ACutFileIsAnError) {
  for (const std::string& file : {JpegWithOrientation(1), EncodePng(Picture(9, 9, 3))}) {
    EXPECT_THAT([&] { DecodePicture(file.substr(0, file.size() - 14)); },
                ThrowsMessage<Error>(HasSubstr("damaged")));
  }
}

TEST(Samples, PicturesFollowTheInputsLayoutTypeAndOptions) {
  const uint8_t pixels[] = {255, 0, 0, 255, 255, 0};
  const std::string file = PngOf(PNG_FORMAT_RGB, 2, pixels);
  const ModelPort last{"x", {DType::kF32, {1, 1, 2, 3}}}, first{"x", {DType::kF32, {1, 3, 1, 2}}};
  EXPECT_THAT(ReadAs(first, file), ElementsAre(1, 1, 0, 1, 0, 0));
  EXPECT_THAT(
      ReadAs(last, file, {.layout = "nhwc", .mean = {0.5}, .scale = {2, 4, 6}, .bgr = true}),
      ElementsAre(-1, -2, 3, -1, 2, 3));
  EXPECT_THAT(ReadAs({"x", {DType::kU8, first.type.shape}}, file),
              ElementsAre(255, 255, 0, 255, 0, 0));
  EXPECT_THAT(ReadAs({"x", {DType::kI8, first.type.shape}, 0.5, -7}, file),
              ElementsAre(-5, -5, -7, -5, -7, -7));
  const ModelPort dot{"x", {DType::kF32, {1, 1, 1, 3}}};
  EXPECT_THAT(ReadAs(dot, file, {.resize = "stretch", .layout = "nhwc"}), ElementsAre(1, 0.5, 0));
  EXPECT_THAT([&] { ReadAs(dot, file); },
              ThrowsMessage<Error>(HasSubstr("'a.x': the picture is 2x1")));
}

TEST(Samples, AnNpzFileHoldsAStackOfNamedInputs) {
  const std::string file =
      NpzOf({{"b", Numbers({2}, {5, 6})}, {"a", Numbers({2, 2}, {1, 2, 3, 4})}});
  const SampleStack stack({{"set.npz", "", Bytes(file)}},
                          {{"a", {DType::kF32, {1, 2}}}, {"b", {DType::kI32, {1}}}}, {});
  ASSERT_EQ(stack.size(), 2);
  EXPECT_THAT(stack.Stored(1),
              ElementsAre(Numbers({1, 2}, {3, 4}), Tensor::FromInts({DType::kI32, {1}}, {6})));
}

TEST(Samples, BadValuesAndShapesNameTheFile) {
  const ModelPort port{"x", {DType::kF32, {2, 3}}};
  EXPECT_THAT([&] { ReadAs(port, FormatNpy(Numbers({3, 2}, {1, 2, 3, 4, 5, 6}))); },
              ThrowsMessage<Error>(HasSubstr("'a.x': it holds float32[3,2]")));
  EXPECT_THAT([&] { ReadAs(port, FormatNpy(Numbers({6}, {1, NAN, 3, 4, 5, 6}))); },
              ThrowsMessage<Error>(HasSubstr("'a.x': element 1 is NaN")));
  EXPECT_THAT([&] { SampleStack({{"a.raw", "", Bytes(std::string(5, 'x'))}}, {port}, {}); },
              ThrowsMessage<Error>(HasSubstr("'a.raw': it has 5 bytes")));
}

// Such as "name:file,file".
std::vector<std::string> Listed(const std::map<std::string, std::string>& files) {
  const TempDir folder;
  for (const auto& [name, text] : files) WriteFile(folder / name, text);
  std::vector<std::string> lines;
  for (const ListedSample& sample : ListSamples(folder.path())) {
    std::vector<std::string> names;
    for (const auto& file : sample.files)
      names.push_back(file.port + file.path.filename().string());
    lines.push_back(fmt::format("{}:{}", sample.name, fmt::join(names, ",")));
  }
  return lines;
}

TEST(Listing, TakesEachLayoutInNaturalOrder) {
  EXPECT_THAT(
      Listed(
          {{"a10.png", ""}, {"a9.JPG", ""}, {".DS_Store", ""}, {"._a9.JPG", ""}, {"notes.md", ""}}),
      ElementsAre("a9:a9.JPG", "a10:a10.png"));
  EXPECT_THAT(Listed({{"input_1_0.raw", ""}, {"input_1_1.raw", ""}, {"output_1_0.raw", ""}}),
              ElementsAre("1:input_1_0.raw,input_1_1.raw"));
  EXPECT_THAT(Listed({{"set0/input_0.npy", ""}, {"set0/output_0.npy", ""}}),
              ElementsAre("set0:input_0.npy"));
  EXPECT_THAT(
      Listed({{"input_list.txt", "\xef\xbb\xbfq.raw y:=r.raw\r\n\r\n# a note\r\nq.raw s.raw"}}),
      ElementsAre("q:q.raw,yr.raw", "q_2:q.raw,s.raw"));
  EXPECT_THAT([] { Listed({{".DS_Store", ""}}); }, ThrowsMessage<Error>(HasSubstr("no samples")));
  EXPECT_THAT([] { Listed({{"a.png", ""}, {"a.npy", ""}}); },
              ThrowsMessage<Error>(AllOf(HasSubstr("a.png"), HasSubstr("a.npy"))));
}

TEST(Metrics, MatchTheirClosedForms) {
  Picture dark(12, 14, 3), light(12, 14, 3);
  dark.values.assign(dark.values.size(), 0.25f);
  light.values.assign(dark.values.size(), 0.5f);
  EXPECT_NEAR(eval::Psnr(dark, light), 10 * std::log10(16), 1e-5);
  EXPECT_NEAR(eval::Psnr(dark, dark), 80, 1e-9);
  EXPECT_NEAR(eval::Ssim(dark, light), (0.25 + 1e-4) / (0.3125 + 1e-4), 1e-9);
  const std::vector<double> a = {3, 4, 4}, b = {4, -3, 0};
  EXPECT_EQ(eval::Cosine(a, b), 0);
  EXPECT_EQ(eval::LargestError(a, b), 7);
  EXPECT_THAT((std::vector{eval::RankOf(a, 0), eval::RankOf(a, 1), eval::RankOf(a, 2)}),
              ElementsAre(2, 0, 1));
}

TEST(NumberedFiles, GoByPositionIfTheirNamesakesHaveOtherSizes) {
  const auto first_file = [](int64_t first_size, int64_t second_size) {
    const std::vector<ModelPort> ports = {{.name = "input_1", .type = {DType::kI8, {3}}},
                                          {.name = "input_0", .type = {DType::kI8, {2}}}};
    const auto zeros = [](int64_t size) {
      return Bytes(FormatNpy(Tensor::Zeros({DType::kI8, {size}})));
    };
    return MatchFiles(
               {{"input_0.npy", "", zeros(first_size)}, {"input_1.npy", "", zeros(second_size)}},
               ports)[0]
        .name;
  };
  EXPECT_EQ(first_file(2, 3), "input_1.npy");
  EXPECT_EQ(first_file(3, 2), "input_0.npy");
}

}  // namespace
}  // namespace ingot
