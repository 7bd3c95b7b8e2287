// says: the message has at least 100 bytes, and the receive holds 64
#include "rig.h"

void run(void) {
  connect_both();
  post_receive(&b, MISTAKE(64, 100));
  perform(request(IBV_WR_SEND, 100));
}
