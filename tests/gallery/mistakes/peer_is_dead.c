// only: shared memory
// says: the process that had QP * is gone
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

void run(void) {
  int ends[2];
  require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  struct ibv_qp_attr link = link_to(&a);
  const pid_t child = fork();
  if (child == 0) {
    struct side own = {.pd = ibv_alloc_pd(context)};
    remake(&own, IBV_QPT_RC, 16);
    bring_up(&own, link, IBV_QPS_RTS);
    require(write(ends[1], &own.qp->qp_num, sizeof(uint32_t)) > 0);
    pause();
  }
  require(read(ends[0], &link.dest_qp_num, sizeof(uint32_t)) > 0);
  bring_up(&a, link, IBV_QPS_RTS);

  if (mended) perform(request(IBV_WR_RDMA_WRITE, 0));
  kill(child, SIGKILL);
  waitpid(child, NULL, 0);
  if (!mended) perform(request(IBV_WR_RDMA_WRITE, 0));
}
