# Running on a board means making, flashing and talking to its firmware, so these go together.
ingot_library(ingot_runner
  FOLDERS ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/devices/microtvm
          ${PROJECT_SOURCE_DIR}/devices/project ${PROJECT_SOURCE_DIR}/devices/load
  DEPS ingot_archives ingot_platforms ingot_support)
ingot_embed(ingot_runner HarnessFiles harness)
ingot_embed(ingot_runner FirmwareFiles ../project/firmware)
ingot_embed(ingot_runner TemplateFiles ../project/templates)
