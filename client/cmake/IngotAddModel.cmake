include_guard(GLOBAL)
cmake_policy(VERSION 3.20)

# ingot_add_model(<library> MODEL <file>
#                 [NAME <name>]          Starts the header's name and the C symbols; default <library>.
#                 [TARGET <target>]      Default: the variable INGOT_TARGET, or else host.
#                 [PREBUILT]             Link the daemon's libNAME.a instead of compiling the sources.
#                 [OUTPUT_DIR <folder>]  Default: ingot/<library> in the current binary folder.
#                 [OPTIONS <flag>...])   More flags for `ingot compile`; paths start at the source folder.
#
# Makes <library>, whose users can include "NAME.h". The model is compiled at build time, and again
# when it or any file that it names changes.
function(ingot_add_model library)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "PREBUILT" "MODEL;NAME;TARGET;OUTPUT_DIR" "OPTIONS")
  if(DEFINED ARG_UNPARSED_ARGUMENTS OR NOT DEFINED ARG_MODEL)
    message(FATAL_ERROR "Usage: ingot_add_model(<library> MODEL <file> [NAME <name>] "
                        "[TARGET <target>] [PREBUILT] [OUTPUT_DIR <folder>] [OPTIONS <flag>...])")
  endif()
  if(NOT DEFINED ARG_NAME)
    string(MAKE_C_IDENTIFIER "${library}" ARG_NAME)
  endif()
  if(NOT DEFINED ARG_TARGET)
    if(INGOT_TARGET)
      set(ARG_TARGET "${INGOT_TARGET}")
    elseif(CMAKE_CROSSCOMPILING)
      message(FATAL_ERROR "ingot_add_model(${library}): this is a cross build, so give TARGET or "
                          "set INGOT_TARGET; `ingot targets` lists them.")
    else()
      set(ARG_TARGET host)
    endif()
  endif()
  if(NOT DEFINED ARG_OUTPUT_DIR)
    set(ARG_OUTPUT_DIR "ingot/${library}")
  endif()
  cmake_path(ABSOLUTE_PATH ARG_MODEL NORMALIZE)
  cmake_path(ABSOLUTE_PATH ARG_OUTPUT_DIR BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}" NORMALIZE)

  set(stem "${ARG_OUTPUT_DIR}/${ARG_NAME}")
  set(sources "${stem}.c" "${stem}_kernels.c" "${stem}_weights.c")
  set(archive "${ARG_OUTPUT_DIR}/lib${ARG_NAME}.a")
  set(products ${sources} "${stem}.h" "${stem}.json" "${stem}.cflags")
  if(ARG_PREBUILT)
    list(APPEND ARG_OPTIONS --emit lib)
    list(APPEND products "${archive}")
  endif()

  # The files are by-products of a stamp: those that keep their bytes are not compiled again.
  add_custom_command(OUTPUT "${stem}.stamp"
    BYPRODUCTS ${products}
    # CMake reads the depfile itself, even where Make runs the command.
    COMMAND "${CMAKE_COMMAND}" -E env --unset=MAKELEVEL
            "${INGOT_EXECUTABLE}" compile "${ARG_MODEL}" --name "${ARG_NAME}" --target "${ARG_TARGET}"
            --output "${ARG_OUTPUT_DIR}" --depfile "${stem}.d" --stamp "${stem}.stamp" ${ARG_OPTIONS}
    COMMAND "${CMAKE_COMMAND}" "-DSTEM=${stem}" "-DPROCESSOR=${CMAKE_SYSTEM_PROCESSOR}"
            -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/IngotWriteFlags.cmake"
    DEPENDS "${ARG_MODEL}" "${INGOT_EXECUTABLE}"
    DEPFILE "${stem}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Compiling the model ${ARG_NAME} for ${ARG_TARGET}"
    VERBATIM)
  add_custom_target(${library}_generate DEPENDS "${stem}.stamp")

  if(ARG_PREBUILT)
    add_library(${library} INTERFACE)
    target_link_libraries(${library} INTERFACE "${archive}")
  else()
    if(NOT CMAKE_C_COMPILER_LOADED)
      message(FATAL_ERROR "ingot_add_model(${library}): add C to the project's languages, or use PREBUILT.")
    endif()
    add_library(${library} STATIC ${sources})
    # The assembler, too, looks here, for NAME_weights.bin.
    target_include_directories(${library} PRIVATE "${ARG_OUTPUT_DIR}")
    if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
      target_compile_options(${library} PRIVATE "@${stem}.cflags")
      set_source_files_properties(${sources} PROPERTIES OBJECT_DEPENDS "${stem}.cflags")
    endif()
  endif()
  add_dependencies(${library} ${library}_generate)
  target_include_directories(${library} INTERFACE "${ARG_OUTPUT_DIR}")
  if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang" OR CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
    target_link_libraries(${library} INTERFACE m)
    if(ARG_OPTIONS MATCHES "--threads" AND UNIX)
      target_link_options(${library} INTERFACE -pthread)
    endif()
  endif()
endfunction()
