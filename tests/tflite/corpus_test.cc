#include <gtest/gtest.h>

#include "tests/cases/cases.h"

namespace ingot::test {
namespace {

void ExpectCasesPass(const std::string& group, const std::string& prefix) {
  const Path root = Path(INGOT_SOURCE_DIR) / "../shared/corpus" / group;
  if (!exists(root)) GTEST_SKIP() << "there is no corpus at " << root;
  for (const auto& entry : std::filesystem::directory_iterator(root)) {
    if (!entry.is_directory() || !entry.path().filename().string().starts_with(prefix)) continue;
    // This was stored by a TensorFlow Lite Micro whose SUB divided scales in float32. The model's
    // published outputs, LiteRT and PyPI's TensorFlow Lite Micro all differ from it there.
    const bool is_outvoted = entry.path().filename() == "seanet_sub_int16";
    // Two sets show that state is carried.
    EXPECT_EQ(InterpretCase(entry.path(), /*most_sets=*/2),
              is_outvoted
                  ? "set 0, output 0 has 1 of 1408 values wrong: [616] is -26080, not -26079"
                  : "")
        << entry.path();
  }
}

TEST(TfliteCorpus, ModelsGiveTheReferenceOutputs) { ExpectCasesPass("tflite", ""); }
TEST(TfliteCorpus, RefusalsNameTheirCause) { ExpectCasesPass("refusals", "tflite_"); }

}  // namespace
}  // namespace ingot::test
