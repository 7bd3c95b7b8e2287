#include "rank.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "os/error.h"

namespace weft::bench {
namespace {

constexpr uint32_t kQueueDepth = 16;
constexpr unsigned kSendsPerSignal = 4;

// Memory that stays shared with children of fork(), until the process exits.
template <class Item>
Item* shared_array(size_t count) {
  void* memory = mmap(nullptr, count * sizeof(Item), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) os::fail_with_errno("map shared memory");
  return static_cast<Item*>(memory);
}

}  // namespace

struct Rank::Meeting {
  size_t ranks;
  size_t qps_per_peer;
  pthread_barrier_t* barrier = shared_array<pthread_barrier_t>(1);
  uint32_t* qpns = shared_array<uint32_t>(ranks * ranks * qps_per_peer);

  uint32_t& qpn(size_t owner, size_t peer, size_t number) const {
    return qpns[(owner * ranks + peer) * qps_per_peer + number];
  }
};

void Rank::launch(size_t ranks, size_t qps_per_peer, const std::function<void(Rank&)>& body) {
  Meeting meeting{ranks, qps_per_peer};
  pthread_barrierattr_t between_processes;
  pthread_barrierattr_init(&between_processes);
  pthread_barrierattr_setpshared(&between_processes, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(meeting.barrier, &between_processes, static_cast<unsigned>(ranks));

  for (size_t index = 0; index < ranks; ++index) {
    if (os::check(fork(), "fork") != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    Rank rank(meeting, index);
    body(rank);
    rank.barrier();
    _exit(0);
  }
  for (int status = 0; wait(&status) > 0;) {
    if (status != 0) os::fail(EIO, "a rank ended with wait status {}", status);
  }
}

Rank::Rank(Meeting& meeting, size_t index)
    : meeting_(meeting),
      index_(index),
      buffer_(2 * kLargestMessage),
      sends_(meeting.ranks),
      device_(open_first_device()),
      pd_(made(ibv_alloc_pd(device_.get()), "allocate a protection domain")),
      region_(
          made(ibv_reg_mr(pd_.get(), buffer_.data(), buffer_.size(), int{IBV_ACCESS_LOCAL_WRITE}),
               "register memory")),
      channel_(made(ibv_create_comp_channel(device_.get()), "create a channel")),
      cq_(made(ibv_create_cq(device_.get(), static_cast<int>(2 * kQueueDepth * meeting.ranks),
                             nullptr, channel_.get(), 0),
               "create a CQ")),
      qps_(meeting.ranks * meeting.qps_per_peer),
      gid_(first_gid(device_)) {}

void Rank::barrier() const { pthread_barrier_wait(meeting_.barrier); }

void Rank::connect() {
  const size_t per_peer = meeting_.qps_per_peer;
  for (size_t i = 0; i < qps_.size(); ++i) {
    if (i / per_peer == index_) continue;
    ibv_qp_init_attr attributes{.send_cq = cq_.get(),
                                .recv_cq = cq_.get(),
                                .cap = {kQueueDepth, kQueueDepth, 1, 1, 0},
                                .qp_type = IBV_QPT_RC};
    qps_[i].reset(made(ibv_create_qp(pd_.get(), &attributes), "create a QP"));
    meeting_.qpn(index_, i / per_peer, i % per_peer) = qps_[i]->qp_num;
  }
  barrier();
  for (size_t i = 0; i < qps_.size(); ++i) {
    if (qps_[i]) connect_qp(qps_[i].get(), gid_, meeting_.qpn(i / per_peer, index_, i % per_peer));
  }
  barrier();
}

ibv_qp* Rank::first_qp(size_t peer) const { return qps_[peer * meeting_.qps_per_peer].get(); }

void Rank::post_receive(size_t peer) {
  ibv_sge piece{reinterpret_cast<uintptr_t>(&buffer_[kLargestMessage]), kLargestMessage,
                region_->lkey};
  ibv_recv_wr request{.sg_list = &piece, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  succeed(ibv_post_recv(first_qp(peer), &request, &refused), "post a receive");
}

void Rank::post_send(size_t peer, uint32_t bytes) {
  ibv_sge piece{reinterpret_cast<uintptr_t>(buffer_.data()), bytes, region_->lkey};
  ibv_send_wr request{.sg_list = &piece, .num_sge = 1, .opcode = IBV_WR_SEND};
  if (++sends_[peer] % kSendsPerSignal == 0) request.send_flags = IBV_SEND_SIGNALED;
  ibv_send_wr* refused = nullptr;
  succeed(ibv_post_send(first_qp(peer), &request, &refused), "post a send");
}

bool Rank::poll_receive() {
  for (ibv_wc completion{}; os::check(ibv_poll_cq(cq_.get(), 1, &completion), "poll") == 1;) {
    if (completion.status != IBV_WC_SUCCESS) {
      os::fail(EIO, "a request failed: {}", ibv_wc_status_str(completion.status));
    }
    if (completion.opcode == IBV_WC_RECV) return true;
  }
  return false;
}

void Rank::await_receive(Wait how) {
  while (!poll_receive()) {
    if (how == Wait::kPolling) continue;
    succeed(ibv_req_notify_cq(cq_.get(), 0), "arm the CQ");
    if (poll_receive()) return;
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    os::check(ibv_get_cq_event(channel_.get(), &cq, &context), "wait for an event");
    ibv_ack_cq_events(cq, 1);
  }
}

}  // namespace weft::bench
