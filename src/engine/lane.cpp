#include "engine/lane.h"

#include <bit>

#include "engine/qp/queue_pair.h"

namespace weft::engine {
namespace {

// A move costs new rings, so a passing meeting of two threads is not worth one.
constexpr uint32_t kInterruptionsToContest = 16;

std::atomic<uint64_t> groups_made{0};

}  // namespace

Resident::Resident(Lane& lane) : lane_(&lane), group_(++groups_made) { ++lane.residents_; }

Resident::~Resident() {
  --lane().residents_;
  previous_->next_ = next_;
  next_->previous_ = previous_;
}

template <class Self, class Visit>
void Resident::for_each_in_group(Self& start, Visit visit) {
  Self* member = &start;
  do {
    visit(*member);
    member = member->next_;
  } while (member != &start);
}

// It takes as long as the smaller is.
bool Resident::group_is_no_larger_than(const Resident& other) const {
  const Resident* ours = next_;
  for (const Resident* theirs = other.next_; ours != this && theirs != &other;
       theirs = theirs->next_) {
    ours = ours->next_;
  }
  return ours == this;
}

void Resident::tie_to(Resident& other) {
  if (group_ == other.group_) return;
  if (!group_is_no_larger_than(other)) return other.tie_to(*this);
  move_group_to(other.lane());
  for_each_in_group(*this, [&](Resident& member) { member.group_ = other.group_; });
  std::swap(next_->previous_, other.next_->previous_);
  std::swap(next_, other.next_);
}

void Resident::move_group_to(Lane& lane) {
  if (&this->lane() == &lane) return;
  for_each_in_group(*this, [&](Resident& member) {
    --member.lane().residents_;
    ++lane.residents_;
    member.lane_.store(&lane, std::memory_order_release);
    member.interruptions_ = 0;
    member.on_move();
  });
}

bool Resident::group_is_polled_by(os::ThreadId thread) const {
  bool found = false;
  for_each_in_group(*this, [&](const Resident& member) { found |= member.poller_ == thread; });
  return found;
}

void Lane::put_off_transmitting(QueuePair& qp) {
  has_put_off_ = true;
  if (!qp.next_put_off) qp.next_put_off = std::exchange(transmitters_, &qp);
}

void Lane::raise(EventQueue& queue, const Event& event) {
  if (holds_all_) return queue.push(event);
  events_.emplace_back(&queue, event);
  has_put_off_ = true;
}

void Lane::do_put_off() {
  has_put_off_ = false;
  // Either step may throw, and must then leave no pointer behind.
  std::exception_ptr failure;
  const auto attempt = [&](auto step) {
    try {
      step();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
  };
  for (const auto& raised : events_) attempt([&] { raised.first->push(raised.second); });
  events_.clear();
  while (QueuePair* const qp = transmitters_) {
    transmitters_ = *std::exchange(qp->next_put_off, std::nullopt);
    attempt([qp] { qp->transmit(); });
  }
  if (failure) std::rethrow_exception(failure);
}

void Lane::note_new_poller(Resident& cq, os::ThreadId thread) {
  const os::ThreadId rival = std::exchange(poller_, thread);
  if (std::exchange(cq.poller_, thread) != thread) {
    cq.interruptions_ = 0;
    return;
  }
  // Ever more seldom, since a contest that has come to nothing will probably do so again.
  if (++cq.interruptions_ < kInterruptionsToContest || !std::has_single_bit(cq.interruptions_))
    return;
  contest_ = {&cq, thread, rival};
  has_put_off_ = true;
}

}  // namespace weft::engine
