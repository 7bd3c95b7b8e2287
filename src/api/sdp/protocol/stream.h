// One SDP connection, as a state machine with no I/O and no clock.
//
// Construct it, open() it with the peer's terms, and call take_over(). Then pass it each
// completion, and call pump() after those and after any change to the queues. Handlers throw
// Violation.
#pragma once

#include "api/sdp/protocol/sink.h"
#include "api/sdp/protocol/source.h"

namespace weft::sdp {

// The program's side of a connection, which outlives the time that it spends on SDP.
struct Queues {
  explicit Queues(BufferPool& pool) : outgoing(pool), incoming(pool) {}

  ByteQueue outgoing;
  ByteQueue incoming;
};

class Stream {
 public:
  Stream(Link& link, BufferPool& pool, Queues& queues, Traffic& sent, Traffic& received);

  void open(const Terms& peer) { channel_.open(peer); }
  // Starts sending. The peer reads `sent_by_tcp` bytes from the TCP connection first.
  void take_over(uint64_t sent_by_tcp);
  // Sends DisConn after all that is queued.
  void finish() { finishing_ = true; }
  // Tells the peer that what it sends will not be read. The caller then disconnects.
  void abort();
  // Moves the connection back to TCP. Each side returns what its program has not read, so that in
  // the end nothing is incoming, and all that is outgoing belongs on the TCP connection.
  void hand_back();

  void handle_receive(uint32_t size);
  void handle_completion();
  void pump();

  Channel& channel() { return channel_; }
  Source& source() { return source_; }
  Sink& sink() { return sink_; }

  // How many bytes the peer sent by TCP, once it has said.
  std::optional<uint64_t> peer_took_over_at() const { return peer_took_over_at_; }
  bool finished() const { return sent_.disconn; }
  bool finished_first() const { return finished_first_; }
  bool peer_finished() const { return received_.disconn; }
  bool peer_aborted() const { return received_.abort; }
  bool handing_back() const { return handing_back_; }
  // Whether unread bytes have left the incoming queue, so that only a finished hand-back keeps
  // them.
  bool returning() const { return returning_; }
  bool handed_back() const { return sent_.hand_back_done && received_.hand_back_done; }
  // Puts what the peer returned in front of the outgoing queue. The link must be gone.
  void requeue_returned();

 private:
  struct Milestones {
    bool disconn = false;
    bool abort = false;
    bool hand_back = false;
    bool hand_back_done = false;
  };

  void dispatch(Channel::Arrival& arrival);
  void handle_data(Channel::Arrival& arrival);
  void advance_hand_back();

  Queues& queues_;
  Channel channel_;
  Source source_;
  Sink sink_;

  bool took_over_ = false;
  std::optional<uint64_t> peer_took_over_at_;
  bool finishing_ = false;
  bool finished_first_ = false;
  bool handing_back_ = false;
  bool returning_ = false;
  Milestones sent_;
  Milestones received_;
  BufferPool& pool_;
  std::unique_ptr<Queues> returns_;  // Unread bytes on their way back, in both directions.
};

}  // namespace weft::sdp
