ingot_library(ingot_onnx_writer DEPS ingot_support onnx onnx_proto)
