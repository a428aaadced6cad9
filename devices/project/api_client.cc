#include "devices/project/api_client.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "devices/microtvm/base85.h"
#include "devices/project/archive.h"
#include "devices/project/line_reader.h"
#include "devices/project/recipe.h"
#include "support/diagnostic.h"
#include "support/process.h"

namespace ingot {
namespace {

using nlohmann::json;
using namespace std::chrono_literals;

constexpr char kEmulatedTvmVersion[] = "0.18.0";
constexpr std::chrono::milliseconds kQuickCall = 2min;
constexpr std::chrono::milliseconds kLongCall = 1h;

Command ApiServerCommand(const Path& folder) {
  const Path launcher = absolute(folder / kApiLaunchScript);
  return {.argv = {exists(launcher) ? launcher.string() : "python3",
                   absolute(folder / kApiServerScript), "--read-fd", "3", "--write-fd", "4"},
          .directory = folder,
          .inherit_environment = true,
          .side_channel = true};
}

json TypedOption(const json& option, const std::string& text) {
  const std::string type = option.value("type", "str");
  if (type == "str") return text;
  json value = json::parse(text == "True"    ? "true"
                           : text == "False" ? "false"
                                             : text,
                           nullptr, false);
  if (type == "bool" && (value == 0 || value == 1)) return value == 1;
  if (type == "bool" ? value.is_boolean() : value.is_number()) return value;
  Fail(code::kInvalidOption, "the option {} takes a value of type {}, not '{}'",
       Printable(option.value("name", "")), Printable(type), Printable(text));
}

// A running Project API server.
class ApiServer {
 public:
  ApiServer(const Path& folder, const ProjectOptions& options, std::function<void()> checkpoint)
      : process_(ApiServerCommand(folder)), lines_(process_), checkpoint_(std::move(checkpoint)) {
    info_ = Call("server_info_query", {{"tvm_version", kEmulatedTvmVersion}}, kQuickCall);
    try {
      if (info_.at("protocol_version") != 1) {
        Fail(code::kToolFailed, "the template speaks another version of the Project API");
      }
      ResolveOptions(options);
    } catch (const json::exception& error) {
      Fail(code::kToolFailed, "the template describes itself wrongly: {}", Printable(error.what()));
    }
  }
  // The end of its input tells it to stop what it started.
  ~ApiServer() { process_.Finish(DeadlineAfter(5s)); }

  const json& info() const { return info_; }
  json OptionsParameter() const { return {{"options", options_}}; }

  // The whole reply, which holds `result` or `error`.
  json Exchange(const std::string& method, const json& parameters,
                std::chrono::milliseconds limit) {
    const Deadline deadline = DeadlineAfter(limit);
    const json request = {
        {"jsonrpc", "2.0"}, {"id", ++last_id_}, {"method", method}, {"params", parameters}};
    process_.Write(request.dump(-1, ' ', true, json::error_handler_t::replace) + "\n", deadline);
    while (Deadline::clock::now() < deadline) {
      if (checkpoint_) checkpoint_();
      const auto line = lines_.Next(DeadlineAfter(100ms));
      if (!line) GiveUp(method, "its server ended");
      if (line->empty()) continue;
      json reply = json::parse(*line, nullptr, false);
      if (!reply.is_object() || reply["id"] != last_id_) GiveUp(method, "its answer is malformed");
      return reply;
    }
    GiveUp(method, "it did not answer in time");
  }

  json Call(const std::string& method, const json& parameters, std::chrono::milliseconds limit) {
    json reply = Exchange(method, parameters, limit);
    if (!reply.contains("error")) return reply["result"];
    GiveUp(method, ErrorMessage(reply));
  }

  static std::string ErrorMessage(const json& reply) {
    const json message = reply.value("/error/message"_json_pointer, json());
    return message.is_string() ? message.get<std::string>() : reply.at("error").dump();
  }

  [[noreturn]] void GiveUp(std::string_view method, std::string_view why) {
    throw Error({.code = code::kToolFailed,
                 .message = fmt::format("the template's {} failed: {}", method, Printable(why)),
                 .notes = process_.Finish(DeadlineAfter(5s)).LogLines()});
  }

 private:
  void ResolveOptions(ProjectOptions given) {
    std::vector<std::string> names;
    for (const json& option : info_.at("project_options")) {
      const std::string& name = names.emplace_back(option.at("name"));
      const auto text = given.extract(name);
      options_[name] = text ? TypedOption(option, text.mapped()) : option.value("default", json());
    }
    if (given.empty()) return;
    throw Error(
        {.code = code::kInvalidOption,
         .message = fmt::format("the template has no option '{}'", Printable(given.begin()->first)),
         .hint = Printable(fmt::format("it has {}", fmt::join(names, ", ")))});
  }

  Process process_;
  LineReader lines_;
  const std::function<void()> checkpoint_;
  int last_id_ = 0;
  json info_;
  json options_ = json::object();
};

class ApiTransport : public Stream {
 public:
  explicit ApiTransport(ApiServer& server) : server_(server) {
    server_.Call("open_transport", server_.OptionsParameter(), kQuickCall);
  }
  ~ApiTransport() override {
    try {
      server_.Exchange("close_transport", json::object(), 10s);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a dead server has closed it.
    }
  }

  std::optional<std::string> Read(size_t limit, Deadline deadline) override {
    json reply = Transfer("read_transport", {{"n", limit}}, deadline);
    const json data = reply.value("/result/data"_json_pointer, json());
    if (data.is_string()) return microtvm::DecodeBase85(data.get<std::string>());
    if (IsError(reply, "IoTimeoutError")) return "";
    return std::nullopt;
  }

  bool Write(std::string_view data, Deadline deadline) override {
    return !Transfer("write_transport", {{"data", microtvm::EncodeBase85(data)}}, deadline)
                .contains("error");
  }

 private:
  static bool IsError(const json& reply, std::string_view kind) {
    return reply.contains("error") &&
           ApiServer::ErrorMessage(reply).find(kind) != std::string::npos;
  }

  json Transfer(const std::string& method, json parameters, Deadline deadline) {
    const std::chrono::duration<double> left = deadline - Deadline::clock::now();
    parameters["timeout_sec"] = std::clamp(left.count(), 0.001, 60.0);
    json reply = server_.Exchange(method, parameters, kQuickCall);
    if (reply.contains("error") && !IsError(reply, "IoTimeoutError") &&
        !IsError(reply, "TransportClosedError")) {
      server_.GiveUp(method, ApiServer::ErrorMessage(reply));
    }
    return reply;
  }

  ApiServer& server_;
};

class ApiProject : public Project {
 public:
  ApiProject(const Path& folder, const ProjectOptions& options,
             const std::function<void()>& checkpoint)
      : folder_(folder), server_(folder, options, checkpoint) {
    if (server_.info().value("is_template", json()) == true) {
      Fail(code::kInvalidOption, "'{}' is a template, not a project", Printable(folder.string()));
    }
  }

  std::string Build() override { return Step("build"); }
  std::string Flash() override { return Step("flash"); }
  std::unique_ptr<Stream> OpenTransport() override {
    return std::make_unique<ApiTransport>(server_);
  }

  Firmware firmware() override {
    const json path = server_.info().value("model_library_format_path", json());
    const UnpackedArchive archive(folder_ / (path.is_string() ? path.get<std::string>() : ""));
    return {.model = archive.contents().models[0]};
  }

 private:
  std::string Step(const std::string& method) {
    server_.Call(method, server_.OptionsParameter(), kLongCall);
    return "";
  }

  const Path folder_;
  ApiServer server_;
};

}  // namespace

bool ServesProjectApi(const Path& folder) {
  return exists(folder / kApiLaunchScript) || exists(folder / kApiServerScript);
}

void GenerateApiProject(const Path& template_folder, const Path& archive, const Path& runtime,
                        const Path& project_folder, const ProjectOptions& options) {
  RequireUnusedFolder(project_folder);
  ApiServer server(template_folder, options, {});
  json parameters = server.OptionsParameter();
  parameters["model_library_format_path"] = absolute(archive);
  parameters["standalone_crt_dir"] = absolute(runtime);
  parameters["project_dir"] = absolute(project_folder);
  std::filesystem::remove(project_folder);  // It is empty, and templates insist on making it.
  server.Call("generate_project", parameters, kLongCall);
}

std::unique_ptr<Project> OpenApiProject(const Path& folder, const ProjectOptions& options,
                                        const std::function<void()>& checkpoint) {
  return std::make_unique<ApiProject>(folder, options, checkpoint);
}

}  // namespace ingot
