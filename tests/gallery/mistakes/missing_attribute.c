// says: taking a RC QP from RESET to INIT also needs IBV_QP_ACCESS_FLAGS
#include "rig.h"

void run(void) {
  struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT, .port_num = 1};
  const int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | MISTAKE(0, IBV_QP_ACCESS_FLAGS);
  require(ibv_modify_qp(a.qp, &init, mask) == 0);
}
