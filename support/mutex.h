#pragma once

// Shared state names its absl::Mutex with ABSL_GUARDED_BY, and Clang's -Wthread-safety checks that.

#include <absl/synchronization/mutex.h>

#include <chrono>

#ifdef _GLIBCXX_TSAN
#include <sanitizer/tsan_interface.h>
#endif

namespace ingot {

// Debian's abseil would otherwise record every lock in one global graph, and abort on a cycle.
inline const bool kKeepsNoLockGraph =
    (absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore), true);

// Holds a mutex. Unlike absl::MutexLock it tells ThreadSanitizer so, which the system's abseil was
// not built to do.
class ABSL_SCOPED_LOCKABLE Lock {
 public:
  explicit Lock(absl::Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : mutex_(mutex) {
    mutex.Lock();
    NoteAcquired(mutex);
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() ABSL_UNLOCK_FUNCTION() {
    NoteReleased(mutex_);
    mutex_.Unlock();
  }

  // Lets go until `holds()` or for `wait`, and returns `holds()`. That may depend only on what the
  // mutex guards, and is called by whichever thread unlocks it, so nobody has to signal.
  template <typename Predicate>
  bool Await(const Predicate& holds,
             std::chrono::nanoseconds wait = std::chrono::nanoseconds::max()) const {
    const auto noted = [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS -> bool {
      NoteAcquired(mutex_);
      const bool result = holds();
      NoteReleased(mutex_);
      return result;
    };
    NoteReleased(mutex_);
    const bool result = mutex_.AwaitWithTimeout(
        absl::Condition(&noted), wait == std::chrono::nanoseconds::max() ? absl::InfiniteDuration()
                                                                         : absl::FromChrono(wait));
    NoteAcquired(mutex_);
    return result;
  }

#ifdef _GLIBCXX_TSAN
  static void NoteAcquired(absl::Mutex& mutex) { __tsan_acquire(&mutex); }
  static void NoteReleased(absl::Mutex& mutex) { __tsan_release(&mutex); }
#else
  static void NoteAcquired(absl::Mutex&) {}
  static void NoteReleased(absl::Mutex&) {}
#endif

 private:
  absl::Mutex& mutex_;
};

// Holds a mutex beside other readers.
class ABSL_SCOPED_LOCKABLE ReaderLock {
 public:
  explicit ReaderLock(absl::Mutex& mutex) ABSL_SHARED_LOCK_FUNCTION(mutex) : mutex_(mutex) {
    mutex.ReaderLock();
    Lock::NoteAcquired(mutex);
  }
  ReaderLock(const ReaderLock&) = delete;
  ReaderLock& operator=(const ReaderLock&) = delete;
  ~ReaderLock() ABSL_UNLOCK_FUNCTION() {
    Lock::NoteReleased(mutex_);
    mutex_.ReaderUnlock();
  }

 private:
  absl::Mutex& mutex_;
};

// Calls `action` under the mutex, unless another thread holds that.
template <typename Action>
void IfFree(absl::Mutex& mutex, const Action& action) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  if (!mutex.TryLock()) return;
  Lock::NoteAcquired(mutex);
  action();
  Lock::NoteReleased(mutex);
  mutex.Unlock();
}

}  // namespace ingot
