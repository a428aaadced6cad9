find_package(FlatBuffers CONFIG REQUIRED)
find_package(LibArchive REQUIRED)
ingot_library(ingot_import_tflite DEPS ingot_sensor flatbuffers::flatbuffers LibArchive::LibArchive)
