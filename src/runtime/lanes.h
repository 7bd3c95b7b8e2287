// A process's lanes. It starts with one, and gains another whenever a thread that polls objects of
// its own keeps meeting other threads. Each has a lock, a progress thread and a bell.
#pragma once

#include <array>
#include <memory>

#include "runtime/progress.h"
#include "transport/shm/transport.h"

namespace weft::runtime {

class Lane final : public engine::Lane {
 public:
  Lane(uint8_t index, Work& work, std::unique_ptr<Alarm> alarm, shm::Bell& bell)
      : engine::Lane(index), progress(*this, work, std::move(alarm), bell) {}

  static Lane& of(const engine::Resident& resident) { return static_cast<Lane&>(resident.lane()); }

  Lane& locked() {
    progress.lock().lock();
    return *this;
  }

  // Locks the lane that `resident` is in, where it then stays.
  static Lane& lock_around(const engine::Resident& resident) {
    for (;;) {
      Lane& lane = of(resident).locked();
      if (&resident.lane() == &lane) [[likely]]
        return lane;
      lane.progress.lock().unlock();
    }
  }

  Progress progress;
};

class Lanes {
 public:
  // `first` is the lane that `shm` already has.
  Lanes(Lane& first, Work& work, shm::Transport& shm, shm::NodeMemory& memory)
      : work_(work), shm_(shm), memory_(memory), lanes_{&first} {}

  // Takes all the lanes, as everything but the data path does.
  void lock() {
    first().progress.lock().mutex().lock();
    lock_others();
  }
  void unlock() {
    unlock_others();
    first().progress.lock().mutex().unlock();
  }

  // The same, for one who holds the first.
  void lock_others() noexcept;
  void unlock_others() noexcept;

  // To be called after the program has posted or changed something in `lane`.
  void settle(Lane& lane) noexcept {
    in_background([&] { shm_.in(lane).settle(); });
    lane.progress.honour_deadlines();
  }

  // ---- Called with all the lanes.

  void catch_up();
  // Brings everything back to the first lane, for good. Some work is the whole process's.
  void keep_to_first(engine::Device& device);

 private:
  Lane& first() const { return *lanes_[0]; }
  bool any_has_put_off() const;
  void do_put_off() noexcept;
  void settle_contest(Lane& lane);
  Lane* lane_for(os::ThreadId thread, const Lane& leaving);
  Lane& open_lane();

  Work& work_;
  shm::Transport& shm_;
  shm::NodeMemory& memory_;
  std::array<Lane*, engine::kMaxLanes> lanes_;
  std::array<std::unique_ptr<Lane>, engine::kMaxLanes> opened_;
  // As the first lane's thread has it. Lanes are opened by workers, which are often pinned.
  const os::Placement placement_;
  uint8_t count_ = 1;
  bool keeps_to_first_ = false;
};

}  // namespace weft::runtime
