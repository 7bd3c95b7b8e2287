#include "support/lanes.h"

#include <atomic>
#include <thread>

#include "support/objects.h"

namespace weft::test {

void leave_first_lane(ibv_cq* cq) {
  constexpr unsigned kTurns = 72;
  // Threads that have ended lend their identities to new ones, so this varies the lane.
  static std::atomic<unsigned> calls{0};
  const unsigned mover = ++calls % 2;

  ibv_cq* const bystander = own(ibv_create_cq(cq->context, 1, nullptr, nullptr, 0));
  Barrier turn_ends(2);
  const auto take_turns = [&](unsigned player) {
    for (unsigned turn = 0; turn < kTurns; ++turn) {
      if (turn % 2 == player) {
        if (player == mover) ibv_poll_cq(cq, 0, nullptr);
        ibv_poll_cq(bystander, 0, nullptr);  // Both poll it, so it is nobody's to take away.
      }
      turn_ends.arrive_and_wait();
    }
  };
  {
    const std::jthread first(take_turns, 0);
    const std::jthread second(take_turns, 1);
  }
  must(destroy(bystander));
}

}  // namespace weft::test
