#include "support/dtype.h"

#include <gtest/gtest.h>

#include <cmath>

namespace ingot {
namespace {

TEST(Half, EveryValueSurvivesARoundTrip) {
  for (int bits = 0; bits < 0x10000; ++bits) {
    Half half;
    half.bits = bits;
    const auto value = static_cast<float>(half);
    if (std::isnan(value)) continue;
    ASSERT_EQ(Half(value).bits, bits);
  }
}

TEST(Half, RoundsTiesToEven) {
  EXPECT_EQ(static_cast<float>(Half(2049.0)), 2048);
  EXPECT_EQ(static_cast<float>(Half(2051.0)), 2052);
  EXPECT_EQ(static_cast<float>(Half(65519.0)), 65504);
  EXPECT_TRUE(std::isinf(static_cast<float>(Half(65520.0))));
}

}  // namespace
}  // namespace ingot
