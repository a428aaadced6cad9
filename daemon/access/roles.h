#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ingot {

// What a token allows. An admin may do all that the other two may, for its own team.
enum class Role { kCompile, kWorker, kAdmin };

std::string_view RoleName(Role role);
std::optional<Role> ParseRole(std::string_view name);

// Who makes a call. A daemon without tokens has only this one caller.
struct Caller {
  // The namespace of what only this caller's team may see.
  std::string team = "local";
  Role role = Role::kAdmin;

  bool operator==(const Caller&) const = default;
};

// The role that a gRPC method such as "/ingot.v1.Admin/Stop" needs. Nothing for a method that the
// table in roles.cc does not list, and then no token allows it.
std::optional<Role> RoleForMethod(std::string_view method);

}  // namespace ingot
