#include "daemon/access/roles.h"

#include <utility>

namespace ingot {
namespace {

constexpr std::pair<std::string_view, Role> kRoleNames[] = {
    {"compile", Role::kCompile}, {"worker", Role::kWorker}, {"admin", Role::kAdmin}};

// Every method of ingot.v1; a test fails if one is missing. gRPC's health and reflection services
// need no token: probes have none, and the API's description is public.
constexpr std::pair<std::string_view, Role> kMethodRoles[] = {
    {"/ingot.v1.Compiler/Compile", Role::kCompile},
    {"/ingot.v1.Compiler/Session", Role::kCompile},
    {"/ingot.v1.Compiler/CompileInline", Role::kCompile},
    {"/ingot.v1.Compiler/ListTargets", Role::kCompile},

    {"/ingot.v1.CommandLine/Read", Role::kCompile},
    {"/ingot.v1.CommandLine/Present", Role::kCompile},

    {"/ingot.v1.Farm/ListDevices", Role::kCompile},
    {"/ingot.v1.Farm/Session", Role::kCompile},
    {"/ingot.v1.Farm/Lend", Role::kWorker},

    {"/ingot.v1.Tuning/ListJobs", Role::kCompile},
    {"/ingot.v1.Tuning/FollowJob", Role::kCompile},
    {"/ingot.v1.Tuning/CancelJob", Role::kCompile},
    {"/ingot.v1.Tuning/ResumeJob", Role::kCompile},
    {"/ingot.v1.Tuning/ListRecords", Role::kCompile},
    {"/ingot.v1.Tuning/AddRecords", Role::kCompile},

    {"/ingot.v1.RecordLog/Read", Role::kAdmin},
    {"/ingot.v1.RecordLog/Restore", Role::kAdmin},

    {"/ingot.v1.Admin/GetStatus", Role::kCompile},
    {"/ingot.v1.Admin/Stop", Role::kAdmin},
    {"/ingot.v1.Admin/GetCacheStats", Role::kAdmin},
    {"/ingot.v1.Admin/VerifyCache", Role::kAdmin},
    {"/ingot.v1.Admin/CollectGarbage", Role::kAdmin},
};

}  // namespace

std::string_view RoleName(Role role) { return kRoleNames[static_cast<int>(role)].first; }

std::optional<Role> ParseRole(std::string_view name) {
  for (const auto& [candidate, role] : kRoleNames) {
    if (candidate == name) return role;
  }
  return std::nullopt;
}

std::optional<Role> RoleForMethod(std::string_view method) {
  for (const auto& [candidate, role] : kMethodRoles) {
    if (candidate == method) return role;
  }
  return std::nullopt;
}

}  // namespace ingot
