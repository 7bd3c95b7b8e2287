// The checks of `weft doctor`. Each tries the real thing, rather than guessing from settings.
#pragma once

#include <string>
#include <vector>

namespace weft::cli {

enum class Health {
  kGood,
  kLimited,  // weft works, but more slowly or at a smaller scale.
  kBroken,
};

struct Finding {
  Health health = Health::kGood;
  std::string observation;
  std::string remedy;
};

struct Probe {
  std::string subject;
  Finding (*examine)();  // Throwing os::Error means kBroken.
  std::string remedy_if_thrown;
};

std::vector<Probe> probes();

}  // namespace weft::cli
