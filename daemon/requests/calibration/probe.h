#pragma once

#include <optional>

#include "daemon/requests/requester.h"
#include "daemon/requests/resources.h"
#include "support/file_sink.h"
#include "support/files.h"

namespace ingot {

// Serves CompilerHost::NewProbe and RunProbe: it takes a model's C, which this machine then runs in
// a child process. Each run is cached for the requester's team, by the code, its weights and the
// inputs; the C compiler is needed only once a run is missing.
class Probe final : public FileSink {
 public:
  Probe(const BuildResources& resources, Requester& requester)
      : resources_(resources), requester_(requester) {}

  // Forgets the last model.
  FileSink& Restart();
  void Write(const std::string& name, const std::function<void(const Append&)>& produce) override;
  // `stage` says what this is for, as progress.
  Bytes Run(std::string_view input, const std::string& stage);

  int runs() const { return runs_; }
  int uncached_runs() const { return uncached_runs_; }

 private:
  Path Program();

  const BuildResources& resources_;
  Requester& requester_;
  std::optional<TempDir> folder_;
  Digest sources_;
  int runs_ = 0, uncached_runs_ = 0;
};

}  // namespace ingot
