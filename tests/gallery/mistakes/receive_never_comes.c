// hangs
// says: has waited 3 s for its peer, QP *, to post a receive
#include "rig.h"

void run(void) {
  struct ibv_qp_attr link = link_to(&b);
  link.rnr_retry = 7;
  bring_up(&a, link, IBV_QPS_RTS);
  bring_up(&b, link_to(&a), IBV_QPS_RTS);
  if (mended) post_receive(&b, 64);
  perform(request(IBV_WR_SEND, 64));
}
