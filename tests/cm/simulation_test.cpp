// Two machines, and programs that act at random, on a network that loses, repeats and reorders.
// CM_SEEDS=COUNT and CM_FIRST_SEED=N choose the runs.

#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <map>
#include <random>

#include "cm/machine.h"
#include "cm/timing.h"

namespace weft::cm {
namespace {

using namespace std::chrono_literals;

class Simulation {
 public:
  // Polite programs accept, confirm and disconnect; the others also reject, and die at any moment.
  explicit Simulation(uint32_t seed) : random_(seed), polite_(seed % 2 == 0) {
    loss_ = polite_ ? below(20) : below(70);
  }

  void run() {
    for (uint8_t call = 0; call < kCalls; ++call) later([this, call] { dial(call % 2, call); });
    while (step()) {
      ASSERT_LT(now_.time_since_epoch(), 10h) << "it never ends";
      if (testing::Test::HasFailure()) return;
    }
    for (size_t host = 0; host < 2; ++host) {
      // Nothing can tell an idle end that its peer's last words were all lost.
      EXPECT_TRUE(!polite_ || programs_[host].empty());
      while (!programs_[host].empty()) leave(host, programs_[host].begin()->first);
    }
    while (step()) {
    }
    EXPECT_EQ(machines_[0].size() + machines_[1].size(), 0U);
    for (const Call& call : calls_) {
      EXPECT_LE(call.replies, 1);
      EXPECT_LE(call.established, 1);
      if (!polite_) continue;
      EXPECT_EQ(std::tuple(call.replies, call.accepted, call.disconnects), std::tuple(1, 1, 2));
    }
  }

 private:
  static constexpr uint8_t kCalls = 4;

  struct Call {
    bool confirmed = false;
    int replies = 0;
    int accepted = 0;
    int established = 0;
    int disconnects = 0;
  };
  struct Program {
    uint8_t call = 0;
    State state{};  // As far as events have told it.
  };

  unsigned below(unsigned limit) { return static_cast<unsigned>(random_() % limit); }
  bool rudely() { return !polite_ && below(100) < 15; }
  void at(os::Duration delay, std::function<void()> action) {
    agenda_.insert({now_ + delay, std::move(action)});
  }
  void later(std::function<void()> action) {
    at(below(10) == 0 ? below(8000) * 1ms : below(3000) * 1us, std::move(action));
  }

  static Path path_from(size_t host) {
    const auto address = [](size_t n) { return os::IpAddress{{static_cast<uint8_t>(n + 1)}}; };
    return {true, address(host), address(1 - host)};
  }

  bool step() {
    for (size_t host = 0; host < 2; ++host) {
      while (const auto datagram = machines_[host].poll_datagram()) carry(host, *datagram);
      while (const auto event = machines_[host].poll_event()) react(host, *event);
    }
    const os::Time action = agenda_.empty() ? os::kNever : agenda_.begin()->first;
    const os::Time next =
        std::min({action, machines_[0].next_deadline(), machines_[1].next_deadline()});
    if (next == os::kNever) return false;
    now_ = next;
    if (next == action) {
      agenda_.extract(agenda_.begin()).mapped()();
    } else {
      for (Machine& machine : machines_) machine.handle_deadline(now_);
    }
    return true;
  }

  void carry(size_t from, const Datagram& datagram) {
    const wire::Mad mad = wire::encode_mad(datagram.message);
    for (unsigned copies = below(10) == 0 ? 2 : 1; copies > 0; --copies) {
      if (below(100) < loss_) continue;
      // Timewait promises nothing about packets that outlive it, which only the impolite runs have.
      at(below(5) == 0 ? below(polite_ ? 200 : 3000) * 1ms : 100us, [this, from, mad] {
        machines_[1 - from].handle_message(now_, path_from(1 - from),
                                           wire::decode_mad(mad).value());
      });
    }
  }

  void dial(size_t host, uint8_t call) {
    const wire::CmMessage request{.qpn = 100U + call,
                                  .receiver_response_time = kResponseTime,
                                  .sender_response_time = kResponseTime,
                                  .max_cm_retries = kMaxRetries,
                                  .private_data = {call}};
    const CommId id =
        machines_[host].open(now_, {.active = true, .path = path_from(host), .request = request});
    programs_[host][id] = {call, State::kRequestSent};
    if (rudely()) later([this, host, id] { leave(host, id); });
  }

  void leave(size_t host, CommId id) {
    if (programs_[host].erase(id) != 0) machines_[host].release(now_, id);
  }

  // Does it later, unless the program has gone by then.
  void plan(size_t host, CommId id, const std::function<void(Machine&)>& action) {
    later([this, host, id, action] {
      if (!programs_[host].contains(id)) return;
      if (rudely()) return leave(host, id);
      action(machines_[host]);
    });
  }

  void react(size_t host, const Event& event) {
    const CommId id = event.id;
    if (event.kind == EventKind::kFinished) {
      EXPECT_FALSE(programs_[host].contains(id));
      return;
    }
    if (event.kind == EventKind::kRequest) programs_[host][id] = {event.message->private_data[0]};
    ASSERT_TRUE(programs_[host].contains(id)) << "an event for an end that was released";
    Program& program = programs_[host][id];
    ASSERT_GT(state_after(event.kind), program.state) << "an event came twice, or out of order";
    program.state = state_after(event.kind);
    const uint8_t number = program.call;
    Call& call = calls_.at(number);
    const auto disconnect = [this, id](Machine& machine) { machine.disconnect(now_, id); };

    switch (event.kind) {
      case EventKind::kRequest:
        EXPECT_EQ(event.message->qpn, 100U + number);
        plan(host, id, [this, host, id, number](Machine& machine) {
          if (rudely()) {
            machine.reject(now_, id, {.reason = wire::cm_reason::kConsumer});
            return leave(host, id);
          }
          ++calls_[number].accepted;
          machine.accept(now_, id, {.qpn = id & 0xffffff, .private_data = {number}});
          if (below(4) == 0) machine.disconnect(now_, id);
        });
        break;
      case EventKind::kReply:
        ++call.replies;
        EXPECT_EQ(event.message->private_data[0], number);
        EXPECT_EQ(event.message->qpn, event.message->sender_id & 0xffffff);
        plan(host, id, [this, host, id, &call, disconnect](Machine& machine) {
          call.confirmed = true;
          machine.confirm(now_, id);
          plan(host, id, disconnect);
        });
        break;
      case EventKind::kEstablished:
        ++call.established;
        EXPECT_TRUE(call.confirmed);
        if (below(2) == 0) plan(host, id, disconnect);
        break;
      case EventKind::kDisconnectRequested:
        EXPECT_TRUE(call.confirmed);
        plan(host, id, disconnect);
        [[fallthrough]];
      case EventKind::kDisconnected: ++call.disconnects; break;
      case EventKind::kDisconnectTimedOut: EXPECT_FALSE(polite_); break;
      default:
        EXPECT_TRUE(!polite_ || event.kind == EventKind::kTimewaitOver);
        later([this, host, id] { leave(host, id); });
    }
  }

  std::mt19937 random_;
  bool polite_;
  unsigned loss_;
  os::Time now_{1s};
  std::array<Machine, 2> machines_{Machine(std::ref(random_)), Machine(std::ref(random_))};
  std::array<std::map<CommId, Program>, 2> programs_;
  std::array<Call, kCalls> calls_;
  std::multimap<os::Time, std::function<void()>> agenda_;
};

uint32_t setting(const char* name, uint32_t fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? static_cast<uint32_t>(std::stoul(value)) : fallback;
}

TEST(CmSimulation, EveryConnectionEndsInOrderAndLeavesNothing) {
  const uint32_t first = setting("CM_FIRST_SEED", 0);
  const uint32_t end = first + setting("CM_SEEDS", 2000);
  for (uint32_t seed = first; seed < end; ++seed) {
    Simulation(seed).run();
    ASSERT_FALSE(HasFailure()) << "to repeat it: CM_FIRST_SEED=" << seed << " CM_SEEDS=1";
  }
}

}  // namespace
}  // namespace weft::cm
