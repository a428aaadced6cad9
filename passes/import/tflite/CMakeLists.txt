find_package(FlatBuffers CONFIG REQUIRED)
ingot_library(ingot_import_tflite DEPS ingot_archives ingot_sensor flatbuffers::flatbuffers)
