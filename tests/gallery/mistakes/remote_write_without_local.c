// says: ibv_reg_mr fails with EINVAL: remote write and atomic access need IBV_ACCESS_LOCAL_WRITE
#include "rig.h"

void run(void) {
  const int access = IBV_ACCESS_REMOTE_WRITE | MISTAKE(0, IBV_ACCESS_LOCAL_WRITE);
  struct ibv_mr* region = ibv_reg_mr(a.pd, a.buffer, 64, access);
  require(region != NULL && ibv_dereg_mr(region) == 0);
}
