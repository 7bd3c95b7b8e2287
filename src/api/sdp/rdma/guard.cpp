#include "api/sdp/rdma/guard.h"

#include <pthread.h>
#include <sched.h>

#include <cerrno>
#include <mutex>

#include "os/thread.h"

namespace weft::sdp {
namespace {

constinit std::mutex the_lock;
constinit std::atomic<int> contenders{0};

}  // namespace

Guard::~Guard() {
  unlock();
  unblock_signals();
}

void Guard::lock() {
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
  held_ = true;
  if (the_lock.try_lock()) return;
  const int saved_errno = errno;
  ++contenders;
  bool taken = false;
  for (int tries = 0; tries < 100 && !(taken = the_lock.try_lock()); ++tries) os::cpu_relax();
  if (!taken) the_lock.lock();
  --contenders;
  errno = saved_errno;
}

void Guard::postpone(Wake wake) {
  wake_count_ < wakes_.size() ? void(wakes_[wake_count_++] = wake) : wake();
}

void Guard::unlock_and_wake() {
  if (wake_count_ == 0) return the_lock.unlock();
  const auto wakes = wakes_;
  const size_t count = std::exchange(wake_count_, 0);
  the_lock.unlock();
  for (size_t i = 0; i < count; ++i) wakes[i]();
}

void Guard::unlock() {
  unlock_and_wake();
  held_ = false;
  pthread_setcancelstate(cancel_state_, nullptr);
}

void Guard::pause() {
  if (contenders.load(std::memory_order_relaxed) == 0 && wake_count_ == 0) return os::cpu_relax();
  unlock_and_wake();
  sched_yield();
  ++contenders;
  the_lock.lock();
  --contenders;
}

void Guard::block_signals() {
  if (blocking_) return;
  sigset_t all;
  sigfillset(&all);
  // A fault while these are blocked would kill the program, whatever handler it has.
  for (const int fault : {SIGSEGV, SIGBUS, SIGSYS}) sigdelset(&all, fault);
  pthread_sigmask(SIG_BLOCK, &all, &program_mask_);
  blocking_ = true;
}

void Guard::unblock_signals() {
  if (!blocking_) return;
  blocking_ = false;
  const int saved_errno = errno;
  pthread_sigmask(SIG_SETMASK, &program_mask_, nullptr);
  errno = saved_errno;
}

void Guard::forget_contenders() {
  contenders = 0;
  wake_count_ = 0;
}

}  // namespace weft::sdp
