#include "runtime/lanes.h"

#include <algorithm>

#include "engine/context.h"
#include "engine/names.h"

namespace weft::runtime {

void Lanes::lock_others() noexcept {
  for (uint8_t index = 1; index < count_; ++index) lanes_[index]->progress.lock().mutex().lock();
  for (uint8_t index = 0; index < count_; ++index) lanes_[index]->set_holds_all(true);
  do_put_off();
}

void Lanes::unlock_others() noexcept {
  // Work in one lane can accept a link for another. This is bounded, as a peer may never stop.
  constexpr unsigned kPasses = 4;
  for (unsigned pass = 0; pass == 0 || (pass < kPasses && any_has_put_off()); ++pass) {
    do_put_off();
    for (uint8_t index = 0; index < count_; ++index) settle(*lanes_[index]);
  }
  first().set_holds_all(count_ == 1);
  for (uint8_t index = 1; index < count_; ++index) {
    lanes_[index]->set_holds_all(false);
    lanes_[index]->progress.lock().mutex().unlock();
  }
}

bool Lanes::any_has_put_off() const {
  return std::any_of(lanes_.begin(), lanes_.begin() + count_,
                     [](const Lane* lane) { return lane->has_put_off(); });
}

void Lanes::do_put_off() noexcept {
  for (uint8_t index = 0; index < count_; ++index) {
    Lane& lane = *lanes_[index];
    if (!lane.has_put_off()) continue;
    const os::NoCancellation no_cancellation;
    in_background([&] { lane.do_put_off(); });
    lane.progress.resume();
    settle_contest(lane);
  }
}

void Lanes::catch_up() {
  for (uint8_t index = 0; index < count_; ++index) lanes_[index]->progress.catch_up();
}

void Lanes::keep_to_first(engine::Device& device) {
  if (std::exchange(keeps_to_first_, true)) return;
  for (const engine::Context* context : device.contexts) {
    context->for_each<engine::Resident>(
        [this](engine::Resident& resident) { resident.move_group_to(first()); });
  }
}

void Lanes::settle_contest(Lane& lane) try {
  const engine::Lane::Contest contest = lane.take_contest();
  if (contest.cq == nullptr || keeps_to_first_ || contest.cq->group_is_polled_by(contest.rival))
    return;
  if (!os::descriptors_are_plentiful() || !shm_.flush_datagrams(lane)) return;
  Lane* const own = lane_for(contest.poller, lane);
  if (own == nullptr) return;
  contest.cq->move_group_to(*own);
  own->hand_to(contest.poller);
  lane.hand_to(contest.rival);
  os::log(os::LogLevel::kDebug, "a thread of {} takes its queues to lane {}",
          engine::this_process(), own->index());
} catch (const std::exception& error) {  // It is only slower to stay.
  os::log_line(os::LogLevel::kInfo, error.what());
}

Lane* Lanes::lane_for(os::ThreadId thread, const Lane& leaving) {
  Lane* empty = nullptr;
  for (uint8_t index = 0; index < count_; ++index) {
    Lane* const lane = lanes_[index];
    if (lane == &leaving) continue;
    if (lane->poller() == thread) return lane;
    if (empty == nullptr && lane->is_empty()) empty = lane;
  }
  return empty != nullptr || count_ == lanes_.size() ? empty : &open_lane();
}

Lane& Lanes::open_lane() {
  shm::Bell& bell = memory_.bells[count_];
  opened_[count_] =
      std::make_unique<Lane>(count_, work_, std::make_unique<FutexAlarm>(bell.thread_word), bell);
  Lane& lane = *opened_[count_];
  shm_.add_lane(lane);
  lane.progress.lock().mutex().lock();
  lane.progress.start_thread(nullptr, placement_);
  lanes_[count_++] = &lane;
  return lane;
}

}  // namespace weft::runtime
