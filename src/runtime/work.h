// What the lanes and their threads drive: the transports, as one.
#pragma once

#include <exception>

#include "engine/lane.h"
#include "os/clock.h"
#include "os/log.h"
#include "transport/activity.h"

namespace weft::runtime {

// A call that names a lane is made under its lock.
class Work {
 public:
  virtual ~Work() = default;

  // Does a bounded amount of whatever is waiting or due.
  virtual transport::Activity pump(engine::Lane& lane) noexcept = 0;
  virtual os::Time next_deadline(const engine::Lane& lane) const = 0;
  // Whether pump() is being called all the time, so that nobody need be woken.
  virtual void set_watched(bool watched) noexcept = 0;
  // A descriptor that was added to the poller under `tag` is ready. The first lane is held.
  virtual void on_readable(uint64_t tag) noexcept = 0;
  // Takes all the lanes, to do what one has put off. None is held.
  virtual void do_put_off() noexcept = 0;
};

// Work that is done for no caller in particular has nobody to throw to.
template <class Body>
void in_background(Body body) noexcept {
  try {
    body();
  } catch (const std::exception& error) {
    os::log_line(os::LogLevel::kError, error.what());
  }
}

}  // namespace weft::runtime
