# ingot_grpc_library(NAME ROOT folder PROTOS path...)
# A static library in which each PATH.proto, relative to ROOT, gives "PATH.pb.h" and "PATH.grpc.pb.h".
# It names no gRPC library: each program links gRPC::grpc++, or else INGOT_STATIC_GRPC.
function(ingot_grpc_library name)
  cmake_parse_arguments(ARG "" "ROOT" "PROTOS" ${ARGN})
  set(generated ${PROJECT_BINARY_DIR}/generated)
  set(sources "")
  foreach(proto IN LISTS ARG_PROTOS)
    string(REGEX REPLACE "\\.proto$" "" stem ${generated}/${proto})
    list(APPEND sources ${stem}.pb.cc ${stem}.grpc.pb.cc ${stem}.pb.h ${stem}.grpc.pb.h)
  endforeach()
  list(TRANSFORM ARG_PROTOS PREPEND ${ARG_ROOT}/ OUTPUT_VARIABLE inputs)
  add_custom_command(OUTPUT ${sources}
    COMMAND protobuf::protoc -I . --cpp_out=${generated} --grpc_out=${generated}
            --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${ARG_PROTOS}
    DEPENDS ${inputs} WORKING_DIRECTORY ${ARG_ROOT}
    COMMENT "Generating ${name}" VERBATIM)

  add_library(${name} STATIC ${sources})
  target_include_directories(${name} SYSTEM PUBLIC ${generated} ${Protobuf_INCLUDE_DIRS}
    $<TARGET_PROPERTY:gRPC::grpc++,INTERFACE_INCLUDE_DIRECTORIES>)
  # Only the services merge, since protoc gives the messages' file-local tables the same names.
  list(FILTER sources INCLUDE REGEX "\\.grpc\\.pb\\.cc$")
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP services)
  set_target_properties(${name} PROPERTIES UNITY_BUILD_MODE GROUP)
  # Messages are few and large, so optimising this code would only slow the build.
  target_compile_options(${name} PRIVATE -O0 -ffunction-sections)
endfunction()
