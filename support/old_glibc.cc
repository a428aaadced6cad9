// Debian's libarchive and C++ library call these, which glibc has only since 2.36. With our own,
// the programs also start on Ubuntu 22.04.

#include <sys/random.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>

extern "C" void arc4random_buf(void* buffer, size_t size) noexcept {
  for (size_t done = 0; done < size;) {
    const ssize_t count = getrandom(static_cast<char*>(buffer) + done, size - done, 0);
    if (count < 0 && errno != EINTR) std::abort();
    if (count > 0) done += count;
  }
}

extern "C" uint32_t arc4random() noexcept {
  uint32_t value = 0;
  arc4random_buf(&value, sizeof value);
  return value;
}
