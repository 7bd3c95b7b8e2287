#include "os/random.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "os/error.h"

namespace weft::os {

uint64_t unpredictable_number() {
  uint64_t number = 0;
  while (syscall(SYS_getrandom, &number, sizeof number, 0) < 0) {
    if (errno != EINTR) fail_with_errno("get random bytes");
  }
  return number;
}

}  // namespace weft::os
