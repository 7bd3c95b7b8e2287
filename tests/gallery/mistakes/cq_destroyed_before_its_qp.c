// says: ibv_destroy_cq fails with EBUSY: it is still used by 2 other
#include "rig.h"

void run(void) {
  if (mended && ibv_destroy_qp(a.qp) == 0) a.qp = NULL;
  if (ibv_destroy_cq(a.cq) == 0) a.cq = NULL;
  require(a.cq == NULL);
}
