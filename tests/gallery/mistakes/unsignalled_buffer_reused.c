// flags: --strict
// says: strict [send-buffer] QP * of a write (wr_id 0x7) were changed
#include "rig.h"

void run(void) {
  connect_both();
  struct ibv_send_wr write = request(IBV_WR_RDMA_WRITE, 64);
  write.wr_id = 7;
  write.send_flags = MISTAKE(0, IBV_SEND_INLINE);
  require(post(write) == 0);
  a.buffer[10] = 1;
  perform(request(IBV_WR_RDMA_WRITE, 64));
}
