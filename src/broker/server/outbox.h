// Events on their way to a client, which may be slow to read them.
#pragma once

#include <deque>

#include "broker/protocol/codec.h"
#include "os/fd.h"
#include "os/poller.h"

namespace weft::broker {

class Outbox {
 public:
  // While the socket is full it is watched by `poller` under `tag`: call flush() when that fires.
  Outbox(os::Fd socket, os::Poller& poller, uint64_t tag);
  Outbox(const Outbox&) = delete;
  Outbox& operator=(const Outbox&) = delete;
  ~Outbox();

  void add(const Bytes& event);
  bool empty() const { return batches_.empty(); }
  // Never blocks. Returns false if the client has gone, or is hopelessly far behind.
  bool flush();

 private:
  void watch(bool wanted);

  os::Fd socket_;
  os::Poller& poller_;
  uint64_t tag_;
  bool watched_ = false;
  std::deque<Bytes> batches_;
};

}  // namespace weft::broker
