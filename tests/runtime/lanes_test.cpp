// QPs that change lanes, with work under way. The conformance suite also runs wholly in lanes.
#include "support/lanes.h"

#include <arpa/inet.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <fstream>
#include <thread>

#include "conformance/fixture.h"
#include "support/blocked_call.h"
#include "support/holdings.h"

namespace weft::test {
namespace {

size_t threads_of(const Side& side) { return Holdings::of(side.process.pid()).threads; }

void change_lane(const Side& moving) {
  moving.run([](const Side& side) { leave_first_lane(side.send_cq); });
}

class StoppedBroker {
 public:
  explicit StoppedBroker(const Process& client) : pid_(client.run([] { return find(); })) {
    kill(pid_, SIGSTOP);
  }
  StoppedBroker(const StoppedBroker&) = delete;
  StoppedBroker& operator=(const StoppedBroker&) = delete;
  ~StoppedBroker() { kill(pid_, SIGCONT); }

 private:
  static pid_t find() {
    for (int fd = 0; fd < 1024; ++fd) {
      ucred peer{};
      socklen_t size = sizeof peer;
      if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) continue;
      std::string name;
      std::ifstream("/proc/" + std::to_string(peer.pid) + "/comm") >> name;
      if (name == "weft-broker") return peer.pid;
    }
    throw std::runtime_error("the process has no broker");
  }

  pid_t pid_;
};

// Sends numbered messages one way, each of which must arrive once and in turn.
struct Stream {
  void send(uint32_t count, size_t bytes = 8) {
    const size_t header = from.type == IBV_QPT_UD ? kGrhSize : 0;
    for (uint32_t i = 0; i < count; ++i) {
      const Bytes sink = to.memory.first(bytes + header);
      sink.allow_changes();
      receives.push_back(to.receive(sink));
    }
    send_blindly(count, bytes);
  }
  // To receives that are already there.
  void send_blindly(uint32_t count, size_t bytes = 8) {
    for (uint32_t i = 0; i < count; ++i) {
      const auto number = static_cast<uint32_t>(sends.size());
      const Request request = op::send(from.memory.first(bytes)).immediate(number);
      sends.push_back(from.post(from.type == IBV_QPT_UD ? request.to(destination) : request));
    }
  }
  void expect_all() {
    for (; checked < sends.size(); ++checked) {
      from.expect(sends[checked]);
      ASSERT_EQ(ntohl(to.expect(receives[checked]).imm_data), checked);
    }
  }

  // With time between them for links to be offered, and accepted or refused.
  void send_in_bursts() {
    for (int burst = 0; burst < 10; ++burst) {
      send(5);
      expect_all();
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  }

  Side from;
  Side to;
  Destination destination = from.address_of(to);
  std::vector<Ticket> sends;
  std::vector<Ticket> receives;
  size_t checked = 0;
};

class Lanes : public TwoSides {
 protected:
  // Each in a new process, so that both start with one lane.
  void open_apart(const QpOptions& options = {}) {
    a = Side::open(Process::spawn(), options);
    b = Side::open(Process::spawn(), options);
    connect(a, b);
  }
};

class LanesOfType : public Lanes, public testing::WithParamInterface<ibv_qp_type> {};

INSTANTIATE_TEST_SUITE_P(, LanesOfType, testing::Values(IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD));

TEST_P(LanesOfType, MessagesKeepTheirOrderWhileEachEndMoves) {
  open_apart({.type = GetParam()});
  Stream stream{a, b};
  for (const Side& moving : {a, b}) {
    stream.send(20);
    if (GetParam() == IBV_QPT_UD) stream.expect_all();  // A move may overtake these.
    const size_t threads = threads_of(moving);
    change_lane(moving);
    EXPECT_TRUE(eventually([&] { return threads_of(moving) > threads; }));
    for (int burst = 0; burst < 5; ++burst) {
      stream.send(20);
      stream.expect_all();
    }
  }
}

TEST_P(LanesOfType, BacklogForAStoppedPeerIsNotOvertaken) {
  open_apart({.type = GetParam()});
  Stream stream{a, b};
  // More than a ring holds, but for UD, which would drop that.
  const size_t bytes = GetParam() == IBV_QPT_UD ? 8 : 20 * kKiB;
  b.memory.allow_changes();
  for (int i = 0; i < 50; ++i) stream.receives.push_back(b.receive(b.memory));
  b.process.freeze();
  stream.send_blindly(25, bytes);
  change_lane(a);
  stream.send_blindly(25);
  b.process.thaw();
  stream.expect_all();
  stream.send(20);
  stream.expect_all();
}

TEST_F(Lanes, LongReadSurvivesAMoveOfEitherEnd) {
  open_apart();
  const Bytes source = b.allocate(64 * kMiB);
  for (const Side& moving : {b, a}) {
    const Bytes sink = a.allocate(source.length);
    const Ticket read = a.post(op::read(sink, source));
    change_lane(moving);
    a.expect(read);
    sink.expect_copy_of(source);
  }
}

TEST_F(Lanes, RetriesGoOnAfterAMove) {
  open_apart();
  const Ticket send = a.post(op::send({}));
  a.expect_no_completion();
  change_lane(a);
  const Ticket receive = b.receive({});
  b.expect(receive);
  a.expect(send);
}

TEST_F(Lanes, DeathOfAPeerIsSeenInEveryLane) {
  a = Side::open(Process::spawn());
  b = Side::open(Process::spawn());
  connect(a, b, kImpatient);
  change_lane(a);
  change_lane(b);
  expect_delivery(a, b);
  b.process.kill();
  a.perform(op::send({}), IBV_WC_RETRY_EXC_ERR);
}

TEST_F(Lanes, ConnectionOutlivesAPeerThatCannotTakeItsNewLink) {
  open_apart();
  Stream forth{a, b};
  Stream back{b, a};
  forth.send_in_bursts();
  change_lane(a);
  back.send_in_bursts();  // On a new link, which must outlive its twin.
  const rlimit usual = b.process.run([] {
    rlimit limit{};
    must(getrlimit(RLIMIT_NOFILE, &limit));
    return limit;
  });
  b.process.run([none = rlimit{0, usual.rlim_max}] { must(setrlimit(RLIMIT_NOFILE, &none)); });
  forth.send_in_bursts();
  back.send_in_bursts();
  b.process.run([usual] { must(setrlimit(RLIMIT_NOFILE, &usual)); });
  forth.send_in_bursts();
  back.send_in_bursts();
}

TEST_F(Lanes, MoveDoesNotWaitForAStoppedBroker) {
  open_apart();
  Stream forth{a, b};
  Stream back{b, a};
  const StoppedBroker stopped(a.process);
  const size_t threads = threads_of(a);
  const Stopwatch stopwatch;
  change_lane(a);
  forth.send_in_bursts();
  back.send_in_bursts();
  EXPECT_GT(threads_of(a), threads);
  EXPECT_LT(stopwatch.elapsed(), 19s) << "a call waited until the broker timed out";
}

TEST_F(Lanes, ProcessThatIsShortOfDescriptorsKeepsToOne) {
  open_apart();
  const size_t threads = threads_of(a);
  a.process.run([] {
    const int lowest_free = dup(STDERR_FILENO);
    close(lowest_free);
    rlimit limit{};
    must(getrlimit(RLIMIT_NOFILE, &limit));
    limit.rlim_cur = lowest_free + 8;
    must(setrlimit(RLIMIT_NOFILE, &limit));
  });
  change_lane(a);
  EXPECT_EQ(threads_of(a), threads);
  expect_delivery(a, b);
}

TEST_F(Lanes, ThreadAsleepOnAChannelFollowsItToAnotherLane) {
  open_and_connect({.with_channel = true});
  const Ticket receive = a.receive({});
  must(ibv_req_notify_cq(a.receive_cq, 0));
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  BlockedCall wait([&] { return ibv_get_cq_event(a.channel, &cq, &context); });
  change_lane(a);
  wait.expect_still_blocked();
  b.perform(op::send({}));
  ASSERT_EQ(wait.result(), 0);
  EXPECT_EQ(cq, a.receive_cq);
  ibv_ack_cq_events(cq, 1);
  a.expect(receive);
}

TEST_F(Lanes, QpThatJoinsTwoLanesBringsThemTogether) {
  open_apart();
  const Side staying = a.sibling();
  const Side far = b.sibling();
  connect(staying, far);
  change_lane(a);
  Stream moved{a, b};
  Stream stayed{staying, far};
  moved.send(20);
  stayed.send(20);

  const Side joint = a.run([staying](Side side) {
    ibv_qp_init_attr_ex attributes = side.prepare_qp({.cq = side.send_cq});
    attributes.recv_cq = side.receive_cq = staying.receive_cq;
    side.adopt_qp(own(ibv_create_qp_ex(side.context, &attributes)), attributes.cap);
    return side;
  });
  for (Stream* stream : {&moved, &stayed}) {
    stream->send(20);
    stream->expect_all();
  }
  const Side other = b.sibling();
  connect(joint, other);
  expect_delivery(joint, other);
  expect_delivery(other, joint);
}

// Each thread of each process has a QP, and counts up with its opposite.
constexpr int kThreads = 3;
constexpr uint32_t kRoundTrips = 400;

void count_in_turns(const Side& side, bool begins, Barrier& in_step) {
  for (uint32_t count = 0; count < kRoundTrips; ++count) {
    const auto hear = [&] {
      const ibv_wc completion = side.next_completion(side.receive_cq);
      ASSERT_EQ(completion.status, IBV_WC_SUCCESS);
      ASSERT_EQ(ntohl(completion.imm_data), count);
      must(side.try_receive({}));
    };
    if (!begins) hear();
    side.perform(op::send({}).immediate(count));
    if (begins) hear();
    in_step.arrive_and_wait();
  }
}

TEST_F(Lanes, BusyThreadsComeToHaveOneEach) {
  open_apart();
  std::array<Side, kThreads> ours;
  std::array<Side, kThreads> theirs;
  for (int i = 0; i < kThreads; ++i) {
    connect(ours[i] = a.sibling(), theirs[i] = b.sibling());
    ours[i].receive({});
    theirs[i].receive({});
  }
  const size_t threads = threads_of(a);
  const auto play = [](const std::array<Side, kThreads>& sides, bool begins) {
    sides[0].process.start([sides, begins] {
      Barrier in_step(kThreads);
      std::vector<std::jthread> players;
      players.reserve(kThreads);
      for (const Side& side : sides)
        players.emplace_back(count_in_turns, side, begins, std::ref(in_step));
    });
  };
  play(ours, true);
  play(theirs, false);
  a.process.finish();
  b.process.finish();
  EXPECT_GE(threads_of(a), threads + kThreads - 1);
}

TEST_F(Lanes, OneThreadKeepsToOneHoweverManyQueuesItPolls) {
  open_apart();
  const size_t threads = threads_of(a);
  a.run([others = std::array{a.sibling(), a.sibling()}](const Side& /*side*/) {
    for (int turn = 0; turn < 1000; ++turn) ibv_poll_cq(others[turn % 2].send_cq, 0, nullptr);
  });
  EXPECT_EQ(threads_of(a), threads);
}

}  // namespace
}  // namespace weft::test
