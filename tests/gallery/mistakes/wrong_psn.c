// only: shared memory
// says: it has PSN 0x2000, but QP * expects 0x1000
#include "rig.h"

void run(void) {
  struct ibv_qp_attr link = link_to(&b);
  link.sq_psn = MISTAKE(0x2000, kPsn);
  bring_up(&a, link, IBV_QPS_RTS);
  bring_up(&b, link_to(&a), IBV_QPS_RTS);
  perform(request(IBV_WR_RDMA_WRITE, 64));
}
