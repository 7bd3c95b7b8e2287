// The bottom of a stack of links: a UDP socket.
#pragma once

#include <sys/socket.h>

#include <array>
#include <memory>

#include "net/link.h"
#include "net/network.h"
#include "os/fd.h"

namespace weft::net {

class UdpLink final : public Link {
 public:
  // `socket` is from net/pool.h.
  UdpLink(os::Fd socket, const Network& network);

  int fd() const { return socket_.get(); }
  uint16_t port() const { return port_; }

  // Sends each packet by itself from now on, as it does once the kernel has refused a train.
  void disable_segmentation() { segmentation_ = false; }

  // Throws away what has arrived so far.
  void discard_backlog();

  void send(std::span<const Train> trains, os::Time now) override;
  std::span<const Train> receive() override;

 private:
  static constexpr size_t kSendBatch = 32;
  static constexpr size_t kReceiveBatch = 4;
  static constexpr size_t kReceiveBytes = 65'536;

  // What a message header points to.
  struct MessageParts {
    sockaddr_in6 peer;
    iovec data;
    alignas(cmsghdr) std::array<char, 160> control;
  };

  size_t send_batch(std::span<const Train> trains);
  void send_apart(const Train& train);
  void describe_outgoing(const Train& train, MessageParts& parts, msghdr& header) const;
  long receive_messages();
  void expect_incoming(size_t index);
  void report_failure(const Train& train, int error);

  os::Fd socket_;
  int family_;
  uint16_t port_;
  unsigned interface_index_;
  bool segmentation_;
  int reported_error_ = 0;
  bool was_idle_ = true;

  std::unique_ptr<uint8_t[]> receive_buffer_;
  std::array<MessageParts, kReceiveBatch> receive_parts_{};
  std::array<mmsghdr, kReceiveBatch> receive_headers_{};
  std::array<Train, kReceiveBatch> received_{};
};

}  // namespace weft::net
