#include "daemon/web/web_server.h"

#include <httplib.h>

#include <optional>

#include "daemon/access/local_peer.h"
#include "daemon/service/daemon.h"
#include "daemon/web/pages.h"
#include "daemon/web/scrape.h"
#include "html/html.h"
#include "support/log.h"
#include "wire/endpoint.h"

namespace ingot {
namespace {

constexpr char kHtmlType[] = "text/html; charset=utf-8";
constexpr char kTextType[] = "text/plain; charset=utf-8";

void AnswerPlainly(httplib::Response& response, int status, const std::string& text) {
  response.status = status;
  response.set_content(text + "\n", kTextType);
}

// Without tokens, a foreign site could point a name of its own at the loopback network, and have
// the owner's browser read the page.
bool IsForeignName(const Daemon& daemon, const httplib::Request& request) {
  if (daemon.tokens.required() || daemon.config.shared.access.allow_insecure) return false;
  const std::string host = request.get_header_value("Host");
  return !wire::StaysOnThisMachine(host) && !wire::StaysOnThisMachine(host + ":80");
}

// Nothing once `response` holds a refusal.
std::optional<Caller> AdmitVisitor(Daemon& daemon, const httplib::Request& request,
                                   httplib::Response& response) {
  if (IsForeignName(daemon, request)) {
    AnswerPlainly(response, 403, "without tokens, this page answers only to loopback names");
    return std::nullopt;
  }
  if (daemon.config.shared.access.is_owners_only() &&
      !IsOwnersConnection(fmt::format("{}:{}", request.remote_addr, request.remote_port),
                          {fmt::format("{}:{}", request.local_addr, request.local_port)})) {
    AnswerPlainly(response, 403, kOwnersOnly);
    return std::nullopt;
  }
  const std::string token = TokenInHeader(request.get_header_value("Authorization"));
  const Verdict verdict = daemon.tokens.Judge(token, Role::kCompile);
  if (verdict.kind == Verdict::kAllowed) return verdict.caller;

  if (!token.empty()) {
    LogLine(Severity::kWarning, "page refused",
            {{"reason", verdict.reason}, {"peer", request.remote_addr}});
  }
  if (verdict.kind == Verdict::kForbidden) {
    AnswerPlainly(response, 403, verdict.reason);
  } else {
    response.set_header("WWW-Authenticate", "Basic realm=\"Ingot\"");
    AnswerPlainly(response, 401, verdict.reason + ": give it as the password, with any user name");
  }
  return std::nullopt;
}

// Only what comes before the token's check is public.
void AnswerVisitor(Daemon& daemon, const httplib::Request& request, httplib::Response& response) {
  if (request.method != "GET" && request.method != "HEAD") {
    response.set_header("Allow", "GET, HEAD");
    return AnswerPlainly(response, 405, "this server only shows things");
  }
  const std::string& path = request.path;
  if (path == "/healthz") {
    return daemon.gate.is_closed() ? AnswerPlainly(response, 503, "stopping")
                                   : AnswerPlainly(response, 200, "ok");
  }
  const std::optional<Caller> caller = AdmitVisitor(daemon, request, response);
  if (!caller) return;
  if (path == "/metrics") {
    return response.set_content(ScrapeMetrics(daemon), "text/plain; version=0.0.4; charset=utf-8");
  }
  const std::optional<std::string> page = PageAt(path, daemon, caller->team);
  if (!page) return AnswerPlainly(response, 404, "there is no such page, or no longer");
  response.set_content(*page, kHtmlType);
}

// For each connection, so that renewed files need no restart.
int LoadCertificates(SSL* connection, void* settings) {
  const auto& access = *static_cast<const AccessSettings*>(settings);
  bool ok = SSL_use_certificate_chain_file(connection, access.tls_cert.c_str()) == 1 &&
            SSL_use_PrivateKey_file(connection, access.tls_key.c_str(), SSL_FILETYPE_PEM) == 1;
  if (!access.tls_client_ca.empty()) {
    X509_STORE* authorities = X509_STORE_new();
    SSL_set0_verify_cert_store(connection, authorities);
    ok = ok && X509_STORE_load_file(authorities, access.tls_client_ca.c_str()) == 1;
  }
  return ok ? 1 : 0;
}

std::unique_ptr<httplib::Server> NewHttpServer(const AccessSettings& access) {
  if (!access.has_tls()) return std::make_unique<httplib::Server>();
  return std::make_unique<httplib::SSLServer>([&](SSL_CTX& tls) {
    SSL_CTX_set_min_proto_version(&tls, TLS1_2_VERSION);
    SSL_CTX_set_cert_cb(&tls, LoadCertificates, const_cast<AccessSettings*>(&access));
    // A resumed session would skip the check of its client's certificate.
    SSL_CTX_set_session_cache_mode(&tls, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_options(&tls, SSL_OP_NO_TICKET);
    SSL_CTX_set_num_tickets(&tls, 0);
    if (!access.tls_client_ca.empty()) {
      SSL_CTX_set_verify(&tls, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
    }
    return true;
  });
}

void ConfigureHttp(httplib::Server& server, Daemon& daemon) {
  // The library's default would let a second daemon share the port.
  server.set_socket_options([](int socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  server.set_keep_alive_max_count(1);  // An idle connection would hold one of a few threads.
  server.set_default_headers({{"Content-Security-Policy",
                               std::string(kContentSecurityPolicy) + "; frame-ancestors 'none'"},
                              {"X-Content-Type-Options", "nosniff"},
                              {"Cache-Control", "no-store"}});
  // This runs before a body is read, and none ever is.
  server.set_pre_routing_handler([&daemon](const auto& request, httplib::Response& response) {
    try {
      AnswerVisitor(daemon, request, response);
    } catch (const std::exception& error) {
      Log(Severity::kError, "cannot make a page: {}", error.what());
      AnswerPlainly(response, 500, "the daemon's log says what went wrong");
    }
    return httplib::Server::HandlerResponse::Handled;
  });
}

}  // namespace

WebServer::WebServer(Daemon& daemon) : server_(NewHttpServer(daemon.config.shared.access)) {
  ConfigureHttp(*server_, daemon);
  const std::string& address = daemon.config.shared.web;
  const std::string host = address.substr(0, address.rfind(':'));
  const std::string bare_host = host.starts_with('[') ? host.substr(1, host.size() - 2) : host;
  int port = std::stoi(address.substr(host.size() + 1));
  if (port == 0) {
    port = server_->bind_to_any_port(bare_host);
  } else if (!server_->bind_to_port(bare_host, port)) {
    port = -1;
  }
  if (port < 0) {
    throw Error(Diagnostic{.code = code::kIoError,
                           .message = fmt::format("cannot serve the page on {}", address),
                           .hint = "check that the port is free"});
  }
  url_ = fmt::format("{}://{}:{}", daemon.config.shared.access.has_tls() ? "https" : "http", host,
                     port);
  listener_ = std::thread([this] { server_->listen_after_bind(); });
  // Until then, stopping it would do nothing.
  while (!server_->is_running()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

WebServer::~WebServer() {
  server_->stop();
  listener_.join();
}

}  // namespace ingot
