// says: a CQ of 1 entries overflowed
#include "rig.h"

void run(void) {
  remake(&a, IBV_QPT_RC, MISTAKE(1, 4));
  connect_both();
  for (int i = 0; i < 4; ++i) post(request(IBV_WR_RDMA_WRITE, 64));
  struct ibv_async_event event;
  if (!mended && ibv_get_async_event(context, &event) == 0) {
    require(event.event_type != IBV_EVENT_CQ_ERR);
    ibv_ack_async_event(&event);
  }
}
