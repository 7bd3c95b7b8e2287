// says: ibv_create_qp failed with EINVAL: inline data is at most 1024 bytes, not 4096
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

void run(void) {
  if (fork() != 0) {  // A process that has made a QP is taken to be searching for the limit.
    int status = 0;
    return require(wait(&status) > 0 && status == 0);
  }
  struct ibv_cq* cq = ibv_create_cq(context, 4, NULL, NULL, 0);
  struct ibv_qp_init_attr shape = {
      .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, MISTAKE(4096, 64)}, .qp_type = IBV_QPT_RC};
  struct ibv_pd* pd = ibv_alloc_pd(context);
  struct ibv_qp* qp = ibv_create_qp(pd, &shape);
  if (qp != NULL) ibv_destroy_qp(qp);
  ibv_destroy_cq(cq);
  exit(qp == NULL);
}
