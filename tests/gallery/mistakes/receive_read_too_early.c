// flags: --strict
// says: the message is not there
#include <stdio.h>

#include "rig.h"

void run(void) {
  connect_both();
  a.buffer[0] = 42;
  post_receive(&b, 64);
  perform(request(IBV_WR_SEND, 64));
  if (mended) await(&b);
  if (b.buffer[0] != 42) puts("the message is not there");
  require(b.buffer[0] == 42);
}
