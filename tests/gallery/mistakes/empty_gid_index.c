// says: ibv_modify_qp fails with EINVAL: sgid_index is 63, and that GID is empty
#include "rig.h"

void run(void) {
  struct ibv_qp_attr link = link_to(&b);
  link.ah_attr.grh.sgid_index = MISTAKE(63, 0);
  bring_up(&a, link, IBV_QPS_RTS);
}
