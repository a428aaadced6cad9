#pragma once

#include <memory>
#include <string>
#include <vector>

#include "support/files.h"

namespace grpc {
class ServerCredentials;
}

namespace ingot {

struct AccessSettings {
  Path tokens;
  // PEM files. They are read again when they change.
  Path tls_cert;
  Path tls_key;
  Path tls_client_ca;  // If set, clients need a certificate that it signed.
  bool allow_insecure = false;

  bool has_tls() const { return !tls_cert.empty(); }
  // Whether nothing but a caller's user tells the owner from a stranger.
  bool is_owners_only() const { return tokens.empty() && tls_client_ca.empty() && !allow_insecure; }
};

// Throws unless the TLS files are usable, and every address that other machines can reach is
// guarded by TLS and tokens, or the operator has waived that.
void CheckListening(const AccessSettings& settings, const std::vector<std::string>& addresses);

// TLS for a TCP address if it is configured. A Unix socket never has it.
std::shared_ptr<grpc::ServerCredentials> CredentialsFor(const AccessSettings& settings,
                                                        const std::string& address);

}  // namespace ingot
