#pragma once

#include <functional>
#include <list>
#include <set>
#include <string>
#include <vector>

#include "client/cli/local_files.h"
#include "client/cli/pieced_outputs.h"
#include "ingot/v1/compiler.pb.h"
#include "support/own_files.h"
#include "wire/transfer.h"

namespace ingot::cli {

// Makes these folders, and keeps other compiles out of them for as long as the result lives.
// `checkpoint` is called while it waits.
std::vector<FileDescriptor> LockFolders(const std::vector<Path>& folders,
                                        const std::function<void()>& checkpoint);

// Brings the files of one name in an output folder up to date with a result. Nothing there changes
// before Commit, so a failure leaves the earlier output whole.
class OutputFolder {
 public:
  OutputFolder(Path folder, std::string name, const OwnFiles& own_files);

  // Downloads what the folder lacks. Throws if a file is in the way that must stay.
  void Stage(const v1::CompileResult& result, wire::TransferLink& link);
  // Whether Commit would replace an earlier compile's files.
  bool replaces_earlier() const { return has_changes() && !earlier_.empty(); }
  // Replaces the files that differ, and removes those that only the earlier report lists. Returns
  // the paths of the replaced files.
  std::vector<std::string> Commit(InputTime inputs_read);

 private:
  struct StagedFile {
    StagedFile(const Path& folder, std::string name) : path(std::move(name)), file(folder / path) {}

    std::string path;
    AtomicFile file;
    FileSummary summary;
  };

  bool has_changes() const { return !staged_.empty() || pieced_.has_changes(); }
  void Download(const v1::Output& output, wire::TransferLink& link);
  // Whether an earlier compile of this name wrote the file.
  bool IsEarlierOutput(const std::string& path) const;

  const Path folder_;
  const std::string name_;
  const OwnFiles& own_files_;
  const std::set<std::string> earlier_;  // What the earlier report lists.
  std::set<std::string> paths_;
  std::list<StagedFile> staged_;
  PiecedOutputs pieced_;
};

}  // namespace ingot::cli
