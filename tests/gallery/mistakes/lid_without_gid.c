// flags: --strict
// says: strict [no-gid] pid * gives an address with no GID
#include "rig.h"

void run(void) {
  struct ibv_qp_attr link = link_to(&b);
  link.ah_attr.dlid = 1;
  link.ah_attr.is_global = MISTAKE(0, 1);
  bring_up(&a, link, IBV_QPS_RTS);
  bring_up(&b, link_to(&a), IBV_QPS_RTS);
  perform(request(IBV_WR_RDMA_WRITE, 64));
}
