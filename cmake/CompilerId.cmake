# Writes OUTPUT, which defines CompilerId() as a digest of the files under ROOT that match PATTERNS.
file(GLOB_RECURSE names RELATIVE ${ROOT} ${PATTERNS})
list(SORT names)
set(listing "")
foreach(name IN LISTS names)
  file(SHA256 ${ROOT}/${name} digest)
  string(APPEND listing "${digest} ${name}\n")
endforeach()
string(SHA256 id "${listing}")
file(WRITE ${OUTPUT} "#include <string_view>
namespace ingot {
std::string_view CompilerId() { return \"${id}\"; }
}  // namespace ingot
")
