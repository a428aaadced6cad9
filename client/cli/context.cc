#include <unistd.h>

#include <cstdio>
#include <utility>

#include "client/cli/subcommand.h"
#include "support/locations.h"
#include "support/text.h"

namespace ingot::cli {
namespace {

constexpr auto kLongestSilence = std::chrono::seconds(20);

void WriteTo(std::FILE* stream, std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

bool IsInteractive() {
  return isatty(STDERR_FILENO) != 0 && EnvironmentValue("TERM").value_or("dumb") != "dumb";
}

}  // namespace

Context::Context() : Console(/*has_colour=*/IsInteractive() && !EnvironmentValue("NO_COLOR")) {}

void Context::DefineFlags(Flags& flags) {
  server_.Define(flags);
  DefineJsonFlag(flags);
}

Connection& Context::connection() {
  if (!connection_) {
    connection_ = std::make_unique<Connection>(
        server_, [this](const Diagnostic& warning) { Show(warning, "ingot"); });
  }
  return *connection_;
}

void Context::ShowProgress(std::string_view text) {
  if (!IsInteractive()) {
    const auto now = std::chrono::steady_clock::now();
    if (!silent_since_) silent_since_ = now;
    if (now - *silent_since_ >= kLongestSilence) Say(Printable(text));
    return;
  }
  shows_progress_ = true;
  WriteTo(stderr, fmt::format("\r\x1b[K{}", Excerpt(text, 72)));
}

void Context::Write(Channel channel, std::string_view text) {
  silent_since_.reset();
  if (std::exchange(shows_progress_, false)) WriteTo(stderr, "\r\x1b[K");
  WriteTo(channel == Channel::kOutput ? stdout : stderr, text);
}

}  // namespace ingot::cli
