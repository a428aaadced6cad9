# Debian's shared libarchive loads libxml2 and ICU, which take longer than a cached compile.
find_package(LibArchive REQUIRED)
ingot_library(ingot_archives DEPS ingot_support
  -l:libarchive.a -l:libbz2.a -l:liblzma.a -l:libnettle.a -l:libzstd.a -l:libz.a)
# Its writer refers to every format, libxml2's included, from functions that we never call.
target_link_options(ingot_archives INTERFACE -Wl,--gc-sections)
