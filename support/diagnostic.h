#pragma once

#include <fmt/format.h>

#include <exception>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ingot {

enum class Severity { kError, kWarning, kNote };

// The stable, machine-readable kinds of problem. Their spellings are public.
namespace code {
inline constexpr char kInvalidModel[] = "invalid-model";
inline constexpr char kUnsupportedOperator[] = "unsupported-operator";
inline constexpr char kNeedsShape[] = "needs-shape";
inline constexpr char kNeedsConstant[] = "needs-constant";
inline constexpr char kDynamicShape[] = "dynamic-shape";
inline constexpr char kMissingFile[] = "missing-file";
inline constexpr char kOverLimit[] = "over-limit";
inline constexpr char kDoesNotFit[] = "does-not-fit";
inline constexpr char kInvalidOption[] = "invalid-option";
inline constexpr char kInvalidInput[] = "invalid-input";
inline constexpr char kIoError[] = "io-error";
inline constexpr char kToolFailed[] = "tool-failed";
inline constexpr char kDeviceFailed[] = "device-failed";
inline constexpr char kCancelled[] = "cancelled";
inline constexpr char kUnavailable[] = "unavailable";
inline constexpr char kInternal[] = "internal";
}  // namespace code

// Says where, why and what to do next, in the model's own names. Stays structured until shown.
struct Diagnostic {
  Severity severity = Severity::kError;
  std::string code;
  std::string node;   // The model's node, such as "Reshape_3" or "node 2 (CONV_2D)".
  std::string input;  // The model's input that a flag must fix.
  std::string message;
  std::vector<std::string> notes;
  std::string hint;
};

// The one exception that the project throws: work that cannot go on, and every reason found.
class Error : public std::exception {
 public:
  explicit Error(Diagnostic diagnostic) { diagnostics_.push_back(std::move(diagnostic)); }
  // `diagnostics` must not be empty.
  explicit Error(std::vector<Diagnostic> diagnostics) : diagnostics_(std::move(diagnostics)) {}

  const Diagnostic& diagnostic() const { return diagnostics_.front(); }
  const std::vector<Diagnostic>& diagnostics() const { return diagnostics_; }
  const char* what() const noexcept override { return diagnostic().message.c_str(); }

 private:
  std::vector<Diagnostic> diagnostics_;
};

[[noreturn]] void FailWith(std::string_view code, fmt::string_view format, fmt::format_args args);

// Throws an Error with a formatted message and no hint.
template <typename... Args>
[[noreturn]] void Fail(std::string_view code, fmt::format_string<Args...> format, Args&&... args) {
  FailWith(code, format, fmt::make_format_args(args...));
}

std::string_view SeverityName(Severity severity);

// Renders for a terminal, one line per part. `subject` is the file concerned, or empty.
std::string Render(const Diagnostic& diagnostic, std::string_view subject);

// `text` with control characters and bytes that are not UTF-8 written as \xNN.
std::string Printable(std::string_view text);

}  // namespace ingot
