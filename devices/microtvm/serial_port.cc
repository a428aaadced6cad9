#include "devices/microtvm/serial_port.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <map>
#include <system_error>
#include <thread>

#include "support/diagnostic.h"
#include "support/files.h"

namespace ingot {
namespace {

[[noreturn]] void FailOnPort(std::string_view port, int error) {
  Diagnostic failure{.code = code::kDeviceFailed,
                     .message = fmt::format("cannot open the port '{}': {}", Printable(port),
                                            std::generic_category().message(error))};
  if (error == EACCES) failure.hint = "on Debian, members of the group `dialout` may use it";
  if (error == ENOENT) failure.hint = "`ingot devices` lists the USB serial ports";
  if (error == EBUSY) failure.hint = "another program, such as a worker, holds it";
  throw Error(std::move(failure));
}

speed_t BaudConstant(const std::string& baud) {
  const std::map<std::string, speed_t> rates = {
      {"9600", B9600},     {"19200", B19200},     {"38400", B38400},    {"57600", B57600},
      {"115200", B115200}, {"230400", B230400},   {"460800", B460800},  {"500000", B500000},
      {"921600", B921600}, {"1000000", B1000000}, {"2000000", B2000000}};
  if (!rates.contains(baud)) {
    Fail(code::kInvalidOption, "'{}' is not a standard baud rate", Printable(baud));
  }
  return rates.at(baud);
}

// Each of these returns a descriptor, or else minus an errno value.

int CloseWithError(int fd, int error) {
  close(fd);
  return -error;
}

int OpenTerminal(const std::string& path, speed_t speed) {
  const int fd = open(path.c_str(), O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  if (fd < 0) return -errno;
  if (flock(fd, LOCK_EX | LOCK_NB) != 0) return CloseWithError(fd, EBUSY);
  termios settings{};
  if (tcgetattr(fd, &settings) != 0) return CloseWithError(fd, errno);
  cfmakeraw(&settings);
  settings.c_iflag &= ~(IXOFF | IXANY);
  settings.c_cflag = (settings.c_cflag | CLOCAL | CREAD) & ~(CRTSCTS | CSTOPB);
  cfsetspeed(&settings, speed);
  if (tcsetattr(fd, TCSANOW, &settings) != 0) return CloseWithError(fd, errno);
  tcflush(fd, TCIOFLUSH);
  return fd;
}

int ConnectSocket(const sockaddr* address, socklen_t size) {
  const int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (fd < 0) return -errno;
  const timeval limit{.tv_sec = 10};
  const int enabled = 1;
  setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &enabled, sizeof enabled);
  if (connect(fd, address, size) == 0) return fd;
  return CloseWithError(fd, errno == EINPROGRESS ? ETIMEDOUT : errno);
}

int ConnectUnixSocket(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) return -ENAMETOOLONG;
  path.copy(address.sun_path, path.size());
  return ConnectSocket(reinterpret_cast<const sockaddr*>(&address), sizeof address);
}

int ConnectTcp(const std::string& host_and_port) {
  const size_t colon = host_and_port.rfind(':');
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (colon == std::string::npos ||
      getaddrinfo(host_and_port.substr(0, colon).c_str(), host_and_port.c_str() + colon + 1, &hints,
                  &found) != 0) {
    return -EHOSTUNREACH;
  }
  int result = -EHOSTUNREACH;
  for (const addrinfo* entry = found; entry != nullptr && result < 0; entry = entry->ai_next) {
    result = ConnectSocket(entry->ai_addr, entry->ai_addrlen);
  }
  freeaddrinfo(found);
  return result;
}

int OpenAnyPort(const std::string& port) {
  if (port.starts_with("tcp:")) return ConnectTcp(port.substr(4));
  std::error_code ignored;
  if (std::filesystem::is_socket(port, ignored)) return ConnectUnixSocket(port);
  const size_t at = port.rfind('@');
  if (at == std::string::npos || std::filesystem::exists(port, ignored)) {
    return OpenTerminal(port, B115200);
  }
  return OpenTerminal(port.substr(0, at), BaudConstant(port.substr(at + 1)));
}

std::string FirstLineOf(const Path& path) {
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  return line;
}

}  // namespace

std::unique_ptr<Stream> OpenSerialPort(std::string_view port, std::chrono::milliseconds patience) {
  const Deadline deadline = Deadline::clock::now() + patience;
  while (true) {
    const int fd = OpenAnyPort(std::string(port));
    if (fd >= 0) return std::make_unique<DescriptorStream>(fd, fd);
    if (Deadline::clock::now() >= deadline) FailOnPort(port, -fd);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

std::vector<UsbSerialPort> ListUsbSerialPorts() {
  std::vector<UsbSerialPort> ports;
  std::error_code ignored;
  for (const auto& terminal : std::filesystem::directory_iterator("/sys/class/tty", ignored)) {
    // The USB device is an ancestor of the terminal's own.
    Path device = canonical(terminal.path() / "device", ignored);
    while (device.has_relative_path() && !exists(device / "idVendor", ignored)) {
      device = device.parent_path();
    }
    if (!device.has_relative_path()) continue;
    ports.push_back({"/dev" / terminal.path().filename(),
                     FirstLineOf(device / "idVendor") + ":" + FirstLineOf(device / "idProduct"),
                     FirstLineOf(device / "serial"), FirstLineOf(device / "product")});
  }
  std::sort(ports.begin(), ports.end(), [](auto& a, auto& b) { return a.path < b.path; });
  return ports;
}

}  // namespace ingot
