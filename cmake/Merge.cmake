# INGOT_MERGE compiles the programs as six large files. Most of a build's time goes into the same
# headers and templates, once for each folder, so this is by far the quickest first build; but any
# edit then costs a minute. .ci/lint merges these files too, and so keeps their names apart.

# ingot_merge(NAME [OPTIONS option...] LIBRARIES target...)
# Moves the libraries' own sources into one object, which goes to whatever links one of them.
function(ingot_merge name)
  cmake_parse_arguments(ARG "" "" "OPTIONS;LIBRARIES" ${ARGN})
  list(TRANSFORM ARG_LIBRARIES PREPEND ingot_)
  set(merged ingot_merged_${name})
  set(source ${PROJECT_BINARY_DIR}/generated/${merged}.cc)
  add_library(${merged} OBJECT ${source})
  add_dependencies(${merged} ingot_proto ingot_remote_api)
  target_link_libraries(${merged} PRIVATE ingot_options)
  target_compile_options(${merged} PRIVATE ${ARG_OPTIONS})

  get_target_property(headers ingot_plain_headers PRECOMPILE_HEADERS)
  list(TRANSFORM headers PREPEND "#include " OUTPUT_VARIABLE lines)
  foreach(library IN LISTS ARG_LIBRARIES)
    get_target_property(folder ${library} SOURCE_DIR)
    get_target_property(files ${library} SOURCES)
    set(kept ${PROJECT_BINARY_DIR}/generated/plain_headers.cc)  # Empty: a library needs a source.
    foreach(file IN LISTS files)
      cmake_path(ABSOLUTE_PATH file BASE_DIRECTORY ${folder})
      cmake_path(IS_PREFIX PROJECT_BINARY_DIR ${file} is_generated)
      if(is_generated)
        list(APPEND kept ${file})
      else()
        list(APPEND lines "#include \"${file}\"")
      endif()
    endforeach()
    set_target_properties(${library} PROPERTIES SOURCES "${kept}")
    target_link_libraries(${library} INTERFACE $<TARGET_OBJECTS:${merged}>)
    set(others ${ARG_LIBRARIES})
    list(REMOVE_ITEM others ${library})
    list(TRANSFORM others REPLACE ".+" "$<LINK_ONLY:\\0>")
    target_link_libraries(${library} INTERFACE ${others})
    add_dependencies(${library} ${merged})
    target_compile_definitions(${merged} PRIVATE $<TARGET_PROPERTY:${library},COMPILE_DEFINITIONS>)
    # pkg-config's definitions come as options.
    target_compile_options(${merged} PRIVATE
      $<FILTER:$<TARGET_PROPERTY:${library},COMPILE_OPTIONS>,INCLUDE,^-D>)
    target_include_directories(${merged} PRIVATE $<TARGET_PROPERTY:${library},INCLUDE_DIRECTORIES>)
  endforeach()
  list(JOIN lines "\n" text)
  file(CONFIGURE OUTPUT ${source} CONTENT "${text}\n" @ONLY)
endfunction()

# Only what has the loops over graphs, weights and files is optimised.
ingot_merge(support OPTIONS -O1 LIBRARIES support archives platforms samples)
ingot_merge(passes OPTIONS -O1
  LIBRARIES ir passes integers import_context import_onnx sensor import_tflite import quantize)
ingot_merge(codegen OPTIONS -O1 LIBRARIES loops kernels package mlf driver)
ingot_merge(commands LIBRARIES flags wire html commands)
ingot_merge(client LIBRARIES runner worker eval cli)
ingot_merge(daemon LIBRARIES cache remote_cache access load monitor tuning_records backends requests
  farm tuning_jobs service web)
