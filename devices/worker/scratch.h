#pragma once

#include "support/files.h"

namespace ingot {

// One folder for all of a worker's scratch files, which hold weights. TMPDIR names it while this
// lives. However the worker ends, a process of its own then removes it; if that is killed too, the
// next worker does. Make it before any thread starts.
class WorkerScratch {
 public:
  WorkerScratch();

 private:
  FileDescriptor lifeline_;
  FileDescriptor lock_;
  Path parent_ = SystemTempFolder();
  TempDir folder_{parent_};
};

}  // namespace ingot
