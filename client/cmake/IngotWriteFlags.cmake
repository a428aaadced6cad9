# Script behind ingot_add_model: writes STEM.cflags, a response file of the flags in the report.
#
# A Linux project's own flags rarely turn on the vector instructions that the model was compiled
# for, so those are added. A firmware project has chosen its core and ABI, and a PC that builds
# firmware sources has no use for them, so there the -m flags are left out.
cmake_minimum_required(VERSION 3.20)

file(READ "${STEM}.json" report)
string(JSON target GET "${report}" target)
string(JSON core ERROR_VARIABLE no_core GET "${report}" core)
set(is_native FALSE)
if("${target} ${core} on ${PROCESSOR}" MATCHES "x86-64.* on (x86_64|AMD64)|aarch64.* on (aarch64|arm64)|armv7.* on arm|rv64.* on riscv64|wasm32.* on ")
  set(is_native TRUE)
endif()

set(text "")
string(JSON count LENGTH "${report}" cflags)
foreach(index RANGE ${count})
  if(index LESS count)
    string(JSON flag GET "${report}" cflags ${index})
    if(is_native OR NOT flag MATCHES "^-m")
      string(APPEND text "${flag}\n")
    endif()
  endif()
endforeach()
file(CONFIGURE OUTPUT "${STEM}.cflags" CONTENT "${text}" @ONLY)
