// only: shared memory
// says: is in INIT, and must reach RTR before anything is sent to it
#include "rig.h"

void run(void) {
  bring_up(&a, link_to(&b), IBV_QPS_RTS);
  bring_up(&b, link_to(&a), MISTAKE(IBV_QPS_INIT, IBV_QPS_RTR));
  perform(request(IBV_WR_RDMA_WRITE, 64));
}
