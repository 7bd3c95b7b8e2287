// says: is refused with EINVAL: QP * is in RTR, and sends need RTS
#include "rig.h"

void run(void) {
  bring_up(&a, link_to(&b), MISTAKE(IBV_QPS_RTR, IBV_QPS_RTS));
  bring_up(&b, link_to(&a), IBV_QPS_RTS);
  perform(request(IBV_WR_RDMA_WRITE, 64));
}
