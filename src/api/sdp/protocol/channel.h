// The flow of messages on one connection: sequence numbers, credits and receive buffers.
#pragma once

#include <deque>

#include "api/sdp/protocol/link.h"

namespace weft::sdp {

class Channel {
 public:
  // A request on the send queue.
  struct Work {
    enum class Kind : uint8_t { kSend, kRead, kWrite } kind = Kind::kSend;
    uint32_t queued_bytes = 0;  // How much of the outgoing queue it carries.
  };
  struct Arrival {
    Message message;
    Buffer buffer;  // Holds the message's payload.
  };

  static constexpr Terms kOwnTerms{kReceiveDepth, kSmallBuffer, 1};

  // Posts the first receives.
  Channel(Link& link, BufferPool& pool);
  void open(const Terms& peer);

  // Checks the next received message and takes the credits that it grants. Throws Violation.
  Arrival handle_receive(uint32_t size);
  Work handle_completion();
  void handle_resize_request(uint32_t wanted);
  void handle_resize_ack(uint32_t granted);

  // Posts receives, or when `full` so few that the peer can send no payload.
  void replenish(bool full);
  // Sends the control messages that have waited for credits.
  void flush();
  // Tells the peer of new credits, if it is running out.
  void update_credits();

  // Goes as soon as it may, and before any later payload. Returns its sequence number.
  uint32_t send_control(const Message& message);
  bool can_send_payload() const;
  // `queued` is part of the outgoing queue. Without it, the message's own few bytes are copied.
  void send_payload(Message message, Slice queued = {});
  bool can_post_rdma() const { return in_flight() < kSendDepth; }
  void post_read(uint8_t* local, const RemoteMemory& remote);
  void post_write(const uint8_t* local, const RemoteMemory& remote);

  uint32_t payload_limit() const;
  void ask_for_large_buffers();
  void give_up_large_buffers();
  bool has_large_buffers() const { return peer_buffer_size_ > kSmallBuffer; }
  // Whether everything handed over has reached the peer.
  bool idle() const { return in_flight() == 0 && control_.empty(); }
  Link& link() const { return link_; }

 private:
  uint32_t in_flight() const { return work_posted_ - work_completed_; }
  void post(Message& message, Slice queued);
  void note_work(Work work) { work_[work_posted_++ % kSendDepth] = work; }
  void post_receive();

  Link& link_;
  BufferPool& pool_;

  Buffer headers_;  // A slot for each entry of the send queue.
  std::array<Work, kSendDepth> work_{};
  uint32_t work_posted_ = 0;
  uint32_t work_completed_ = 0;
  std::deque<Message> control_;
  uint32_t sent_sequence_ = 0;
  uint32_t credits_ = 0;
  uint32_t peer_buffer_size_ = 0;
  bool resize_asked_ = false;
  bool resize_refused_ = false;
  uint32_t fillers_ = 0;  // Empty messages to send, which use up the peer's large buffers.

  std::deque<Buffer> posted_;
  uint32_t received_sequence_ = 0;
  uint32_t peer_credits_ = kReceiveDepth;  // The most that the peer can believe it has.
  uint32_t buffer_size_ = kSmallBuffer;
  bool owes_resize_ack_ = false;
  bool full_ = false;
};

}  // namespace weft::sdp
