#pragma once

#include <sys/types.h>

#include <string>

#include "client/cli/subcommand.h"
#include "ingot/v1/tuning.pb.h"

namespace ingot::cli {

// Lends one of this machine's devices to a tuning job that has none. The worker is a process of its
// own, `ingot tune lend`, which outlives this one and ends with the job.
class LocalLender {
 public:
  // An empty `device` is the host if it runs the job's target, and else QEMU.
  LocalLender(Context& context, std::string device)
      : context_(context), device_(std::move(device)) {}

  // For each state of the running job. Throws if the worker has failed.
  void Serve(const v1::TuningJob& job);

 private:
  // Whether the worker still runs.
  bool CheckOnWorker();

  Context& context_;
  const std::string device_;
  pid_t worker_ = 0;
  FileDescriptor output_;
};

}  // namespace ingot::cli
