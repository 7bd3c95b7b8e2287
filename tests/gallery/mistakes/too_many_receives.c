// says: was refused with ENOMEM: all 4 receive slots were taken
#include "rig.h"

void run(void) {
  connect_both();
  for (int i = 0; i < MISTAKE(5, 4); ++i) require(post_receive(&b, 64) == 0);
}
