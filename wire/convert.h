#pragma once

// Between the API's messages and the project's own types.

#include <cstdint>
#include <string>
#include <vector>

#include "ingot/v1/common.pb.h"
#include "support/diagnostic.h"
#include "support/digest.h"

namespace grpc {
class Status;
}

namespace ingot::wire {

// Diagnostic codes that only calls give rise to.
inline constexpr char kProtocolError[] = "protocol-error";  // The peer broke the protocol.
inline constexpr char kFileChanged[] = "file-changed";      // A file did not match its digest.
inline constexpr char kAccessDenied[] = "access-denied";
inline constexpr char kBusy[] = "busy";              // Refused because other calls are in progress.
inline constexpr char kOverloaded[] = "overloaded";  // Repeat the call after a pause.

using Diagnostics = google::protobuf::RepeatedPtrField<v1::Diagnostic>;

void AddDiagnostics(const std::vector<Diagnostic>& diagnostics, Diagnostics& messages);
std::vector<Diagnostic> DiagnosticsOf(const Diagnostics& messages);

v1::File FileMessage(const Digest& digest, uint64_t size);
// The digest that `file` states, or else that of its content. Throws if it is malformed.
Digest DigestOf(const v1::File& file);

// A failed call's status, which carries the diagnostics, and back. `status` must not be OK.
grpc::Status StatusOf(const Error& error);
Error ErrorOf(const grpc::Status& status);

// The exception that is being handled, as an Error.
Error CurrentError();

// Bytes that are equal for equal messages, in one build of the program.
std::string Canonical(const google::protobuf::Message& message);

}  // namespace ingot::wire
