// says: is stale or mistyped: its region or window now has
#include "rig.h"

void run(void) {
  register_again(&b, kAllAccess | IBV_ACCESS_MW_BIND);
  connect_both();
  struct ibv_mw* window = ibv_alloc_mw(b.pd, IBV_MW_TYPE_1);
  const uint32_t before_binding = window->rkey;
  struct ibv_mw_bind bind = {.send_flags = IBV_SEND_SIGNALED,
                             .bind_info = {b.mr, (uintptr_t)b.buffer, 64, IBV_ACCESS_REMOTE_WRITE}};
  require(ibv_bind_mw(b.qp, window, &bind) == 0 && await(&b) == IBV_WC_SUCCESS);

  struct ibv_send_wr write = request(IBV_WR_RDMA_WRITE, 64);
  write.wr.rdma.rkey = MISTAKE(before_binding, window->rkey);
  perform(write);
  ibv_dealloc_mw(window);
}
