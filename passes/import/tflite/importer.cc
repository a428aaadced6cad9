#include "passes/import/tflite/importer.h"

namespace ingot {

Model ImportTflite(const Bytes&, ImportContext&) {
  Fail(code::kUnsupportedOperator, "this build has no tflite importer");
}

}  // namespace ingot
