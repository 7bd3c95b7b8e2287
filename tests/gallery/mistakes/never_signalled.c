// says: is refused with ENOMEM: all 4 send slots of QP * hold unsignalled requests
#include "rig.h"

void run(void) {
  connect_both();
  for (int i = 1; i <= 8; ++i) {
    struct ibv_send_wr write = request(IBV_WR_RDMA_WRITE, 64);
    if (mended && i % 4 == 0) {
      perform(write);
    } else {
      write.send_flags = 0;
      require(post(write) == 0);
    }
  }
}
