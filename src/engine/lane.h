// Lanes let threads work side by side. Each QP, CQ, SRQ and channel is in one, with all the objects
// that it is tied to, and the engine's caller serialises each lane by itself.
//
// Whoever holds one lane may change that lane's objects, and read the rest of the device. Anything
// more takes all the lanes. The data path puts such work off, for its caller to do before it
// returns.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "engine/event_queue.h"
#include "os/cache_line.h"
#include "os/thread.h"

namespace weft::engine {

class Lane;
class QueuePair;

inline constexpr uint8_t kMaxLanes = 64;

// An object of the data path. But for lane(), it is called with all the lanes.
class alignas(os::kCacheLine) Resident {
 public:
  Resident(const Resident&) = delete;
  Resident& operator=(const Resident&) = delete;

  // It may change until the caller holds that lane.
  Lane& lane() const { return *lane_.load(std::memory_order_acquire); }

  // From now on the two are of one group, which is always in one lane and never splits.
  void tie_to(Resident& other);
  void move_group_to(Lane& lane);
  bool group_is_polled_by(os::ThreadId thread) const;

 protected:
  explicit Resident(Lane& lane);
  virtual ~Resident();

  virtual void on_move() {}

 private:
  friend Lane;

  template <class Self, class Visit>
  static void for_each_in_group(Self& start, Visit visit);
  bool group_is_no_larger_than(const Resident& other) const;

  std::atomic<Lane*> lane_;
  os::ThreadId poller_{};
  uint32_t interruptions_ = 0;  // How often `poller_` found that another had been in the lane.
  uint64_t group_;
  Resident* next_ = this;  // The group is a ring.
  Resident* previous_ = this;
};

class alignas(2 * os::kCacheLine) Lane {
 public:
  explicit Lane(uint8_t index) : index_(index) {}
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;

  uint8_t index() const { return index_; }
  bool is_empty() const { return residents_ == 0; }

  // Whether this lane's holder has all the others too, as it has while there are none.
  bool holds_all() const { return holds_all_; }
  void set_holds_all(bool holds_all) { holds_all_ = holds_all; }

  // ---- Work that takes all the lanes.

  // Something that has arrived has been left where it is.
  void put_off() { has_put_off_ = true; }
  // Whether the holder may change `resident`, which may be null. If not, that is put off.
  bool may_change_or_put_off(const Resident* resident) {
    if (holds_all_ || resident == nullptr || &resident->lane() == this) return true;
    put_off();
    return false;
  }
  void put_off_transmitting(QueuePair& qp);
  // Adds to a context's events, which are in no lane.
  void raise(EventQueue& queue, const Event& event);

  bool has_put_off() const { return has_put_off_; }
  // To be called with all the lanes, and before any object is destroyed.
  void do_put_off();

  // ---- Finding threads that are in each other's way.

  void note_poll(Resident& cq) {
    const os::ThreadId thread = os::this_thread();
    if (thread != poller_ || thread != cq.poller_) [[unlikely]]
      note_new_poller(cq, thread);
  }
  os::ThreadId poller() const { return poller_; }

  // A CQ that one thread keeps polling, in a lane that another keeps polling too.
  struct Contest {
    Resident* cq = nullptr;
    os::ThreadId poller{};
    os::ThreadId rival{};
  };
  Contest take_contest() { return std::exchange(contest_, {}); }
  void hand_to(os::ThreadId poller) { poller_ = poller; }

 private:
  friend Resident;

  void note_new_poller(Resident& cq, os::ThreadId thread);

  uint8_t index_;
  bool holds_all_ = true;
  bool has_put_off_ = false;
  uint32_t residents_ = 0;
  os::ThreadId poller_{};
  Contest contest_;
  QueuePair* transmitters_ = nullptr;  // A list, through QueuePair::next_put_off.
  std::vector<std::pair<EventQueue*, Event>> events_;
};

}  // namespace weft::engine
