#include "client/commands/console.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "support/text.h"
#include "wire/convert.h"

namespace ingot::cli {
namespace {

Json JsonOfDiagnostic(const Diagnostic& diagnostic) {
  Json json = {{"severity", SeverityName(diagnostic.severity)}, {"code", diagnostic.code}};
  if (!diagnostic.input.empty()) json["input"] = diagnostic.input;
  if (!diagnostic.node.empty()) json["node"] = diagnostic.node;
  json["message"] = diagnostic.message;
  if (!diagnostic.notes.empty()) json["notes"] = diagnostic.notes;
  if (!diagnostic.hint.empty()) json["hint"] = diagnostic.hint;
  return json;
}

// Colours the label of each line that Render gave.
std::string Coloured(const Diagnostic& diagnostic, std::string_view text) {
  constexpr int kRed = 31, kGreen = 32, kYellow = 33, kCyan = 36;
  constexpr int kBySeverity[] = {kRed, kYellow, kCyan};
  std::string coloured;
  for (const std::string_view line : SplitLines(text)) {
    const bool is_first = coloured.empty(), is_hint = line.starts_with("  hint:");
    const std::string label =
        is_first ? fmt::format("{}[{}]:", SeverityName(diagnostic.severity), diagnostic.code)
                 : std::string(line.substr(2, 5));
    const size_t at = std::min(line.find(label), line.size());
    const int colour = is_first  ? kBySeverity[static_cast<int>(diagnostic.severity)]
                       : is_hint ? kGreen
                                 : kCyan;
    coloured += fmt::format("{}\x1b[1;{}m{}\x1b[0m{}\n", line.substr(0, at), colour,
                            line.substr(at, label.size()),
                            line.substr(std::min(at + label.size(), line.size())));
  }
  return coloured;
}

}  // namespace

ExitStatus ExitStatusOf(const Diagnostic& error) {
  if (error.code == kUsageError) return kWrongUsage;
  const bool is_unreachable = error.code == code::kUnavailable || error.code == wire::kOverloaded ||
                              error.code == wire::kAccessDenied;
  return is_unreachable ? kUnreachable : kRefused;
}

Console::Console(bool has_colour)
    : has_colour_(has_colour), result_(std::make_unique<Json>(Json::object())) {}

Console::~Console() = default;

void Console::DefineJsonFlag(Flags& flags) {
  flags.Switch("--json", "Print one JSON object on standard output, on failure too", &wants_json_);
}

void Console::Report(const std::vector<Diagnostic>& diagnostics) {
  for (const Diagnostic& diagnostic : diagnostics) {
    const bool is_general = subject_.empty() || ExitStatusOf(diagnostic) != kRefused;
    Show(diagnostic, is_general ? "ingot" : subject_);
    result()["diagnostics"].push_back(JsonOfDiagnostic(diagnostic));
  }
}

void Console::Show(const Diagnostic& diagnostic, std::string_view subject) {
  const std::string text = Render(diagnostic, subject);
  Say(has_colour_ ? Coloured(diagnostic, text) : text);
}

ExitStatus Console::ReportCurrentError() {
  const Error error = wire::CurrentError();
  Report(error.diagnostics());
  return ExitStatusOf(error.diagnostic());
}

void Console::Say(std::string_view line) {
  Write(Channel::kError, std::string(line) + (line.ends_with('\n') ? "" : "\n"));
}

void Console::Print(std::string_view text) { Write(Channel::kOutput, wants_json_ ? "" : text); }

void Console::FlushResult() {
  Print("");  // Clears a passing line.
  if (std::exchange(flushed_, true) && result_->empty()) return;
  Json json = std::exchange(*result_, Json::object());
  if (!wants_json_) return;
  if (!json.contains("diagnostics")) json["diagnostics"] = Json::array();
  Write(Channel::kOutput, json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n");
}

}  // namespace ingot::cli
