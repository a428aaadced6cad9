#include "tests/service/service.h"

#include <fmt/format.h>
#include <httplib.h>

#include "tests/onnx_writer/onnx_writer.h"

namespace ingot::test {

constexpr auto kServicePatience = std::chrono::minutes(2);

std::string TinyModel(uint32_t seed) {
  return OnnxWriter(
             fmt::format("net (float[4] x) => (float[4] y) {{ k = Constant <value = float[4] "
                         "{{{}.0, 2.0, 3.0, 4.0}}> () y = Add(x, k) }}",
                         seed))
      .Serialize();
}

std::string Service::Grant(const std::string& team, const std::string& role) {
  std::string token =
      RunTool(CommandOf({"ingotd", "--tokens", "tokens.toml", "--add-token", team + "=" + role}));
  token.pop_back();
  return token;
}

void Service::Start(const Arguments& flags) {
  Arguments argv = {"ingotd",      "--cache-dir", "shared",     "--listen",
                    "127.0.0.1:0", "--web",       "127.0.0.1:0"};
  if (exists(At("tokens.toml"))) argv = argv + Arguments{"--tokens", "tokens.toml"};
  daemon_ = std::make_unique<TestDaemon>(CommandOf(argv + flags));
  environment_["INGOT_SERVER"] = daemon_->address();
  // The daemon writes this line together with the first.
  const std::string line = daemon_->process().Read(200, DeadlineAfter(kServicePatience)).value();
  page_url_ = line.substr(line.find("http"));
  page_url_.pop_back();
}

std::string Service::Stop() {
  EXPECT_EQ(Ingot({"daemon", "stop"}).status, 0);
  const ProcessResult result = daemon_->process().Finish(DeadlineAfter(kServicePatience));
  EXPECT_TRUE(result.ok()) << result.Describe();
  return result.log;
}

Reply Service::TryCompile(const Arguments& flags) const {
  return Ingot(Arguments{"compile", "model", "--name", "net", "-o", "out"} + flags);
}

HttpReply Service::Get(const std::string& path, const std::string& token) const {
  httplib::Client client(page_url_);
  client.set_read_timeout(kServicePatience);
  if (!token.empty()) client.set_bearer_token_auth(token);
  const httplib::Result result = client.Get(path);
  return result ? HttpReply{result->status, result->body} : HttpReply{};
}

double Service::MetricValue(const std::string& series, const std::string& token) const {
  const std::string text = Get("/metrics", token).body;
  const size_t line = text.find("\n" + series + " ");
  return line == std::string::npos ? 0 : std::stod(text.substr(line + series.size() + 2));
}

Arguments Service::HoldableCompiler() const {
  const std::string script = fmt::format(
      "case \" $* \" in *' -c ingot.c '*) while [ -e {} ]; do sleep 0.05; done;; esac\nexec cc "
      "\"$@\"\n",
      ShellQuoted(At("hold").string()));
  return {"--toolchain", "held=" + PutScript("held-cc", script).string()};
}

}  // namespace ingot::test
