#include "daemon/access/tokens.h"

#include <openssl/evp.h>
#include <openssl/rand.h>
#include <strings.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>
#include <cerrno>
#include <set>
#include "support/diagnostic.h"
#include "support/flags/settings_file.h"
#include "support/locations.h"
#include "support/log.h"
#include "support/text.h"

namespace ingot {
namespace {

std::string CheckedTeam(const std::string& name) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  };
  if (name.empty() || name.size() > 64 || !std::all_of(name.begin(), name.end(), is_plain)) {
    Fail(kUsageError, "a team's name is 1 to 64 letters, digits, '-', '_' or '.'");
  }
  return name;
}

Role CheckedRole(std::string_view name) {
  const std::optional<Role> role = ParseRole(name);
  if (!role) Fail(kUsageError, "a role is compile, worker or admin");
  return *role;
}

// No message repeats a value, which may be a token that was pasted in by mistake.
std::pair<Digest, Caller> ReadTokenRow(const SettingsTable& row) {
  std::optional<std::string> team;
  std::optional<Role> role;
  std::optional<Digest> digest;
  Flags keys;
  keys.Add("--team", "TEAM", "", [&](const std::string& text) { team = CheckedTeam(text); });
  keys.Add("--role", "ROLE", "", [&](const std::string& text) { role = CheckedRole(text); });
  keys.Add("--sha256", "HEX", "", [&](const std::string& text) {
    digest = Digest::FromHex(text);
    if (!digest) Fail(kUsageError, "expected the token's SHA-256, as 64 hexadecimal digits");
  });
  row.ApplyTo(keys);
  if (!team || !role || !digest) row.Refuse("a [[token]] needs team, role and sha256");
  return {*digest, {*team, *role}};
}

// Fills `callers` from the sound tables, and then throws the first mistake.
void ReadTokens(const Path& path, std::map<Digest, Caller>& callers) {
  SettingsTable file = ReadSettingsFile(path);
  std::set<Digest> seen;
  std::exception_ptr mistake;
  for (const SettingsTable& row : file.Take("token")) {
    try {
      const auto [digest, caller] = ReadTokenRow(row);
      callers.erase(digest);
      if (!seen.insert(digest).second) row.Refuse("this token is listed twice");
      callers.emplace(digest, caller);
    } catch (const Error&) {
      if (!mistake) mistake = std::current_exception();
    }
  }
  if (mistake) std::rethrow_exception(mistake);
  if (!file.items.empty()) file.items.front().Refuse("expected only [[token]] tables");
}

// In place, so that the file keeps its owner, its access list and its other names.
void AppendTokenTable(const Path& path, const std::string& table) {
  MakeDirectories(path.parent_path());
  const FileDescriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
  if (!file || flock(file.get(), LOCK_EX) != 0) FailOnFile("write", path, errno);
  const off_t size = lseek(file.get(), 0, SEEK_END);
  try {
    const int error = TryWriteAt(file, size, (size > 0 ? "\n" : "") + table);
    if (error != 0 || fsync(file.get()) != 0) FailOnFile("write", path, error != 0 ? error : errno);
    std::map<Digest, Caller> callers;
    ReadTokens(path, callers);
  } catch (const Error&) {
    if (ftruncate(file.get(), size) != 0) FailOnFile("restore", path, errno);
    throw;
  }
}

std::string BasicPassword(std::string_view base64) {
  std::string pair(base64.size(), '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(pair.data()),
                                   reinterpret_cast<const unsigned char*>(base64.data()),
                                   static_cast<int>(base64.size()));
  if (size < 0) return "";
  pair.resize(std::min<size_t>(size, pair.find('\0')));  // Padding decodes as zeros.
  const size_t colon = pair.find(':');
  return colon == std::string::npos ? "" : pair.substr(colon + 1);
}

}  // namespace

Tokens::Tokens(Path file) : file_(std::move(file)) {
  if (!required()) return;
  text_ = ReadFile(file_);
  ReadTokens(file_, callers_);
}

void Tokens::ReloadIfChanged() {
  // A file's times can miss a write, so its text is compared now and then.
  const auto now = std::chrono::steady_clock::now();
  std::string identity = FileIdentity(file_);
  if (identity == identity_ && now < next_look_) return;
  next_look_ = now + std::chrono::seconds(1);
  identity_ = std::move(identity);
  std::map<Digest, Caller> callers;
  try {
    std::string text = ReadFile(file_);
    if (text == text_ && mistake_.empty()) return;
    text_ = std::move(text);
    ReadTokens(file_, callers);
    mistake_.clear();
    if (callers != callers_) {
      Log(Severity::kNote, "read {} tokens from '{}'", callers.size(), file_.string());
    }
  } catch (const Error& error) {
    if (std::exchange(mistake_, error.what()) != error.what()) {
      Log(Severity::kError, "{} tokens are in force: {}", callers.size(), mistake_);
    }
  }
  callers_ = std::move(callers);
}

Verdict Tokens::Judge(std::string_view token, std::optional<Role> needed) {
  if (!required()) return {Verdict::kAllowed};
  if (token.empty()) return {.reason = "this daemon needs a token"};
  // Digests are compared, so the time taken says nothing about any token.
  const Digest digest = Digest::Of(token);
  const Lock lock(mutex_);
  ReloadIfChanged();
  const auto found = callers_.find(digest);
  if (found == callers_.end()) {
    return {.reason = mistake_.empty() ? "this daemon does not know the token"
                                       : "this daemon does not know the token, and its log names a "
                                         "mistake in its tokens file"};
  }

  const Caller& caller = found->second;
  if (!needed) return {Verdict::kForbidden, caller, "no role allows this call"};
  if (caller.role == needed || caller.role == Role::kAdmin) return {Verdict::kAllowed, caller};
  return {Verdict::kForbidden, caller,
          fmt::format("this call needs the role '{}', and the token has '{}'", RoleName(*needed),
                      RoleName(caller.role))};
}

std::string TokenInHeader(std::string_view header) {
  const size_t space = header.find(' ');
  const size_t start = header.find_first_not_of(' ', space);
  if (start == std::string_view::npos) return "";
  const std::string scheme(header.substr(0, space));
  if (strcasecmp(scheme.c_str(), "Bearer") == 0) return std::string(header.substr(start));
  if (strcasecmp(scheme.c_str(), "Basic") == 0) return BasicPassword(header.substr(start));
  return "";
}

std::string AddToken(const Path& file, std::string_view grant) {
  const auto [team, role] = PairFlag(grant, "TEAM=ROLE");
  const Caller caller{CheckedTeam(team), CheckedRole(role)};
  Digest random;
  if (RAND_bytes(random.bytes.data(), random.bytes.size()) != 1) {
    Fail(code::kIoError, "the system gave no random bytes");
  }
  // The prefix lets secret scanners find a token that was committed.
  std::string token = "ingot_" + random.Hex();
  AppendTokenTable(file, fmt::format("[[token]]\nteam = \"{}\"\nrole = \"{}\"\nsha256 = \"{}\"\n",
                                     caller.team, RoleName(caller.role), Digest::Of(token).Hex()));
  return token;
}

}  // namespace ingot
