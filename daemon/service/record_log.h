#pragma once

// Every team's tuning records as one log: for backups, and for the daemons that follow this one.

#include <atomic>
#include <cstdint>
#include <string>

#include "daemon/records/store.h"
#include "daemon/service/forwarding.h"
#include "support/ticker.h"

namespace ingot {

// Keeps a copy of the coordinator's records, so that compiles here use them, and go on doing so
// while it is down. It asks for news every second.
class RecordFollower {
 public:
  RecordFollower(const CoordinatorLink& coordinator, tuning::RecordStore& records);
  ~RecordFollower() { stopping_ = true; }

  // Whether the last attempt brought the copy up to date.
  bool is_current() const { return current_; }

 private:
  void CatchUp();
  // Returns whether there may be more.
  bool CopyPage();

  const CoordinatorLink& coordinator_;
  tuning::RecordStore& records_;
  // The last record copied. If the log no longer has it there, the coordinator was restored or
  // replaced, and the log is read again from its start; adding a record twice does nothing.
  v1::StoredRecord last_;
  std::string last_failure_;
  std::atomic<bool> current_ = false;
  std::atomic<bool> stopping_ = false;
  const Ticker ticker_;
};

}  // namespace ingot
