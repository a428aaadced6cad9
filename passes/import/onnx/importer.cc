#include "passes/import/onnx/importer.h"

namespace ingot {

Model ImportOnnx(const Bytes&, ImportContext&) {
  Fail(code::kUnsupportedOperator, "this build has no onnx importer");
}

}  // namespace ingot
