#pragma once

#include <map>
#include <optional>
#include <string>

#include "cache/block_files.h"
#include "daemon/requests/requester.h"
#include "daemon/requests/resources.h"
#include "daemon/requests/tuning_source.h"
#include "driver/compiler.h"
#include "ingot/v1/compiler.pb.h"

namespace ingot {

class CachingHost;

// One model with one set of options, through the cache. For one thread at a time; any number of
// builds may run at once, and equal ones share one run of the compiler.
//
// A result's key holds every file that the compile read. Which files those are (ONNX external
// data) only the compiler knows, so their paths are stored under the key of the request alone.
class Build {
 public:
  // `resources` and `requester` must outlive this object.
  Build(const BuildResources& resources, Requester& requester, v1::File model,
        v1::CompileOptions options);

  // Never throws for a refused model or option: the result then holds the errors. Throws
  // `overloaded`; and `cancelled` and `protocol-error`, after which nobody waits for a result.
  v1::CompileResult Run(const v1::Details& details);

  // Names each of the result's outputs by the SHA-256 of its bytes, and not by its pieces.
  void NameWhole(v1::CompileResult& result);

  // The output of Run with this digest, or nothing if there is none. A cached result's files are
  // not looked at until now; if one has been lost, the compile runs again, to the same bytes.
  std::optional<cache::StoredFile> Output(const std::string& sha256);

 private:
  v1::CompileResult ResultOrRefusal(const v1::Details& details);
  v1::CompileResult FindOrCompile(bool with_details);
  std::optional<v1::CompileResult> FindResult(bool with_details);
  // Gets every file that the request names, and returns the model.
  Bytes LoadInputs(CachingHost& host);
  v1::CompileResult Compile(const Bytes& model, CachingHost& host);
  std::string ToolsIdentity() const;
  // Layers and kernels are stored apart, so that a plain hit reads little.
  void StoreResult(const LocatedFiles& files_read, const v1::CompileResult& result,
                   const v1::CompileResult& details);
  std::string BuildId(const LocatedFiles& files_read) const;
  cache::Key ResultKey(const LocatedFiles& files_read) const;
  cache::Key KeyOfRequest(std::string_view kind) const;
  // Makes this the last compile of its name, and explains `kernels` by the one before, if asked.
  void UpdateHistory(bool explain, v1::CompileResult& result);

  const BuildResources& resources_;
  Requester& requester_;
  const cache::TeamFiles files_;
  const v1::File model_;
  v1::CompileOptions options_;
  std::optional<TuningSource> schedules_;

  std::string tools_;
  Digest request_;  // Of the team, the model, the options and the tools.
  cache::Key result_key_;
  cache::Key details_key_;
  struct KnownOutput {
    v1::File name;  // As it is stored.
    std::optional<cache::StoredFile> file;
  };
  std::map<std::string, KnownOutput> outputs_;  // By each digest that names it.
};

struct FinishedBuild {
  std::string name, target;
  std::map<std::string, cache::Blob> files;  // By path.
};

// The outputs behind a CompileResult's `build_id`. Throws `missing-file` if the team has no such
// build, or if some of it has been evicted.
FinishedBuild FindBuild(cache::Store& store, const std::string& team, const std::string& build_id);

}  // namespace ingot
