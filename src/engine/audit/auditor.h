// --strict: the checks for mistakes that work here, and would fail on hardware.
#pragma once

#include "engine/audit/held_receives.h"
#include "engine/audit/registrations.h"
#include "engine/audit/send_watch.h"

namespace weft::engine {

struct Auditor {
  explicit Auditor(const KeyTable& keys) : sends(keys) {}

  SendWatch sends;
  HeldReceives receives;
  Registrations registrations;
};

}  // namespace weft::engine
