foreach(folder access load monitor records tuning backends requests farm service web)
  add_subdirectory(${folder})
endforeach()

add_executable(ingotd main.cc)
target_link_libraries(ingotd PRIVATE ingot_service ingot_web)
