// only: shared memory
// says: there is no QP * in this fabric
#include "rig.h"

void run(void) {
  struct ibv_qp_attr link = link_to(&b);
  link.dest_qp_num += MISTAKE(100, 0);
  bring_up(&a, link, IBV_QPS_RTS);
  bring_up(&b, link_to(&a), IBV_QPS_RTS);
  perform(request(IBV_WR_RDMA_WRITE, 64));
}
