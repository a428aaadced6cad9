#include "devices/project/api_server.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "devices/microtvm/base85.h"
#include "devices/project/archive.h"
#include "devices/project/line_reader.h"
#include "devices/project/template.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

using nlohmann::json;

enum JsonRpcError {
  kInvalidRequest = -32600,
  kMethodNotFound = -32601,
  kInvalidParameters = -32602,
  kServerError = -32000,
};

json ErrorReply(JsonRpcError error_code, const std::string& message, const std::string& more = "") {
  return {{"error", {{"code", error_code}, {"message", message}, {"data", {{"traceback", more}}}}}};
}

// Scripts written for TVM's templates pass options, such as `verbose`, that mean nothing here.
ProjectOptions OptionsFromJson(const json& given) {
  ProjectOptions options;
  for (const ProjectOptionInfo& known : KnownProjectOptions()) {
    const json value = given.value(known.name, json());
    if (!value.is_null())
      options[known.name] = value.is_string() ? value.get<std::string>() : value.dump();
  }
  return options;
}

Deadline DeadlineFromJson(const json& seconds) {
  if (seconds.is_null()) return kNoDeadline;
  const std::chrono::duration<double> wait(std::clamp(seconds.get<double>(), 0.0, 1e6));
  return Deadline::clock::now() + std::chrono::duration_cast<Deadline::duration>(wait);
}

class ProjectApiHandler {
 public:
  explicit ProjectApiHandler(const Path& folder)
      : folder_(absolute(folder)), is_template_(!exists(folder / kProjectManifest)) {}

  json Answer(const std::string& name, const json& parameters) {
    struct Method {
      json (ProjectApiHandler::*handle)(const json&);
      std::set<std::string> parameters;
    };
    const std::map<std::string, Method> methods = {
        {"server_info_query", {&ProjectApiHandler::Describe, {"tvm_version"}}},
        {"generate_project",
         {&ProjectApiHandler::Generate,
          {"model_library_format_path", "standalone_crt_dir", "project_dir", "options"}}},
        {"build", {&ProjectApiHandler::Build, {"options"}}},
        {"flash", {&ProjectApiHandler::Flash, {"options"}}},
        {"open_transport", {&ProjectApiHandler::Open, {"options"}}},
        {"read_transport", {&ProjectApiHandler::Read, {"n", "timeout_sec"}}},
        {"write_transport", {&ProjectApiHandler::Write, {"data", "timeout_sec"}}},
        {"close_transport", {&ProjectApiHandler::Close, {}}},
    };
    if (!methods.contains(name)) return ErrorReply(kMethodNotFound, name + ": no such method");
    const Method& method = methods.at(name);
    std::set<std::string> given;
    for (const auto& parameter : parameters.items()) given.insert(parameter.key());
    if (given != method.parameters) {
      return ErrorReply(kInvalidParameters,
                        fmt::format("{} takes ({})", name, fmt::join(method.parameters, ", ")));
    }
    try {
      return {{"result", (this->*method.handle)(parameters)}};
    } catch (const Error& error) {
      return ErrorReply(kServerError, error.what(), Render(error.diagnostic(), ""));
    } catch (const json::exception& error) {
      return ErrorReply(kInvalidParameters, error.what());
    } catch (const std::exception& error) {
      return ErrorReply(kServerError, error.what());
    }
  }

 private:
  json Describe(const json& /*parameters*/) {
    std::map<std::string, json> choices = {{"project_type", {"host_driven", "standalone"}}};
    if (is_template_) choices["board"] = ProjectTemplate::FromFolder(folder_).boards();
    json options = json::array();
    for (const ProjectOptionInfo& known : KnownProjectOptions()) {
      options.push_back({{"name", known.name},
                         {"type", known.is_integer ? "int" : "str"},
                         {"choices", choices[known.name]},
                         {"default", nullptr},
                         {"required", nullptr},
                         {"optional", known.methods},
                         {"help", known.help}});
    }
    const Path manifest = folder_ / (is_template_ ? kTemplateManifest : kProjectManifest);
    const Path archive = folder_ / "model.tar";
    return {{"protocol_version", 1},
            {"platform_name", json::parse(ReadFile(manifest)).at("platform")},
            {"is_template", is_template_},
            {"model_library_format_path", exists(archive) ? archive.string() : ""},
            {"project_options", options}};
  }

  // Ingot's firmware needs no TVM runtime, so `standalone_crt_dir` is not read.
  json Generate(const json& parameters) {
    const UnpackedArchive archive(parameters["model_library_format_path"].get<std::string>());
    ProjectContents contents = archive.contents();
    contents.options = OptionsFromJson(parameters["options"]);
    ProjectTemplate::FromFolder(folder_).Generate(parameters["project_dir"].get<std::string>(),
                                                  contents);
    return nullptr;
  }

  std::unique_ptr<Project> ProjectWith(const json& parameters) const {
    return OpenProject(folder_, OptionsFromJson(parameters["options"]));
  }

  json Build(const json& parameters) {
    ProjectWith(parameters)->Build();
    return nullptr;
  }

  json Flash(const json& parameters) {
    ProjectWith(parameters)->Flash();
    return nullptr;
  }

  json Open(const json& parameters) {
    transport_.reset();
    project_ = ProjectWith(parameters);
    transport_ = project_->OpenTransport();
    return {{"timeouts",
             {{"session_start_retry_timeout_sec", 2.0},
              {"session_start_timeout_sec", 20.0},
              {"session_established_timeout_sec", 120.0}}}};
  }

  // TVM's client turns these two messages into its exceptions of the same names.
  [[noreturn]] static void FailAsClosed() { Fail(code::kDeviceFailed, "TransportClosedError"); }
  [[noreturn]] static void FailAsLate() { Fail(code::kDeviceFailed, "IoTimeoutError"); }

  json Read(const json& parameters) {
    if (!transport_) FailAsClosed();
    const auto bytes = transport_->Read(std::max(parameters["n"].get<int>(), 1),
                                        DeadlineFromJson(parameters["timeout_sec"]));
    if (!bytes) FailAsClosed();
    if (bytes->empty()) FailAsLate();
    return {{"data", microtvm::EncodeBase85(*bytes)}};
  }

  json Write(const json& parameters) {
    if (!transport_) FailAsClosed();
    const Deadline deadline = DeadlineFromJson(parameters["timeout_sec"]);
    if (transport_->Write(microtvm::DecodeBase85(parameters["data"].get<std::string>()),
                          deadline)) {
      return nullptr;
    }
    if (Deadline::clock::now() >= deadline) FailAsLate();
    FailAsClosed();
  }

  json Close(const json& /*parameters*/) {
    transport_.reset();
    return nullptr;
  }

  const Path folder_;
  const bool is_template_;
  std::unique_ptr<Project> project_;
  std::unique_ptr<Stream> transport_;
};

}  // namespace

void ServeProjectApi(const Path& folder, Stream& stream) {
  ProjectApiHandler handler(folder);
  LineReader lines(stream);
  while (const auto line = lines.Next(kNoDeadline)) {
    json request = json::parse(*line, nullptr, false);
    const bool valid = request.is_object() && request["jsonrpc"] == "2.0" &&
                       request["method"].is_string() && request["params"].is_object();
    json reply = valid ? handler.Answer(request["method"], request["params"])
                       : ErrorReply(kInvalidRequest, "not a JSON-RPC 2.0 request");
    reply["jsonrpc"] = "2.0";
    reply["id"] = valid ? request["id"] : json();
    stream.Write(reply.dump(-1, ' ', true, json::error_handler_t::replace) + "\n", kNoDeadline);
    if (!valid) return;
  }
}

}  // namespace ingot
