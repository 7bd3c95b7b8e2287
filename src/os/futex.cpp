#include "os/futex.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>

namespace weft::os {

void futex_wait_for(const FutexWord& word, uint32_t expected, Duration limit) {
  const timespec timeout = to_timespec(limit);
  const int saved_errno = errno;
  syscall(SYS_futex, &word, FUTEX_WAIT, expected, &timeout);
  errno = saved_errno;
}

bool futex_wait_like_read(const FutexWord& word, uint32_t expected) {
  // The C library makes its own cancellation points this way: nothing is held across the call.
  int type = 0;
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
  const long result = syscall(SYS_futex, &word, FUTEX_WAIT, expected, nullptr);
  pthread_setcanceltype(type, nullptr);
  return result == 0 || errno != EINTR;
}

void futex_wake_all(const FutexWord& word) { syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX); }

}  // namespace weft::os
