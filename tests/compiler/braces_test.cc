#include "codegen/package/braces.h"

#include <gtest/gtest.h>

namespace ingot {
namespace {

TEST(Braces, SurroundOneLineBodies) {
  EXPECT_EQ(WithBraces("  if (f(a) > 0) return 1;\n  else b = 2;\n"),
            "  if (f(a) > 0) { return 1; }\n  else { b = 2; }\n");
  EXPECT_EQ(WithBraces("for (int i = 0; i < n; ++i) s += x[i];\n"),
            "for (int i = 0; i < n; ++i) { s += x[i]; }\n");
}

TEST(Braces, LeaveWhatTheyMightChange) {
  for (const char* text :
       {"if (a) if (b) c();\n", "if (a) b(); else c();\n", "while (more);\n", "if (a) b(); \\\n",
        "if (a) {\n", "if (a &&\n    b) c();\n", "for (i = 0; i < n;\n     ++i) s += i;\n", "\n"}) {
    EXPECT_EQ(WithBraces(text), text);
  }
}

}  // namespace
}  // namespace ingot
