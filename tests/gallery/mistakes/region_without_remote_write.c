// says: does not grant IBV_ACCESS_REMOTE_WRITE
#include "rig.h"

void run(void) {
  register_again(&b, MISTAKE(IBV_ACCESS_LOCAL_WRITE, kAllAccess));
  connect_both();
  perform(request(IBV_WR_RDMA_WRITE, 64));
}
