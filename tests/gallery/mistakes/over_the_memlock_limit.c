// flags: --strict
// says: strict [memlock] pid * has registered 16 KiB, over its memlock limit of 12 KiB
#include <sys/resource.h>

#include "rig.h"

void run(void) {
  const rlim_t page = 4096;
  const struct rlimit limit = {MISTAKE(3, 4) * page, 4 * page};
  require(setrlimit(RLIMIT_MEMLOCK, &limit) == 0);
  ibv_dereg_mr(ibv_reg_mr(a.pd, a.buffer, 2 * page, 0));
}
