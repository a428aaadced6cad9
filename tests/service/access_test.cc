#include <fmt/format.h>
#include <google/protobuf/descriptor.pb.h>
#include <grpcpp/grpcpp.h>
#include <httplib.h>

#include <csignal>

#include <sys/stat.h>
#include <unistd.h>
#include <future>
#include "daemon/access/listening.h"
#include "daemon/access/local_peer.h"
#include "daemon/access/tokens.h"
#include "ingot/v1/compiler.grpc.pb.h"
#include "tests/service/service.h"
#include "wire/convert.h"
#include "wire/endpoint.h"

namespace ingot::test {
namespace {

using testing::AnyOf;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

// From the .proto files themselves, so that one which this program does not link is not missed.
std::vector<std::string> AllMethods() {
  const TempDir folder;
  Command protoc{.argv = {"protoc", "-o", folder / "api"}, .directory = SourceFolder() / "proto"};
  for (const auto& file : std::filesystem::directory_iterator(protoc.directory / "ingot/v1")) {
    protoc.argv.push_back("ingot/v1" / file.path().filename());
  }
  RunTool(protoc);
  google::protobuf::FileDescriptorSet api;
  EXPECT_TRUE(api.ParseFromString(ReadFile(folder / "api")));
  std::vector<std::string> methods;
  for (const auto& file : api.file()) {
    for (const auto& service : file.service()) {
      for (const auto& method : service.method()) {
        methods.push_back(fmt::format("/{}.{}/{}", file.package(), service.name(), method.name()));
      }
    }
  }
  return methods;
}

// Sends one empty message, which every kind of method accepts, and reads to the end.
grpc::StatusCode CallEmpty(const std::string& address, const std::string& method,
                           const std::string& token) {
  const wire::Endpoint endpoint({.address = address, .token = token});
  const auto channel = endpoint.Dial({});
  const auto context = endpoint.NewContext();
  using Bytes = grpc::ByteBuffer;
  const grpc::internal::RpcMethod any_kind(method.c_str(),
                                           grpc::internal::RpcMethod::BIDI_STREAMING);
  const std::unique_ptr<grpc::ClientReaderWriter<Bytes, Bytes>> stream(
      grpc::internal::ClientReaderWriterFactory<Bytes, Bytes>::Create(channel.get(), any_kind,
                                                                      context.get()));
  const grpc::Slice nothing;
  stream->WriteLast(Bytes(&nothing, 1), {});
  for (Bytes reply; stream->Read(&reply);) continue;
  return stream->Finish().error_code();
}

class Access : public Service {
 protected:
  // NAME.pem and NAME.key, signed by AUTHORITY.key, or else by themselves.
  void MakeCertificate(const std::string& name, const std::string& authority = "") const {
    Arguments argv = {"openssl",
                      "req",
                      "-x509",
                      "-newkey",
                      "ec",
                      "-pkeyopt",
                      "ec_paramgen_curve:P-256",
                      "-nodes",
                      "-subj",
                      "/CN=" + name,
                      "-addext",
                      "subjectAltName=IP:127.0.0.1",
                      "-out",
                      name + ".pem",
                      "-keyout",
                      name + ".key"};
    if (!authority.empty())
      argv = argv + Arguments{"-CA", authority + ".pem", "-CAkey", authority + ".key"};
    RunTool(CommandOf(argv));
  }

  int HttpsStatus(const std::string& authority, const std::string& client = "") const {
    httplib::Client https(page_url_, client.empty() ? "" : At(client + ".pem").string(),
                          client.empty() ? "" : At(client + ".key").string());
    https.set_ca_cert_path(At(authority + ".pem"));
    const httplib::Result result = https.Get("/");
    return result ? result->status : 0;
  }
};

TEST_F(Access, EveryMethodHoldsCallersToItsRole) {
  const std::map<Role, std::string> tokens = {{Role::kCompile, Grant("a", "compile")},
                                              {Role::kWorker, Grant("a", "worker")},
                                              {Role::kAdmin, Grant("a", "admin")}};
  Start();
  std::vector<std::string> methods = AllMethods();
  ASSERT_GE(methods.size(), 12);
  std::stable_partition(methods.begin(), methods.end(),
                        [](const std::string& method) { return !method.ends_with("/Stop"); });
  for (const std::string& method : methods) {
    SCOPED_TRACE(method);
    const std::optional<Role> needed = RoleForMethod(method);
    EXPECT_TRUE(needed) << "add it to daemon/access/roles.cc";
    EXPECT_EQ(CallEmpty(daemon_->address(), method, ""), grpc::UNAUTHENTICATED);
    EXPECT_EQ(CallEmpty(daemon_->address(), method, "ingot_wrong"), grpc::UNAUTHENTICATED);
    for (const auto& [role, token] : tokens) {
      const grpc::StatusCode status = CallEmpty(daemon_->address(), method, token);
      if (role == needed || role == Role::kAdmin) {
        EXPECT_THAT(status, Not(AnyOf(grpc::UNAUTHENTICATED, grpc::PERMISSION_DENIED,
                                      grpc::UNIMPLEMENTED)));
      } else {
        EXPECT_EQ(status, grpc::PERMISSION_DENIED) << RoleName(role);
      }
    }
  }
}

TEST_F(Access, NoTokenAllowsAMethodThatTheTableLacks) {
  const std::string token = Grant("a", "admin");
  Tokens tokens(At("tokens.toml"));
  EXPECT_EQ(tokens.Judge(token, RoleForMethod("/ingot.v1.Admin/New")).kind, Verdict::kForbidden);
}

TEST_F(Access, HealthChecksNeedNoToken) {
  Grant("a", "admin");
  Start();
  EXPECT_EQ(CallEmpty(daemon_->address(), "/grpc.health.v1.Health/Check", ""), grpc::OK);
  EXPECT_EQ(Get("/healthz").status, 200);
}

TEST_F(Access, EveryPageNeedsTheCompileRole) {
  const std::string member = Grant("a", "compile");
  const std::string worker = Grant("a", "worker");
  Start();
  ActAs(member);
  Compile(TinyModel());
  for (const std::string path : {"/", "/builds/1", "/metrics", "/missing"}) {
    SCOPED_TRACE(path);
    EXPECT_EQ(Get(path).status, 401);
    EXPECT_EQ(Get(path, "ingot_wrong").status, 401);
    EXPECT_EQ(Get(path, worker).status, 403);
    EXPECT_EQ(Get(path, member).status, path == "/missing" ? 404 : 200);
  }
  httplib::Client browser(page_url_);
  browser.set_basic_auth("anyone", member);
  EXPECT_EQ(browser.Get("/")->status, 200);
  EXPECT_EQ(browser.Post("/")->status, 405);
}

TEST_F(Access, APageWithoutTokensAnswersOnlyToLoopbackNames) {
  Start();
  EXPECT_EQ(Get("/").status, 200);
  EXPECT_EQ(httplib::Client(page_url_).Get("/", {{"Host", "other.example"}})->status, 403);
}

TEST_F(Access, TokensChangeWithoutARestartAndAreNeverLogged) {
  const std::string admin = Grant("ops", "admin");
  const std::string only_admin = ReadFile(At("tokens.toml"));
  Start();
  const std::string added = Grant("a", "compile");
  const std::string both = ReadFile(At("tokens.toml"));
  ActAs(added);
  Compile(TinyModel());

  Put("tokens.toml",
      only_admin + "[[token]]\nteam = 'a'\nrole = 'compile'\nsha256 = '" + added + "'\n");
  EXPECT_EQ(TryCompile().code(), wire::kAccessDenied) << "a table with a mistake grants nothing";
  EXPECT_EQ(Get("/", admin).status, 200) << "and the others still count";
  Put("tokens.toml", both + "[[token");
  EXPECT_EQ(Get("/", added).status, 401);
  std::filesystem::remove(At("tokens.toml"));
  EXPECT_EQ(Get("/", added).status, 401);
  Put("tokens.toml", both);

  const wire::Endpoint endpoint({.address = daemon_->address(), .token = added});
  const auto context = endpoint.NewContext();
  v1::Compiler::Stub stub(endpoint.Dial({}));
  const auto session = stub.Session(context.get());
  ASSERT_TRUE(Eventually([&] { return MetricValue("ingot_active_calls", admin) == 1; }));
  Put("tokens.toml", only_admin);
  EXPECT_EQ(session->Finish().error_code(), grpc::CANCELLED);
  const Reply denied = TryCompile();
  EXPECT_EQ(denied.status, 3);
  EXPECT_EQ(denied.code(), wire::kAccessDenied);
  EXPECT_EQ(Get("/", added).status, 401);

  Put("token", "\xEF\xBB\xBF" + admin + "\r\n");
  environment_["INGOT_TOKEN_FILE"] = "token";
  const std::string log = Stop();
  EXPECT_THAT(log, HasSubstr("tokens.toml:8: sha256"));
  EXPECT_THAT(log, HasSubstr("UNAUTHENTICATED"));
  for (const std::string& token : {admin, added})
    EXPECT_THAT(log, Not(HasSubstr(token.substr(6, 12))));
}

TEST_F(Access, ATeamLearnsNothingOfAnothersModels) {
  const std::string first = Grant("a", "compile");
  const std::string second = Grant("b", "compile");
  const std::string model = WriteSmallCnn({.classes = 20000});
  Start();
  ActAs(first);
  const Reply original = Compile(model, {"--emit", "lib"});
  ASSERT_GT(original.json.at("uploaded_bytes"), model.size());
  EXPECT_THAT(Get("/", first).body, HasSubstr(">net<"));
  EXPECT_THAT(Get("/", second).body, Not(HasSubstr(">net<")));
  EXPECT_EQ(Get("/builds/1", second).status, 404);

  ActAs(second);
  const Reply copy = Compile(model, {"--emit", "lib", "--explain"});
  EXPECT_GT(copy.json.at("uploaded_bytes"), model.size());
  EXPECT_THAT(copy.json.dump(), HasSubstr("first_compile"));
  EXPECT_EQ(MetricValue(R"(ingot_build_seconds_count{outcome="hit"})", second), 0);
  EXPECT_EQ(copy.json.at("kernels").at("cached"), 0);
  EXPECT_EQ(copy.json.at("objects").at("cached"), 0);
}

TEST_F(Access, TheOperatorCanLetTeamsShareKernels) {
  const std::string first = Grant("a", "compile");
  const std::string second = Grant("b", "compile");
  Start({"--share-kernels"});
  ActAs(first);
  Compile(TinyModel(), {"--emit", "lib"});
  ActAs(second);
  const Reply reply = Compile(TinyModel(2), {"--emit", "lib"});
  EXPECT_EQ(reply.lowered(), 0);
  EXPECT_GT(reply.json.at("objects").at("cached"), 0);
}

TEST_F(Access, TlsChecksBothSidesAndTakesNewCertificates) {
  std::signal(SIGPIPE, SIG_IGN);  // The HTTPS client may write after it has been turned away.
  for (const char* authority : {"ca", "other-ca"}) MakeCertificate(authority);
  for (const char* name : {"server", "client"}) MakeCertificate(name, "ca");
  MakeCertificate("stranger", "other-ca");
  Start({"--tls-cert", "server.pem", "--tls-key", "server.key", "--tls-client-ca", "ca.pem"});
  environment_["INGOT_RETRY_FOR"] = "0";
  EXPECT_EQ(Ingot({"targets"}).status, 3);

  environment_["INGOT_SERVER"] = "grpcs://" + daemon_->address();
  const auto status = [&](const std::string& authority, const std::string& client) {
    return Ingot({"targets", "--tls-ca", authority + ".pem", "--tls-cert", client + ".pem",
                  "--tls-key", client + ".key"})
        .status;
  };
  EXPECT_EQ(status("ca", "client"), 0);
  EXPECT_EQ(status("ca", "stranger"), 3);
  EXPECT_EQ(status("other-ca", "client"), 3);
  EXPECT_EQ(Ingot({"targets", "--tls-ca", "ca.pem"}).status, 3);
  EXPECT_EQ(HttpsStatus("ca", "client"), 200);
  EXPECT_EQ(HttpsStatus("ca", "stranger"), 0);
  EXPECT_EQ(HttpsStatus("ca"), 0);

  MakeCertificate("server", "other-ca");
  EXPECT_EQ(HttpsStatus("other-ca", "client"), 200);
  EXPECT_TRUE(Eventually([&] { return status("other-ca", "client") == 0; }));
}

// These only judge addresses; nothing listens on them or dials them.
TEST_F(Access, ListeningBeyondLoopbackNeedsTlsAndTokens) {
  MakeCertificate("server");
  const AccessSettings tls{.tls_cert = At("server.pem"), .tls_key = At("server.key")};
  AccessSettings both = tls;
  both.tokens = "tokens.toml";
  for (const std::string address :
       {"0.0.0.0:1", "[::]:1", "192.0.2.1:1", "127.0.0.1.example:1", "unix-abstract:1"}) {
    EXPECT_THAT([&] { CheckListening({}, {address}); },
                ThrowsMessage<Error>(HasSubstr("without TLS and tokens")));
    EXPECT_THROW(CheckListening(tls, {address}), Error);
    EXPECT_THROW(CheckListening({.tokens = "tokens.toml"}, {address}), Error);
    EXPECT_NO_THROW(CheckListening(both, {address}));
    EXPECT_NO_THROW(CheckListening({.allow_insecure = true}, {address}));
  }
  EXPECT_NO_THROW(CheckListening({}, {"127.0.0.2:1", "localhost:1", "[::1]:1", "unix:socket"}));

  MakeCertificate("other");
  both.tls_key = At("other.key");
  EXPECT_THAT([&] { CheckListening(both, {}); }, ThrowsMessage<Error>(HasSubstr("other.key")));
}

TEST_F(Access, ATokenLeavesTheMachineUnencryptedOnlyOnRequest) {
  EXPECT_THROW(wire::Endpoint({.address = "ingot.example:1", .token = "t"}), Error);
  EXPECT_NO_THROW(wire::Endpoint({.address = "grpc://ingot.example:1", .token = "t"}));
  EXPECT_NO_THROW(wire::Endpoint({.address = "grpcs://ingot.example:1", .token = "t"}));
  EXPECT_THROW(wire::Endpoint({.address = "localhost:1", .token = "two\nlines"}), Error);
}

TEST_F(Access, ASocketWithoutTokensIsItsOwnersAlone) {
  using std::filesystem::perms;
  const auto others = [&](const Path& path) {
    return std::filesystem::status(At(path)).permissions() & (perms::group_all | perms::others_all);
  };
  const auto daemon = StartDaemon("own");
  EXPECT_EQ(others("own.socket"), perms::none);
  Compile(TinyModel());
  EXPECT_EQ(others("cache/run"), perms::none);
}

TEST_F(Access, LoopbackPortsWithoutTokensAreTheirOwnersAlone) {
  Start();
  EXPECT_EQ(Ingot({"targets"}).status, 0);
  EXPECT_EQ(Get("/metrics").status, 200);
  EXPECT_FALSE(IsOwnersConnection(daemon_->address(), {daemon_->address()})) << "it only listens";
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as another user";

  const Arguments nobody = {"setpriv", "--reuid", "65534", "--regid", "65534", "--clear-groups"};
  std::filesystem::copy_file(BuildFolder() / "bin/ingot", At("client"));
  chmod(At("").c_str(), 0755);
  const Reply stop = ReplyOf(CommandOf(nobody + Arguments{"./client", "daemon", "stop", "--json"}));
  EXPECT_EQ(stop.code(), wire::kAccessDenied);
  const std::string visit =
      "exec 3<>/dev/tcp/127.0.0.1/$0; "
      "printf 'GET /metrics HTTP/1.0\\r\\nHost: localhost\\r\\n\\r\\n' >&3; cat <&3";
  const std::string port = page_url_.substr(page_url_.rfind(':') + 1);
  EXPECT_THAT(RunTool(CommandOf(nobody + Arguments{"bash", "-c", visit, port})),
              HasSubstr(kOwnersOnly));
}

TEST_F(Access, TokensAddedAtOnceAreAllKeptInTheSameFile) {
  Put("tokens.toml", "# No end of line");
  std::filesystem::create_hard_link(At("tokens.toml"), At("same.toml"));
  std::vector<std::future<std::string>> added(16);
  for (auto& token : added) {
    token = std::async(std::launch::async, AddToken, At("tokens.toml"), "a=compile");
  }
  for (const auto& token : added) token.wait();
  Tokens tokens(At("same.toml"));
  for (auto& token : added) {
    EXPECT_EQ(tokens.Judge(token.get(), Role::kCompile).kind, Verdict::kAllowed);
  }
  Put("tokens.toml", "token = []\n");
  EXPECT_THROW(AddToken(At("tokens.toml"), "a=compile"), Error);
  EXPECT_EQ(ReadFile(At("tokens.toml")), "token = []\n");
}

}  // namespace
}  // namespace ingot::test
