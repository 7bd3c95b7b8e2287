// says: refused a read from its peer: its QP's qp_access_flags (0x2)
#include "rig.h"

void run(void) {
  struct ibv_qp_attr link = link_to(&a);
  link.qp_access_flags = MISTAKE(IBV_ACCESS_REMOTE_WRITE, kAllAccess);
  bring_up(&b, link, IBV_QPS_RTS);
  bring_up(&a, link_to(&b), IBV_QPS_RTS);
  perform(request(IBV_WR_RDMA_READ, 64));
}
