// Being the one broker of a fabric: the lock that says so, and the socket that clients call.
#pragma once

#include <memory>

#include "broker/protocol/roll.h"
#include "fabric/home.h"
#include "os/fd.h"

namespace weft::broker {

class Office {
 public:
  // Null if another process holds it. Changes the current directory.
  static std::unique_ptr<Office> try_to_take(const fabric::Home& home);

  Office(fabric::Home home, os::Fd directory, Roll roll);
  Office(const Office&) = delete;
  Office& operator=(const Office&) = delete;
  // Leaves no file behind, unless clients live on.
  ~Office();

  const fabric::Home& home() const { return home_; }
  int listener() const { return listener_.get(); }
  const Roll& roll() const { return roll_; }

 private:
  fabric::Home home_;
  os::Fd directory_;
  Roll roll_;
  os::Fd listener_;
};

}  // namespace weft::broker
