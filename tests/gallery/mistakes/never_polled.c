// says: is refused with ENOMEM: all 4 send slots of QP * are taken; poll
#include "rig.h"

void run(void) {
  connect_both();
  for (int i = 0; i < 5; ++i) {
    require(post(request(IBV_WR_RDMA_WRITE, 64)) == 0);
    if (mended) await(&a);
  }
}
