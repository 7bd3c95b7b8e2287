// A conversation through a TCP socket, which `weft run --sdp` is to carry. The server acknowledges
// each burst with a byte.

#include <linux/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>
#include <random>

#include "chaos/conversation.h"
#include "os/fd.h"

namespace weft::test {
namespace {

constexpr size_t kLargestBurst = 2 * kMiB;  // Enough for zero copy.
constexpr size_t kStreamPeriod = 65521;

const char* stream_at(uint64_t position) {
  static const std::string bytes = [] {
    std::string period(kStreamPeriod, '\0');
    std::minstd_rand random;
    for (char& byte : period) byte = static_cast<char>(random() >> 8);
    std::string repeated;
    while (repeated.size() < kLargestBurst + kStreamPeriod) repeated += period;
    return repeated;
  }();
  return &bytes[position % kStreamPeriod];
}

// Both ends draw the same sizes.
size_t next_burst(std::mt19937& random) {
  const size_t most = kLargestBurst >> random() % 18;
  return 1 + random() % most;
}

// Gives whether a call moved bytes. Only a death may make one fail.
bool moved(ssize_t result, const Ledger& ledger, Here here = {}) {
  const int error = errno;
  require(result >= 0 || (ledger.one_end_is_killed &&
                          (error == ECONNRESET || error == EPIPE || error == ECONNREFUSED)),
          strerror(error), here);
  return result > 0;
}

uint64_t bytes_received_by_tcp(const os::Fd& socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  must(getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &size));
  return info.tcpi_bytes_received;
}

void send_at_once(const os::Fd& socket) {
  const int on = 1;
  must(setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on));
}

void talk_by_socket(const Address& server, Ledger& ledger) {
  const os::Fd end(socket(AF_INET, SOCK_STREAM, 0));
  send_at_once(end);
  if (!moved(connect(end.get(), server.get(), sizeof(sockaddr_in)) == 0 ? 1 : -1, ledger)) return;
  std::mt19937 random(ledger.seed);
  for (uint64_t sent = 0; !ledger.enough; ledger.acknowledged = sent) {
    for (const uint64_t burst_end = sent + next_burst(random); sent < burst_end;) {
      const ssize_t count = send(end.get(), stream_at(sent), burst_end - sent, MSG_NOSIGNAL);
      if (!moved(count, ledger)) return;
      sent += count;
    }
    char receipt = 0;
    if (!moved(recv(end.get(), &receipt, 1, 0), ledger)) {
      return require(ledger.one_end_is_killed, "the server hung up");
    }
    require(receipt == *stream_at(sent), "a receipt is wrong");
  }
}

void serve_by_socket(const Listener& listener, Ledger& ledger) {
  if (!await_caller(listener.socket, ledger)) return;
  const os::Fd end(accept(listener.socket, nullptr, nullptr));
  send_at_once(end);
  const Bytes inbox = Bytes::allocate(Process::self(), kLargestBurst);
  inbox.allow_changes();
  for (std::mt19937 random(ledger.seed);;) {
    const uint64_t by_tcp = bytes_received_by_tcp(end);
    for (const uint64_t burst_end = ledger.delivered + next_burst(random);
         ledger.delivered < burst_end;) {
      const ssize_t count = recv(end.get(), inbox.data, burst_end - ledger.delivered, 0);
      if (!moved(count, ledger)) {
        return require(ledger.enough || ledger.one_end_is_killed, "the talker hung up");
      }
      require(memcmp(inbox.data, stream_at(ledger.delivered), count) == 0, "the bytes are wrong");
      ledger.delivered += count;
    }
    if (bytes_received_by_tcp(end) == by_tcp && by_tcp + 1 < ledger.delivered)
      ++ledger.proofs_of_rdma;
    if (!moved(send(end.get(), stream_at(ledger.delivered), 1, MSG_NOSIGNAL), ledger)) return;
  }
}

Listener listen_by_socket() {
  stream_at(0);
  Listener listener{.address = Address::parse("127.0.0.1"),
                    .socket = socket(AF_INET, SOCK_STREAM, 0)};
  socklen_t size = sizeof(sockaddr_in);
  must(bind(listener.socket, listener.address.get(), size));
  must(listen(listener.socket, 1));
  must(getsockname(listener.socket, listener.address.get(), &size));
  return listener;
}

}  // namespace

const Medium kSockets{listen_by_socket, serve_by_socket, talk_by_socket};

}  // namespace weft::test
