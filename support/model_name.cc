#include "support/model_name.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "support/text.h"

namespace ingot {
namespace {

constexpr std::string_view kSystemHeaders =
    // ISO C.
    " assert complex ctype errno fenv float inttypes iso646 limits locale math setjmp signal "
    "stdalign stdarg stdatomic stdbit stdbool stdckdint stddef stdint stdio stdlib stdnoreturn "
    "string tgmath threads time uchar wchar wctype "
    // POSIX.
    "aio cpio dirent dlfcn endian fcntl fmtmsg fnmatch ftw glob grp iconv langinfo libgen libintl "
    "monetary mqueue netdb nl_types poll pthread pwd regex sched search semaphore spawn strings "
    "syslog tar termios unistd utime utmpx wordexp "
    // What those, and C++'s headers, include in glibc, newlib, picolibc, macOS and Windows.
    "alloca availability corecrt crtdefs features getopt ieeefp intrin io malloc memory newlib "
    "picolibc process reent sal syscall syslimits ucontext unwind vadefs vcruntime windows xlocale "
    // The compilers' own.
    "arm_acle arm_bf16 arm_fp16 arm_mve arm_neon cpuid immintrin mm_malloc riscv_vector "
    "wasm_simd128 ";

}  // namespace

std::string DefaultModelName(const Path& model) {
  const std::string stem = model.stem();
  // Each run of other characters becomes one underscore, unless that would leave no letter of a
  // name in another script: its bytes are spelled out then.
  const bool has_letter = std::ranges::any_of(stem, [](char c) { return std::isalpha(c & 0xff); });
  std::string name;
  for (const char letter : stem) {
    if (std::isalnum(letter & 0xff) != 0 || letter == '_') {
      name += letter;
    } else if (!has_letter && (letter & 0x80) != 0) {
      name += fmt::format("{:02x}", letter & 0xff);
    } else if (!name.ends_with('_')) {
      name += '_';
    }
  }
  // Names that start with an underscore are reserved in C.
  name.erase(0, name.find_first_not_of('_'));
  if (name.empty()) return "model";
  return !has_letter || std::isdigit(name[0]) != 0 || HidesSystemHeader(name) ? "model_" + name
                                                                              : name;
}

bool HidesSystemHeader(std::string_view name) {
  return kSystemHeaders.find(" " + LowerCase(name) + " ") != std::string_view::npos;
}

}  // namespace ingot
