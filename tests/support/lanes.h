// weft gives a thread a lane of its own once it keeps meeting another. This stages such meetings.
#pragma once

#include <infiniband/verbs.h>
#include <pthread.h>

namespace weft::test {

// std::barrier yields before it sleeps, which on a busy machine loses a time slice each time.
class Barrier {
 public:
  explicit Barrier(unsigned threads) { pthread_barrier_init(&barrier_, nullptr, threads); }
  Barrier(const Barrier&) = delete;
  Barrier& operator=(const Barrier&) = delete;
  ~Barrier() { pthread_barrier_destroy(&barrier_); }

  void arrive_and_wait() { pthread_barrier_wait(&barrier_); }

 private:
  pthread_barrier_t barrier_{};
};

// Takes a CQ, with all that is tied to it, out of the first lane. No completion is taken.
void leave_first_lane(ibv_cq* cq);

// If this is set, that is done for each QP that a Side makes.
inline bool sides_leave_first_lane = false;

}  // namespace weft::test
