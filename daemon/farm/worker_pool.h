#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "cache/blob.h"
#include "codegen/target/target.h"
#include "ingot/v1/farm.pb.h"
#include "support/mutex.h"

// The devices that workers have lent, and who has the use of each.
//
// A worker's call adds it to the pool and delivers its replies. Whoever wants a device (a client's
// session, a tuning job) acquires a DeviceLease, and talks to the worker through that alone.
namespace ingot {

// Called several times a second during a wait. Throw from it to give up.
using FarmCheckpoint = std::function<void()>;

// The daemon's end of one worker's call. Thread-safe.
class LentDevice {
 public:
  // `send` returns false once the worker has gone. Throws if `hello` names an unknown target.
  LentDevice(std::string team, v1::Device hello,
             std::function<bool(const v1::DeviceRequest&)> send);

  // Hands a reply to the lease that it belongs to, waiting while that is behind with its reading.
  // Replies to earlier leases are dropped.
  void Deliver(v1::DeviceReply reply);
  // Does nothing if another message is on its way.
  void SendHeartbeat();

 private:
  friend class DeviceLease;
  friend class WorkerPool;

  bool Send(const v1::DeviceRequest& request);
  void Disconnect();

  const std::string team_;
  std::vector<Target> targets_;
  v1::Device info_;  // The daemon's own fields are guarded by the pool's mutex.

  absl::Mutex send_mutex_;
  std::function<bool(const v1::DeviceRequest&)> send_
      ABSL_GUARDED_BY(send_mutex_);  // Null once the call has ended.

  absl::Mutex mutex_;
  uint64_t lease_ ABSL_GUARDED_BY(mutex_) = 0;  // Zero while there is none.
  bool lost_ ABSL_GUARDED_BY(mutex_) = false;
  std::deque<v1::DeviceReply> replies_ ABSL_GUARDED_BY(mutex_);
};

class WorkerPool;

// The sole use of a device. Destroying it cancels what the worker is doing, and frees the device.
// For one thread at a time. Methods throw `worker-lost` once the worker has gone.
class DeviceLease {
 public:
  DeviceLease(const DeviceLease&) = delete;
  DeviceLease& operator=(const DeviceLease&) = delete;
  ~DeviceLease();

  const v1::Device& device() const { return info_; }

  // Has the worker build the models `load.names` of the output folder `files` into one program.
  // Once per lease. Throws the worker's failure.
  void Load(const std::map<std::string, cache::Blob>& files, const v1::LoadModels& load,
            const FarmCheckpoint& checkpoint);

  // An `input`, `select` or `run`. A `run` is answered by any `output`, then `ran` or `failure`.
  void Send(v1::DeviceRequest request);
  v1::DeviceReply Receive(const FarmCheckpoint& checkpoint);

 private:
  friend class WorkerPool;
  DeviceLease(WorkerPool& pool, std::shared_ptr<LentDevice> worker);
  [[noreturn]] void FailAsLost() const;

  WorkerPool& pool_;
  const std::shared_ptr<LentDevice> worker_;
  const v1::Device info_;
};

inline constexpr char kWorkerLost[] = "worker-lost";
inline constexpr char kNoDevice[] = "no-device";

// Which devices will do.
struct DeviceWish {
  std::string team;
  std::string label;  // Empty for any.
  Target target;
  // A further condition, if set. Called with the pool locked.
  std::function<bool(const v1::Device&)> accept;
};

// Thread-safe. Must outlive its leases.
class WorkerPool {
 public:
  // Returns the device as it is listed.
  v1::Device Add(const std::shared_ptr<LentDevice>& worker);
  // Afterwards, the worker's `send` is not called again.
  void Remove(const std::shared_ptr<LentDevice>& worker);

  std::vector<v1::Device> List(const std::string& team) const;
  // Those that would do, busy or not.
  std::vector<v1::Device> List(const DeviceWish& wish) const;

  // Waits for a suitable device, behind earlier callers whom it also suits. Throws `no-device` if
  // there is none, busy or not.
  std::unique_ptr<DeviceLease> Acquire(const DeviceWish& wish, const FarmCheckpoint& checkpoint);

  // Whether somebody waits for the device that `lease` holds.
  bool IsWanted(const DeviceLease& lease) const;

 private:
  friend class DeviceLease;
  using Queue = std::list<const DeviceWish*>;

  static bool Suits(const LentDevice& worker, const DeviceWish& wish);
  std::shared_ptr<LentDevice> FindFree(Queue::const_iterator place) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  [[noreturn]] void FailOnWish(const DeviceWish& wish) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Release(LentDevice& worker);

  mutable absl::Mutex mutex_;
  std::vector<std::shared_ptr<LentDevice>> workers_ ABSL_GUARDED_BY(mutex_);
  Queue waiting_ ABSL_GUARDED_BY(mutex_);
  uint64_t changes_ ABSL_GUARDED_BY(mutex_) = 0;  // Counts what may end a wait.
  int64_t last_id_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace ingot
