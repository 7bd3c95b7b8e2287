// says: are not an aligned 8-byte word
#include "rig.h"

void run(void) {
  connect_both();
  struct ibv_send_wr add = request(IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
  add.wr.atomic.remote_addr = (uintptr_t)b.buffer + MISTAKE(4, 8);
  add.wr.atomic.rkey = b.mr->rkey;
  perform(add);
}
