#include "chaos/round.h"

#include <sys/mman.h>

#include <future>

#include "broker/private_fabric.h"

namespace weft::test {
namespace {

// In each process: its ends of conversations, each on a thread, and the socket it listens on for
// this round only.
std::vector<std::future<void>> ends;
os::Fd brief_listener;

template <class Body>
void start_end(const Process& process, const Body& body) {
  process.run([body] { ends.push_back(std::async(std::launch::async, body)); });
}

// Throws what an end has thrown, if it has.
void check_ends(const Process& process) {
  process.run([] {
    std::erase_if(ends, [](std::future<void>& end) {
      return end.wait_for(0s) == std::future_status::ready && (end.get(), true);
    });
  });
}

void join_ends(const Process& process) {
  process.run([] {
    for (; !ends.empty(); ends.pop_back()) {
      require(ends.back().wait_for(2 * kPatience) == std::future_status::ready, "an end hangs");
      ends.back().get();
    }
    require(!testing::Test::HasFailure(), "an end has reported a failure");
  });
}

void release_round(const Process& process) {
  process.run([] {
    release_objects();
    brief_listener.reset();
  });
}

Ledgers& map_ledgers() {
  void* memory =
      mmap(nullptr, sizeof(Ledgers), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED, "out of memory");
  return *new (memory) Ledgers;
}

}  // namespace

Stage::Stage(const Medium& medium, bool over_roce)
    : medium(medium), over_roce(over_roce), ledgers(map_ledgers()) {
  Process::start_fork_server();
  talker = Process::spawn();
  server = Process::spawn();
  steady_listener = server.run([listen = medium.listen] { return listen(); });
  latecomers_listener = server.run([listen = medium.listen] { return listen(); });
  server.run([] { disown_objects(); });
}

Round::Round(Stage& stage, uint32_t seed, const std::vector<Blow>& allowed)
    : stage_(stage), seed_(seed), random_(seed) {
  for (size_t left = allowed.empty() ? 0 : 1 + random_() % 3; left > 0; --left) {
    blows_.push_back(allowed[random_() % allowed.size()]);
  }
}

bool Round::has(Blow blow) const { return std::count(blows_.begin(), blows_.end(), blow) != 0; }

Duration Round::play() {
  Ledgers& ledgers = *new (&stage_.ledgers) Ledgers;
  mortal_ = Process::spawn();
  latecomer_ = Process::spawn();

  const Process& server = mortal_talks_ ? stage_.server : mortal_;
  const Listener listener = server.run([listen = stage_.medium.listen] {
    const Listener made = listen();
    brief_listener = os::Fd(made.socket);
    return made;
  });
  begin(stage_.talker, stage_.server, stage_.steady_listener, ledgers.steady);
  begin(mortal_talks_ ? mortal_ : stage_.talker, server, listener, ledgers.mortal);
  // Otherwise the blows fall on the handshake.
  if (random_() % 3 != 0) await_traffic(ledgers.mortal);
  strike();

  const Stopwatch stopwatch;
  begin(latecomer_, stage_.server, stage_.latecomers_listener, ledgers.latecomer);
  await_traffic(ledgers.latecomer);
  const Duration recovery = stopwatch.elapsed();
  ledgers.latecomer.enough = true;
  await_traffic(ledgers.steady);
  if (!mortal_is_dead_) await_traffic(ledgers.mortal);
  end();
  return recovery;
}

void Round::begin(const Process& talker, const Process& server, const Listener& listener,
                  Ledger& ledger) {
  ledger.seed = seed_;
  // On one host a peer that is only stopped causes no timeout, so long as it can be found.
  ledger.impatient = !stage_.over_roce && !has(Blow::kKillBroker);
  const Medium medium = stage_.medium;
  start_end(server, [=, shared = &ledger] { medium.serve(listener, *shared); });
  start_end(talker, [=, shared = &ledger] { medium.talk(listener.address, *shared); });
}

// A process that is stopped stays so through the next blow.
void Round::strike() {
  Ledger& ledger = stage_.ledgers.mortal;
  std::optional<Process> stopped;
  for (const Blow blow : blows_) {
    pause_up_to(5ms);
    const std::optional<Process> to_thaw = std::exchange(stopped, std::nullopt);
    if (blow == Blow::kKillBroker) {
      broker::kill_broker();
    } else if (blow == Blow::kKill && !std::exchange(mortal_is_dead_, true)) {
      ledger.one_end_is_killed = true;
      mortal_.kill();
      // As between hosts: if a process and its broker go together, nobody is left to tell the peer.
      ledger.death_may_go_unannounced = stage_.over_roce && has(Blow::kKillBroker);
    } else if (blow == Blow::kStop && !to_thaw) {
      stopped =
          std::array{stage_.talker, stage_.server, mortal_}[random_() % (3 - mortal_is_dead_)];
      stopped->freeze();
      pause_up_to(60ms);
    }
    if (to_thaw && !(mortal_is_dead_ && to_thaw->pid() == mortal_.pid())) to_thaw->thaw();
  }
  if (stopped) stopped->thaw();
}

void Round::pause_up_to(std::chrono::microseconds most) {
  pause_for(std::chrono::microseconds(random_() % most.count()));
}

void Round::await_traffic(const Ledger& ledger, Here here) const {
  const uint64_t before = ledger.proofs_of_rdma;
  if (eventually([&] { return ledger.proofs_of_rdma > before; })) return;
  for (const Process& process : {stage_.talker, stage_.server, latecomer_}) check_ends(process);
  if (!mortal_is_dead_) check_ends(mortal_);
  abandon(ledger.delivered == 0 ? "no traffic flows" : "no traffic flows by RDMA", here);
}

void Round::end() {
  Ledgers& ledgers = stage_.ledgers;
  ledgers.steady.enough = ledgers.mortal.enough = true;
  std::vector passing{latecomer_};
  if (!mortal_is_dead_) passing.push_back(mortal_);
  for (const auto finish : {join_ends, release_round}) {
    for (const Process& process : {stage_.talker, stage_.server}) finish(process);
    for (const Process& process : passing) finish(process);
  }
  for (const Process& process : passing) process.kill();

  for (const Ledger* ledger : {&ledgers.steady, &ledgers.mortal, &ledgers.latecomer}) {
    const bool server_died = ledger->one_end_is_killed && !mortal_talks_;
    require(server_died || ledger->delivered >= ledger->acknowledged,
            "something was acknowledged and not delivered");
  }
}

}  // namespace weft::test
