// says: refused a write from its peer: 4000 bytes at * end 96 bytes past the 4000 bytes
// says: failed with "remote access error"
#include "rig.h"

void run(void) {
  connect_both();
  struct ibv_send_wr write = request(IBV_WR_RDMA_WRITE, kBufferBytes);
  write.wr.rdma.remote_addr += MISTAKE(96, 0);
  perform(write);
}
