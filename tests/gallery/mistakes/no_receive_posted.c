// says: the peer had no receive posted, and rnr_retry is 2
#include "rig.h"

void run(void) {
  connect_both();
  if (mended) post_receive(&b, 64);
  perform(request(IBV_WR_SEND, 64));
}
