// says: ibv_alloc_dm fails with ENOMEM: the device has 1048576 bytes of device memory, and 700000
#include "rig.h"

void run(void) {
  struct ibv_alloc_dm_attr size = {.length = 700000};
  struct ibv_dm* first = ibv_alloc_dm(context, &size);
  if (mended) ibv_free_dm(first);
  struct ibv_dm* second = ibv_alloc_dm(context, &size);
  require(second != NULL);
  ibv_free_dm(MISTAKE(first, second));
}
