// says: "local protection error": in its own buffer, key * belongs to another protection domain
#include "rig.h"

void run(void) {
  connect_both();
  struct ibv_send_wr write = request(IBV_WR_RDMA_WRITE, 64);
  write.sg_list->lkey = MISTAKE(b.mr, a.mr)->lkey;
  perform(write);
}
