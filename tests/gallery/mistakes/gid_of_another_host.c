// says: 2001:db8::1 is on another host: name the interface
#include <arpa/inet.h>

#include "rig.h"

void run(void) {
  struct ibv_qp_attr link = link_to(&b);
  if (!mended) inet_pton(AF_INET6, "2001:db8::1", &link.ah_attr.grh.dgid);
  bring_up(&a, link, IBV_QPS_RTS);
}
