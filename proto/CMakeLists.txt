# Every .proto file here gives "ingot/v1/NAME.pb.h" and "ingot/v1/NAME.grpc.pb.h".
file(GLOB_RECURSE protos CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.proto)
set(generated ${PROJECT_BINARY_DIR}/generated)
set(sources "")
foreach(proto IN LISTS protos)
  string(REGEX REPLACE "\\.proto$" "" stem ${generated}/${proto})
  list(APPEND sources ${stem}.pb.cc ${stem}.grpc.pb.cc ${stem}.pb.h ${stem}.grpc.pb.h)
endforeach()
add_custom_command(OUTPUT ${sources}
  COMMAND protobuf::protoc -I . --cpp_out=${generated} --grpc_out=${generated}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${protos}
  DEPENDS ${protos} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  COMMENT "Generating the gRPC API" VERBATIM)

# It names no gRPC library: each program links gRPC::grpc++, or else INGOT_STATIC_GRPC.
add_library(ingot_proto STATIC ${sources})
target_include_directories(ingot_proto SYSTEM PUBLIC ${generated} ${Protobuf_INCLUDE_DIRS}
  $<TARGET_PROPERTY:gRPC::grpc++,INTERFACE_INCLUDE_DIRECTORIES>)
# protoc gives the file-local tables of different files the same names.
set_target_properties(ingot_proto PROPERTIES UNITY_BUILD OFF)
# Messages are few and large, so optimising this code would only slow the build.
target_compile_options(ingot_proto PRIVATE -O0 -ffunction-sections)

# Loading gRPC's 57 shared libraries takes several times as long as a cached compile.
pkg_check_modules(GRPC REQUIRED grpc++ protobuf libxxhash)
list(REMOVE_DUPLICATES GRPC_STATIC_LIBRARIES)
set(archives "")
foreach(library IN LISTS GRPC_STATIC_LIBRARIES)
  if(NOT library MATCHES "^(dl|m|rt|pthread)$")
    list(APPEND archives -l:lib${library}.a)
  endif()
endforeach()
list(JOIN archives "," archives)
list(TRANSFORM GRPC_STATIC_LIBRARY_DIRS PREPEND -L)
set(INGOT_STATIC_GRPC ${GRPC_STATIC_LIBRARY_DIRS} "-Wl,--start-group,${archives},--end-group" PARENT_SCOPE)
