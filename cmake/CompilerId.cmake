# Writes OUTPUT, which defines CompilerId() as a digest of the files under ROOT that match PATTERNS.
file(GLOB_RECURSE names RELATIVE ${ROOT} ${PATTERNS})
# What editors and Python leave beside the sources is not the compiler.
list(FILTER names INCLUDE REGEX "(\\.(cc|h|c|py|js|ts|txt|in)|/files/.*[^~])$")
list(FILTER names EXCLUDE REGEX "(^|/)(\\.|__pycache__)")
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
