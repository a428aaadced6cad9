ingot_library(ingot_build FOLDERS . calibration library
  DEPS ingot_backends ingot_compiler ingot_cache ingot_load ingot_monitor ingot_quantize ingot_samples
       ingot_tuning_records ingot_wire gRPC::grpc++ protobuf::libprotobuf)
ingot_embed(ingot_build CalibrationDriverFiles calibration/driver)
