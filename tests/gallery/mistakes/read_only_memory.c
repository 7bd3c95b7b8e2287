// says: ibv_reg_mr fails with EFAULT: the 6 bytes at * are not all mapped and writable
#include "rig.h"

void run(void) {
  struct ibv_mr* region = ibv_reg_mr(a.pd, "hello", 6, MISTAKE(IBV_ACCESS_LOCAL_WRITE, 0));
  require(region != NULL && ibv_dereg_mr(region) == 0);
}
