// says: 64 bytes at 0x10 start * bytes before the 4000 bytes
#include "rig.h"

void run(void) {
  connect_both();
  struct ibv_send_wr read = request(IBV_WR_RDMA_READ, 64);
  read.wr.rdma.remote_addr = MISTAKE(0, read.wr.rdma.remote_addr) + 16;
  perform(read);
}
