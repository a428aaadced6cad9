#include "wire/socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

namespace ingot::wire {

FileDescriptor ConnectUnix(const std::string& path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) return {};
  path.copy(address.sun_path, path.size());
  FileDescriptor connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (connection.get() < 0 ||
      connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return {};
  }
  fcntl(connection.get(), F_SETFL, O_NONBLOCK);
  return connection;
}

}  // namespace ingot::wire
