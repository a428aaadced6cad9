#include "daemon/access/local_peer.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <charconv>
#include <optional>

#include "support/files.h"

namespace ingot {
namespace {

bool ParseSocketEnd(std::string_view address, int family, uint32_t* host, uint16_t& port) {
  const size_t colon = address.rfind(':');
  if (colon == std::string_view::npos) return false;
  std::string name(address.substr(0, colon));
  if (name.starts_with('[')) name = name.substr(1, name.size() - 2);
  if (name == "localhost") name = family == AF_INET ? "127.0.0.1" : "::1";
  std::from_chars(address.data() + colon + 1, address.data() + address.size(), port);
  port = htons(port);
  return inet_pton(family, name.c_str(), host) == 1;
}

// Asks the kernel, as `ss` does. Nothing if there is no such connection.
std::optional<uid_t> UserOfSocket(std::string_view from, std::string_view to) {
  const uint8_t family = from.find(':') == from.rfind(':') ? AF_INET : AF_INET6;
  struct {
    nlmsghdr header;
    inet_diag_req_v2 query;
  } request = {{.nlmsg_len = sizeof request,
                .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                .nlmsg_flags = NLM_F_REQUEST},
               {.sdiag_family = family, .sdiag_protocol = IPPROTO_TCP, .idiag_states = ~0U}};
  inet_diag_sockid& id = request.query.id;
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  if (!ParseSocketEnd(from, family, id.idiag_src, id.idiag_sport) ||
      !ParseSocketEnd(to, family, id.idiag_dst, id.idiag_dport)) {
    return std::nullopt;
  }
  struct {
    nlmsghdr header;
    inet_diag_msg socket;
  } reply = {};
  const FileDescriptor kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (kernel.get() < 0 || send(kernel.get(), &request, sizeof request, 0) < 0 ||
      recv(kernel.get(), &reply, sizeof reply, 0) != sizeof reply ||
      reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    return std::nullopt;
  }
  // A socket that its program has closed has no inode, and is reported as root's.
  if (reply.socket.idiag_inode == 0 || reply.socket.idiag_state == TCP_LISTEN) return std::nullopt;
  return reply.socket.idiag_uid;
}

}  // namespace

bool IsOwnersConnection(std::string_view peer, const std::vector<std::string>& servers) {
  bool found = false;
  for (const std::string& server : servers) {
    const std::optional<uid_t> user = UserOfSocket(peer, server);
    if (user && *user != geteuid() && *user != 0) return false;
    found = found || user.has_value();
  }
  return found;
}

}  // namespace ingot
