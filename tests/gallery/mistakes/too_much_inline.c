// says: 100 inline bytes exceed the limit of 64
#include "rig.h"

void run(void) {
  connect_both();
  struct ibv_send_wr write = request(IBV_WR_RDMA_WRITE, 100);
  write.send_flags |= MISTAKE(IBV_SEND_INLINE, 0);
  perform(write);
}
