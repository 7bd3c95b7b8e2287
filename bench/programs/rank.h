// One process of a job whose processes talk over RC queue pairs, through the standard verbs alone.
#pragma once

#include <functional>
#include <vector>

#include "verbs_calls.h"

namespace weft::bench {

class Rank {
 public:
  static constexpr uint32_t kLargestMessage = 65536;

  // Runs `body` in each of `ranks` new processes, and waits for them. Throws if one fails.
  static void launch(size_t ranks, size_t qps_per_peer, const std::function<void(Rank&)>& body);

  size_t index() const { return index_; }
  void barrier() const;

  // Collective: makes and connects every QP.
  void connect();

  // These use the first QP to `peer`. Only every few sends are signalled, as in perftest.
  void post_receive(size_t peer);
  void post_send(size_t peer, uint32_t bytes);

  enum class Wait : bool { kPolling, kSleeping };
  void await_receive(Wait how);

 private:
  struct Meeting;

  Rank(Meeting& meeting, size_t index);
  ibv_qp* first_qp(size_t peer) const;
  bool poll_receive();

  Meeting& meeting_;
  size_t index_;
  std::vector<char> buffer_;
  std::vector<unsigned> sends_;  // By peer.
  Device device_;
  api::Pd pd_;
  api::Mr region_;
  api::CompChannel channel_;
  api::Cq cq_;
  std::vector<api::Qp> qps_;  // By peer, then by number; empty for this rank itself.
  ibv_gid gid_;
};

}  // namespace weft::bench
