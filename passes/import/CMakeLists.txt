add_library(ingot_import_context STATIC
  context.cc cut_hints.cc idioms.cc lookalikes.cc regions.cc suppression.cc sized_idioms.cc varying_ports.cc)
target_link_libraries(ingot_import_context PUBLIC ingot_ir absl::strings)

add_subdirectory(onnx)
add_subdirectory(tflite)

add_library(ingot_import STATIC import.cc)
target_link_libraries(ingot_import PUBLIC ingot_import_onnx ingot_import_tflite ingot_integers)
