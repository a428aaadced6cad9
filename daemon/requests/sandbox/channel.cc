#include "daemon/requests/sandbox/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "support/diagnostic.h"

namespace ingot::sandbox {
namespace {

constexpr int kIdleMilliseconds = 10;

struct NoteHeader {
  Topic topic;
  uint64_t size;
};

// Bytes, with room for one descriptor.
struct SocketMessage {
  SocketMessage(char* data, size_t size) : bytes{data, size} {}

  iovec bytes;
  alignas(cmsghdr) char control[CMSG_LEN(sizeof(int))] = {};
  msghdr header = {
      .msg_iov = &bytes, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
};

}  // namespace

void Channel::AwaitRoom(ssize_t result, short events) {
  if (result == 0 || (errno != EAGAIN && errno != EINTR)) throw Closed();
  pollfd event = {.fd = socket_.get(), .events = events};
  poll(&event, 1, idle_ ? kIdleMilliseconds : -1);
  if (idle_) idle_();
}

void Channel::SendAll(std::string_view data, const FileDescriptor& file) {
  for (int passed = file.get(); !data.empty();) {
    SocketMessage message(const_cast<char*>(data.data()), data.size());
    const cmsghdr rights = {CMSG_LEN(sizeof passed), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(message.control, &rights, sizeof rights);
    std::memcpy(message.control + CMSG_LEN(0), &passed, sizeof passed);
    if (passed < 0) message.header.msg_controllen = 0;
    const ssize_t count = sendmsg(socket_.get(), &message.header, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count <= 0) {
      AwaitRoom(count, POLLOUT);
      continue;
    }
    data.remove_prefix(count);
    passed = -1;
  }
}

void Channel::ReceiveAll(char* data, size_t size, FileDescriptor& file) {
  for (size_t done = 0; done < size;) {
    SocketMessage message(data + done, size - done);
    const ssize_t count = recvmsg(socket_.get(), &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (count <= 0) {
      AwaitRoom(count, POLLIN);
      continue;
    }
    if (message.header.msg_controllen == sizeof message.control) {
      int passed = -1;
      std::memcpy(&passed, message.control + CMSG_LEN(0), sizeof passed);
      file = FileDescriptor(passed);
    }
    done += count;
  }
}

void Channel::Send(Topic topic, std::string_view body, const FileDescriptor& file) {
  const NoteHeader header{topic, body.size()};
  SendAll({reinterpret_cast<const char*>(&header), sizeof header}, file);
  SendAll(body, {});
}

void Channel::Receive(Note& note, uint64_t limit) {
  constexpr uint64_t kStep = 16 << 20;  // Memory is taken only as fast as bytes arrive.
  NoteHeader header = {};
  note.file = {};
  ReceiveAll(reinterpret_cast<char*>(&header), sizeof header, note.file);
  if (header.size > limit) Fail(code::kInternal, "the compiler sent {} bytes at once", header.size);
  note.topic = header.topic;
  uint64_t done = 0;
  do {
    note.body.resize(std::min(header.size, done + kStep));
    ReceiveAll(note.body.data() + done, note.body.size() - done, note.file);
    done = note.body.size();
  } while (done < header.size);
}

}  // namespace ingot::sandbox
