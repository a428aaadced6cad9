#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "support/files.h"

namespace grpc {
class Channel;
class ChannelArguments;
class ClientContext;
}  // namespace grpc

namespace ingot::wire {

// Whether `address`, which is HOST:PORT or unix:PATH, is a Unix socket or on the loopback network.
bool StaysOnThisMachine(std::string_view address);

// A gRPC server, and what it takes to be let in.
struct EndpointSettings {
  // grpcs://HOST:PORT for TLS; HOST:PORT, grpc://HOST:PORT or unix:PATH for none. Only the form
  // with "grpc://" lets a token leave this machine unencrypted.
  std::string address;
  std::string token;
  Path token_file;  // Read instead, if set.
  // PEM files: whom to trust in place of the system's authorities, and our own certificate.
  Path tls_ca;
  Path tls_cert;
  Path tls_key;
};

// Thread-safe.
class Endpoint {
 public:
  // Throws a usage Error if the settings do not fit together, and for a file that cannot be read.
  explicit Endpoint(EndpointSettings settings);

  const std::string& address() const { return settings_.address; }
  bool uses_tls() const { return settings_.address.starts_with("grpcs://"); }

  // Certificates are read anew for each channel.
  std::shared_ptr<grpc::Channel> Dial(grpc::ChannelArguments arguments) const;
  // For one call: it carries the token, if there is one.
  std::unique_ptr<grpc::ClientContext> NewContext() const;

 private:
  EndpointSettings settings_;
  std::string target_;  // The address without its scheme.
};

// A file's one line, without the byte-order mark and the white space that editors add.
std::string ReadSecretFile(const Path& path);

}  // namespace ingot::wire
