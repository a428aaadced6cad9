find_package(FlatBuffers CONFIG REQUIRED)
ingot_library(ingot_tflite_writer DEPS ingot_import_tflite flatbuffers::flatbuffers)
