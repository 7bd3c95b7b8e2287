// hangs
// says: dropped a message, since no receive is posted
#include "rig.h"

void run(void) {
  remake(&a, IBV_QPT_UD, 16);
  remake(&b, IBV_QPT_UD, 16);
  connect_both();
  if (mended) post_receive(&b, 104);
  struct ibv_ah_attr way = link_to(&b).ah_attr;
  struct ibv_send_wr send = request(IBV_WR_SEND, 64);
  send.wr.ud.ah = ibv_create_ah(a.pd, &way);
  send.wr.ud.remote_qpn = b.qp->qp_num;
  send.wr.ud.remote_qkey = kQkey;
  perform(send);
  require(await(&b) == IBV_WC_SUCCESS);
  ibv_destroy_ah(send.wr.ud.ah);
}
