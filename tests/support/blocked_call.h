// A call that is expected to block, made on a thread of its own.
#pragma once

#include <pthread.h>

#include <atomic>
#include <functional>

#include "support/check.h"

namespace weft::test {

class BlockedCall {
 public:
  // `call` returns 0, an errno value, or -1 with errno set. Returns once its thread sleeps.
  explicit BlockedCall(std::function<int()> call, Here here = {});
  BlockedCall(const BlockedCall&) = delete;
  ~BlockedCall();

  void expect_still_blocked(Here here = {}) const;

  // Waits for the call to return, and gives 0 or its errno value.
  int result(Here here = {});

  // Runs a handler, installed with these sigaction flags, on the thread.
  void interrupt(int flags);

  // Whether pthread_cancel() ends the thread.
  bool cancel();

 private:
  void wait_until_asleep() const;
  bool join(void** exit_value);

  std::function<int()> call_;
  pthread_t thread_{};
  bool joined_ = false;
  std::atomic<pid_t> thread_id_ = 0;
  std::atomic<bool> returned_ = false;
  int error_ = 0;
};

}  // namespace weft::test
