// Processes die and stop at random moments under checked traffic. Each repetition has the next
// seed; --gtest_random_seed=N starts from N.
#include <csignal>
#include <cstring>
#include <deque>
#include <random>
#include <thread>

#include "broker/private_fabric.h"
#include "conformance/fixture.h"

namespace weft::test {

constexpr size_t kLanes = 8;
constexpr size_t kLaneBytes = 512 * kKiB;

// Rounds of four requests, several in flight: a write, a read of it back, an atomic, and a send.
class CheckedTraffic {
 public:
  CheckedTraffic(const Side& ours, const Side& theirs, uint32_t seed)
      : ours_(ours),
        random_(seed),
        source_(ours.allocate(2 * kLaneBytes)),
        echo_(ours.allocate(kLanes * kLaneBytes)),
        target_(theirs.allocate(kLanes * kLaneBytes)),
        counter_(theirs.memory.first(8)) {
    counter_.store(0);
    for (const Bytes& changing : {echo_, target_, counter_, ours.memory}) changing.allow_changes();
  }

  // Runs until `enough` holds or the QP fails, then waits for every request. Returns the first
  // error.
  ibv_wc_status run_until(const std::function<bool()>& enough) {
    while (first_error_ == IBV_WC_SUCCESS && !enough()) {
      const size_t depth = 1 + random_() % kLanes;
      while (rounds_.size() >= depth) finish_round();
      start_round();
    }
    while (!rounds_.empty()) finish_round();
    return first_error_;
  }

  uint64_t rounds_started() const { return started_; }

 private:
  struct Round {
    uint64_t number;
    Bytes source, echo, count;
    std::vector<Ticket> tickets;
  };

  void start_round() {
    const size_t size = 1 + random_() % (kLaneBytes >> random_() % 16);
    const auto lane = static_cast<ptrdiff_t>(started_ % kLanes);
    const Bytes target = target_.at(lane * ptrdiff_t{kLaneBytes}, size);
    Round round{started_++, source_.at(static_cast<ptrdiff_t>(random_() % kLaneBytes), size),
                echo_.at(lane * ptrdiff_t{kLaneBytes}, size), ours_.memory.at(lane * 8, 8)};
    round.tickets = {ours_.post(op::write(round.source, target)),
                     ours_.post(op::read(round.echo, target)),
                     ours_.post(op::fetch_add(round.count, counter_, 1)),
                     ours_.post(op::send({}).immediate(static_cast<uint32_t>(round.number)))};
    rounds_.push_back(round);
  }

  void finish_round() {
    const Round round = rounds_.front();
    rounds_.pop_front();
    for (const Ticket& ticket : round.tickets) {
      const ibv_wc completion = ours_.next_completion(ours_.send_cq);
      EXPECT_EQ(completion.wr_id, ticket.id);
      if (first_error_ != IBV_WC_SUCCESS) {
        EXPECT_EQ(completion.status, IBV_WC_WR_FLUSH_ERR);
      } else if (completion.status != IBV_WC_SUCCESS) {
        first_error_ = completion.status;
      } else if (ticket.opcode == IBV_WC_RDMA_READ) {
        EXPECT_EQ(memcmp(round.echo.data, round.source.data, round.echo.length), 0);
      } else if (ticket.opcode == IBV_WC_FETCH_ADD) {
        EXPECT_EQ(round.count.load(), round.number);
      }
    }
  }

  const Side& ours_;
  std::mt19937 random_;
  Bytes source_, echo_, target_, counter_;
  std::deque<Round> rounds_;
  uint64_t started_ = 0;
  ibv_wc_status first_error_ = IBV_WC_SUCCESS;
};

// Takes each round's send once and in order, until one comes that carries no number.
void take_rounds(const Side& side) {
  for (uint32_t expected = 0;; ++expected) {
    const ibv_wc completion = side.expect(side.receive({}));
    if ((completion.wc_flags & IBV_WC_WITH_IMM) == 0) return;
    EXPECT_EQ(be32toh(completion.imm_data), expected);
  }
}

class Chaos : public TwoSides {
 protected:
  // Runs traffic from `a` to `b`, and `disturb` at a random moment in it. The traffic then goes on
  // for a while, or until it fails. Returns how it ended.
  ibv_wc_status run_with(const std::function<void()>& disturb) {
    const uint32_t seed = GTEST_FLAG_GET(random_seed) + rounds_run_++;
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    open_and_connect({}, {.timeout = 10, .retries = 2, .rnr_timer = 1});
    CheckedTraffic traffic(a, b, seed);
    b.start([](const Side& side) { take_rounds(side); });

    std::atomic<bool> disturbed = false;
    const std::jthread disturber([&] {
      pause_for(std::chrono::microseconds(std::mt19937(seed)() % 10'000));
      disturb();
      disturbed = true;
    });
    if (const ibv_wc_status status = traffic.run_until([&] { return disturbed.load(); }))
      return status;
    const uint64_t end = traffic.rounds_started() + 20;
    return traffic.run_until([&] { return traffic.rounds_started() >= end; });
  }

  void expect_peer_got_everything() {
    a.perform(op::send({}));
    b.process.finish();
  }

  void expect_new_connections_to_work() {
    const Side newcomer = Side::open(Process::spawn());
    const Side sibling = a.sibling();
    connect(sibling, newcomer);
    expect_delivery(sibling, newcomer);
    expect_delivery(newcomer, sibling);
  }

 private:
  static inline uint32_t rounds_run_ = 0;
};

TEST_F(Chaos, KilledPeerFailsOneRequestAndFlushesTheRest) {
  EXPECT_EQ(run_with([this] { b.process.kill(); }), IBV_WC_RETRY_EXC_ERR);
  expect_new_connections_to_work();
}

TEST_F(Chaos, StoppedPeerLosesNothing) {
  const auto stop_for_longer_than_all_retries = [this] {
    b.process.freeze();
    pause_for(30ms);
    b.process.thaw();
  };
  ASSERT_EQ(run_with(stop_for_longer_than_all_retries), IBV_WC_SUCCESS);
  expect_peer_got_everything();
}

TEST_F(Chaos, ConnectionsOutliveTheBroker) {
  ASSERT_EQ(run_with(broker::kill_broker), IBV_WC_SUCCESS);
  expect_peer_got_everything();
  expect_new_connections_to_work();
}

}  // namespace weft::test
