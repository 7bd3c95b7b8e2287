// The one lock over everything but the data path, and state that a forked child must not inherit.
//
// Locks are taken in this order: control, a completion channel, a completion queue's waiters, its
// entries, a domain's windows, a work queue, the handle table.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "api/common/com/status.h"
#include "os/thread.h"

namespace weft::api {

// Differs between a process and the children that it forks from now on.
unsigned process_generation();

// The process's one `State`, which is never destroyed. A forked child has none of the threads that
// served its parent's, and may have inherited it half changed, so it starts a new one.
template <class State>
State& per_process() {
  struct Instance {
    unsigned generation = process_generation();
    State state;
  };
  static std::atomic<Instance*> current;
  Instance* seen = current.load();
  if (seen && seen->generation == process_generation()) return seen->state;
  auto fresh = std::make_unique<Instance>();
  if (current.compare_exchange_strong(seen, fresh.get())) seen = fresh.release();
  return seen->state;
}

// Recursive, since dropping the last reference to an object destroys it wherever that happens.
class ControlLock {
 public:
  ControlLock();

 private:
  os::NoCancellation no_cancellation_;
  std::lock_guard<std::recursive_mutex> lock_;
};

// guarded(), under the control lock.
HRESULT controlled(const char* call, Body body);

}  // namespace weft::api
