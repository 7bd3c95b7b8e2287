// A round of chaos: two conversations, and a few blows at random moments.
#pragma once

#include <random>

#include "chaos/conversation.h"

namespace weft::test {

struct Ledgers {
  Ledger steady;     // Between the two veterans.
  Ledger mortal;     // Between one of them and a process that may be killed.
  Ledger latecomer;  // From a process that starts once the blows are over.
};

// What lasts through all rounds.
struct Stage {
  // Starts the fork server, and from it the veterans.
  Stage(const Medium& medium, bool over_roce);

  const Medium& medium;
  bool over_roce;
  Ledgers& ledgers;
  Process talker;
  Process server;
  Listener steady_listener;
  Listener latecomers_listener;
};

class Round {
 public:
  enum class Blow { kStop, kKill, kKillBroker };

  // Draws its blows from `allowed`.
  Round(Stage& stage, uint32_t seed, const std::vector<Blow>& allowed);

  // Throws if a guarantee is broken. Returns how long a new connection took, after the last blow,
  // to carry its first message.
  Duration play();

 private:
  bool has(Blow blow) const;
  void begin(const Process& talker, const Process& server, const Listener& listener,
             Ledger& ledger);
  void strike();
  void pause_up_to(std::chrono::microseconds most);
  void await_traffic(const Ledger& ledger, Here here = {}) const;
  void end();

  Stage& stage_;
  uint32_t seed_;
  std::mt19937 random_;
  bool mortal_talks_ = random_() % 2 == 0;
  std::vector<Blow> blows_;
  Process mortal_;
  Process latecomer_;
  bool mortal_is_dead_ = false;
};

}  // namespace weft::test
