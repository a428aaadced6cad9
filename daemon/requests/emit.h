#pragma once

// What `--emit` can add to a compile's C sources. A new kind is one row in emit.cc.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "cache/block_files.h"
#include "daemon/requests/requester.h"
#include "daemon/requests/resources.h"
#include "driver/compiler.h"
#include "ingot/v1/compiler.pb.h"

namespace ingot {

class CachingHost;

// A build's output files, stored as they are written.
class OutputFiles : public FileSink {
 public:
  OutputFiles(cache::Store& store, Requester& requester)
      : whole_(store, requester.team()),
        in_blocks_(store, requester.team()),
        requester_(requester) {}

  void Write(const std::string& name, const std::function<void(const Append&)>& produce) override;
  void WriteBlocks(const std::string& name,
                   const std::function<void(BlockWriter&)>& produce) override;
  // A file that holds the output `body`, whose blocks are neither stored nor hashed again.
  void WriteAround(const std::string& name, std::string_view head, const std::string& body,
                   std::string_view tail);
  const std::map<std::string, cache::StoredFile>& all() const { return files_; }

 private:
  const cache::TeamFiles whole_;
  const cache::BlockFiles in_blocks_;
  Requester& requester_;
  std::map<std::string, cache::StoredFile> files_;
};

// A finished compile, to which a kind adds.
struct EmitContext {
  const BuildResources& resources;
  Requester& requester;
  const v1::CompileOptions& options;
  CompilerResult& compiled;  // A kind may add diagnostics, and fields to the report.
  OutputFiles& outputs;
  v1::Work& work;
  const Bytes& model;
  CachingHost& host;  // Knows which other files the model named.
};

struct EmitKind {
  std::string_view name;
  // What else its files depend on, such as a tool's version. Called for every request, before the
  // cache is asked, so it must be quick. Throws if the kind cannot be made. May be null.
  std::string (*identity)(const BuildResources&, const v1::CompileOptions&) = nullptr;
  // Null if the compiler itself writes the kind's files.
  void (*emit)(const EmitContext&) = nullptr;
};

// The kinds that `options` ask for, in the order in which to make them.
std::vector<const EmitKind*> EmitKindsOf(const v1::CompileOptions& options);

std::vector<std::string> BuiltInEmitKinds();
// The other kinds that `options` ask for, which external back ends must make.
std::vector<std::string> ExternalEmitKinds(const v1::CompileOptions& options);

}  // namespace ingot
