#include "client/eval/listener.h"

#include <netdb.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <memory>

#include "support/diagnostic.h"
#include "support/files.h"

namespace ingot::eval {
namespace {

std::string LengthBytes(size_t length, bool big_endian) {
  std::string bytes;
  for (int i = 0; i < 4; ++i) bytes += static_cast<char>(length >> 8 * (big_endian ? 3 - i : i));
  return bytes;
}

bool TrySend(const addrinfo& address, std::string_view data) {
  const FileDescriptor stream(socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // On Linux this also bounds connect().
  const timeval patience = {.tv_sec = 10};
  return stream &&
         setsockopt(stream.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) == 0 &&
         connect(stream.get(), address.ai_addr, address.ai_addrlen) == 0 &&
         send(stream.get(), data.data(), data.size(), MSG_NOSIGNAL) == std::ssize(data);
}

}  // namespace

void Listener::Send(const std::string& text) const {
  // Pickle protocol 2: one string, and the end.
  const std::string pickle = "\x80\x02X" + LengthBytes(text.size(), false) + text + ".";
  const std::string message = LengthBytes(pickle.size(), true) + pickle;

  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int status = getaddrinfo(host.c_str(), port.c_str(), &hints, &found);
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  int error = 0;
  for (const addrinfo* address = found; address != nullptr; address = address->ai_next) {
    if (TrySend(*address, message)) return;
    error = errno;
  }
  Fail(code::kIoError, "cannot send the result to {}:{}: {}", host, port,
       status != 0 ? gai_strerror(status) : std::strerror(error));
}

}  // namespace ingot::eval
