#include "support/stream.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdint>

namespace ingot {
namespace {

bool AwaitDescriptor(int fd, short events, Deadline deadline) {
  while (true) {
    const int64_t left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - Deadline::clock::now()).count();
    pollfd entry{.fd = fd, .events = events};
    if (poll(&entry, 1, static_cast<int>(std::clamp<int64_t>(left, 0, INT_MAX))) > 0) return true;
    if (Deadline::clock::now() >= deadline) return false;
  }
}

ssize_t WriteWithoutSigpipe(int fd, std::string_view data) {
  sigset_t sigpipe;
  sigset_t before;
  sigemptyset(&sigpipe);
  sigaddset(&sigpipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &sigpipe, &before);
  const ssize_t written = write(fd, data.data(), data.size());
  const int error = errno;
  if (written < static_cast<ssize_t>(data.size())) {  // A partial write can raise it too.
    const timespec no_wait{};
    sigtimedwait(&sigpipe, nullptr, &no_wait);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  errno = error;
  return written;
}

bool WorthRetrying(int error) { return error == EAGAIN || error == EINTR; }

}  // namespace

Deadline DeadlineAfter(std::chrono::milliseconds timeout) {
  return timeout.count() == 0 ? kNoDeadline : Deadline::clock::now() + timeout;
}

DescriptorStream::DescriptorStream(int read_fd, int write_fd)
    : read_fd_(read_fd), write_fd_(write_fd) {
  for (const int fd : {read_fd, write_fd}) fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
}

DescriptorStream::~DescriptorStream() {
  if (write_fd_ != read_fd_) CloseWriting();
  close(read_fd_);
}

std::optional<std::string> DescriptorStream::Read(size_t limit, Deadline deadline) {
  std::string data;
  while (AwaitDescriptor(read_fd_, POLLIN, deadline)) {
    data.resize(std::min<size_t>(limit, 1 << 16));
    const ssize_t count = read(read_fd_, data.data(), data.size());
    if (count < 0 && WorthRetrying(errno)) continue;
    if (count <= 0) return std::nullopt;
    data.resize(count);
    return data;
  }
  return "";
}

bool DescriptorStream::Write(std::string_view data, Deadline deadline) {
  while (!data.empty()) {
    if (write_fd_ < 0 || !AwaitDescriptor(write_fd_, POLLOUT, deadline)) return false;
    const ssize_t count = WriteWithoutSigpipe(write_fd_, data);
    if (count < 0 && !WorthRetrying(errno)) return false;
    if (count > 0) data.remove_prefix(count);
  }
  return true;
}

void DescriptorStream::CloseWriting() {
  if (write_fd_ >= 0) close(write_fd_);
  write_fd_ = -1;
}

}  // namespace ingot
