#include "support/tensor_file.h"

#include <gmock/gmock.h>

#include <random>

#include "support/diagnostic.h"

namespace ingot {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Bytes NpyWith(const std::string& header, const std::string& data) {
  return Bytes(std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header +
               data);
}

TEST(TensorFile, NpyKeepsEveryTypeAndShape) {
  for (int type = 0; type <= static_cast<int>(DType::kF64); ++type) {
    for (const Shape& shape : {Shape{}, Shape{3}, Shape{2, 0}, Shape{2, 1, 3}}) {
      const Tensor tensor = ParseTensorValues("1", {static_cast<DType>(type), shape});
      EXPECT_EQ(ParseNpy(Bytes(FormatNpy(tensor))), tensor) << tensor.type().ToString();
    }
  }
}

TEST(TensorFile, ReadsColumnMajorBigEndianNpy) {
  const Tensor tensor =
      ParseNpy(NpyWith("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }",
                       std::string("\0\1\0\4\0\2\0\5\0\3\1\0", 12)));
  EXPECT_THAT(tensor.ToInts(), ElementsAre(1, 2, 3, 4, 5, 256));
}

TEST(TensorFile, RefusesShapesThatOverflow) {
  EXPECT_THROW(ParseNpy(NpyWith("{'descr': '<f4', 'fortran_order': False, "
                                "'shape': (4294967296, 4294967296), }",
                                "")),
               Error);
}

TEST(TensorFile, DamagedNpyIsReadOrRefused) {
  const std::string good = FormatNpy(Tensor::Zeros({DType::kF32, {2, 3}}));
  for (size_t size = 0; size < good.size(); ++size) {
    EXPECT_THROW(ParseNpy(Bytes(good.substr(0, size))), Error);
  }
  std::mt19937 random(1);
  for (int i = 0; i < 2000; ++i) {
    std::string file = good;
    file[random() % 72] = static_cast<char>(random());
    try {
      EXPECT_LE(ParseNpy(Bytes(file)).bytes().size(), file.size());
    } catch (const Error& error) {
      EXPECT_EQ(error.diagnostic().code, code::kInvalidInput);
    }
  }
}

TEST(TensorFile, ValuesReadBackExactly) {
  EXPECT_EQ(FormatTensorValues(ParseTensorValues("[0.4443792, -inf +1e3]", {DType::kF32, {3}})),
            "0.4443792 -inf 1000");
  EXPECT_EQ(FormatTensorValues(ParseTensorValues("18446744073709551615", {DType::kU64, {2}}), 1),
            "18446744073709551615 ...");
}

TEST(TensorFile, NeverChangesAValueOrALayoutSilently) {
  for (const char* text : {"128", "0.5", "nan", "x", "1,2,3", ""}) {
    EXPECT_THROW(ParseTensorValues(text, {DType::kI8, {2}}), Error) << text;
  }
  EXPECT_THROW(ParseTensorValues("2", {DType::kBool, {}}), Error);
  const Tensor wide = Tensor::FromDoubles({DType::kF64, {2, 3}}, {1, 2, 3, 4, 5, 300});
  EXPECT_EQ(ConvertTensor(wide, {DType::kI16, {1, 2, 3}}).ToInts().back(), 300);
  EXPECT_THAT([&] { ConvertTensor(wide, {DType::kU8, {2, 3}}); },
              ThrowsMessage<Error>(HasSubstr("holds the value 300")));
  EXPECT_THROW(ConvertTensor(wide, {DType::kF64, {3, 2}}), Error);
  EXPECT_THAT([] { ParseTensorFile(Bytes(std::string("ab\1")), {DType::kF32, {1}}); },
              ThrowsMessage<Error>(HasSubstr("that has 4 bytes, and this has 3")));
}

}  // namespace
}  // namespace ingot
