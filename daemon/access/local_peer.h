#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ingot {

inline constexpr char kOwnersOnly[] = "without tokens, this daemon serves only its own user";

// Whether the TCP connection from `peer` to one of `servers` is open, and its other end belongs to
// this process's user or to root: those whom a Unix socket of mode 600 would let in. Addresses are
// HOST:PORT on the loopback network.
bool IsOwnersConnection(std::string_view peer, const std::vector<std::string>& servers);

}  // namespace ingot
