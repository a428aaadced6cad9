#include "daemon/access/listening.h"

#include <grpcpp/security/server_credentials.h>
#include <openssl/ssl.h>

#include "support/diagnostic.h"
#include "support/flags/flags.h"
#include "wire/endpoint.h"

namespace ingot {
namespace {

constexpr unsigned kCertificateRefreshSeconds = 5;

// gRPC would start all the same, and then fail every handshake.
void CheckTlsFiles(const AccessSettings& settings) {
  if (settings.tls_cert.empty() != settings.tls_key.empty()) {
    Fail(kUsageError, "--tls-cert and --tls-key go together");
  }
  if (!settings.has_tls()) {
    if (!settings.tls_client_ca.empty()) Fail(kUsageError, "--tls-client-ca needs --tls-cert");
    return;
  }
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> tls(SSL_CTX_new(TLS_server_method()),
                                                         SSL_CTX_free);
  SSL_CTX_set_default_passwd_cb(tls.get(), [](char*, int, int, void*) { return 0; });
  const auto expect = [](bool ok, const Path& file, std::string_view what) {
    OpenForReading(file);
    if (!ok) Fail(code::kInvalidOption, "'{}' is not {}", file.string(), what);
  };
  expect(SSL_CTX_use_certificate_chain_file(tls.get(), settings.tls_cert.c_str()) == 1,
         settings.tls_cert, "a PEM certificate");
  expect(SSL_CTX_use_PrivateKey_file(tls.get(), settings.tls_key.c_str(), SSL_FILETYPE_PEM) == 1 &&
             SSL_CTX_check_private_key(tls.get()) == 1,
         settings.tls_key, "the certificate's key, in PEM with no passphrase");
  if (settings.tls_client_ca.empty()) return;
  expect(SSL_CTX_load_verify_file(tls.get(), settings.tls_client_ca.c_str()) == 1,
         settings.tls_client_ca, "a PEM certificate");
}

}  // namespace

void CheckListening(const AccessSettings& settings, const std::vector<std::string>& addresses) {
  CheckTlsFiles(settings);
  if (settings.allow_insecure || (settings.has_tls() && !settings.tokens.empty())) return;
  for (const std::string& address : addresses) {
    if (wire::StaysOnThisMachine(address)) continue;
    throw Error(Diagnostic{
        .code = kUsageError,
        .message = fmt::format("refusing to listen on {} without {}", address,
                               settings.has_tls()        ? "tokens"
                               : settings.tokens.empty() ? "TLS and tokens"
                                                         : "TLS"),
        .hint = "give --tls-cert, --tls-key and --tokens; or --allow-insecure, if something else "
                "guards that network"});
  }
}

std::shared_ptr<grpc::ServerCredentials> CredentialsFor(const AccessSettings& settings,
                                                        const std::string& address) {
  if (!settings.has_tls() || address.starts_with("unix:")) return grpc::InsecureServerCredentials();
  namespace tls = grpc::experimental;
  tls::TlsServerCredentialsOptions options(std::make_shared<tls::FileWatcherCertificateProvider>(
      settings.tls_key, settings.tls_cert, settings.tls_client_ca, kCertificateRefreshSeconds));
  options.watch_identity_key_cert_pairs();
  if (!settings.tls_client_ca.empty()) {
    options.watch_root_certs();
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return tls::TlsServerCredentials(options);
}

}  // namespace ingot
