#pragma once

#include "daemon/backends/backend.h"
#include "daemon/requests/emit.h"

// The kinds of --emit that an external back end makes: all that the daemon does not make itself.
namespace ingot {

// Throws if one of them is not installed.
std::string ExternalIdentity(const BuildResources& resources, const v1::CompileOptions& options);
void EmitExternal(const EmitContext& context);

// Runs `compile` on the model, or on what Vela makes of it, which it then gets. If only Ingot's own
// importer stands in a vendor's way, the result is a warning and no C.
CompilerResult CompileBesideVendors(
    const EmitContext& context,
    const std::function<CompilerResult(const Bytes* other_model)>& compile);

// In a folder of its own, since its external data may have any name.
inline constexpr char kPreparedModel[] = "model/.model";

bool IsTflite(std::string_view model);
Backend RequireBackend(const BuildResources& resources, const std::string& kind);
// `shapes` is the JSON for that field.
std::string BackendRequest(const v1::CompileOptions& options, bool is_tflite,
                           std::string_view shapes);

}  // namespace ingot
