// What plain UDP sockets can do between two hosts, with both ends polling.
//
//   udp_baseline latency|bandwidth PACKET_BYTES PORT [SERVER_ADDRESS]
//
// Without an address it is the server. The client prints the figure.
#include <netinet/udp.h>
#include <sys/socket.h>

#include <cstring>

#include "measuring.h"
#include "os/address.h"
#include "os/error.h"
#include "os/fd.h"

namespace weft::bench {
namespace {

constexpr size_t kLatencyBatches = 2000;
constexpr os::Duration kStreamTime = std::chrono::milliseconds(400);
constexpr size_t kMaxDatagramBytes = 65'507;
constexpr size_t kMaxSegments = 64;
constexpr size_t kLastWordBytes = 1;  // A datagram of this length ends the run.

class Socket {
 public:
  Socket(uint16_t port, const char* server)
      : fd_(os::check(socket(AF_INET, SOCK_DGRAM, 0), "open a socket")) {
    set(SOL_SOCKET, SO_RCVBUF, 8 << 20);
    if (server != nullptr) {
      peer_ = os::IpAddress::parse(server).value().to_sockaddr(port);
      return;
    }
    const sockaddr_storage any = os::IpAddress::from_v4({}).to_sockaddr(port);
    os::check(bind(fd_.get(), reinterpret_cast<const sockaddr*>(&any), sizeof any), "bind");
    std::puts("ready");
    std::fflush(stdout);
  }

  void set(int level, int name, int value) {
    os::check(setsockopt(fd_.get(), level, name, &value, sizeof value), "set a socket option");
  }

  void send(size_t length) {
    os::check(sendto(fd_.get(), buffer.data(), length, 0, peer(), sizeof(sockaddr_in)), "send");
  }

  // Zero if nothing has arrived.
  size_t try_receive() {
    socklen_t length = sizeof peer_;
    return std::max<ssize_t>(
        recvfrom(fd_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT, peer(), &length), 0);
  }

  size_t receive() {
    size_t length = 0;
    while (length == 0) length = try_receive();
    return length;
  }

  std::vector<char> buffer = std::vector<char>(65'536);

 private:
  sockaddr* peer() { return reinterpret_cast<sockaddr*>(&peer_); }

  os::Fd fd_;
  sockaddr_storage peer_{};
};

void echo(Socket& socket) {
  for (size_t length = 0; (length = socket.receive()) != kLastWordBytes;) socket.send(length);
}

void ping(Socket& socket, size_t packet_bytes) {
  const double round_trip = median_microseconds(kLatencyBatches, [&] {
    socket.send(packet_bytes);
    socket.receive();
  });
  socket.send(kLastWordBytes);
  report("us", round_trip / 2);
}

// The rate is the receiver's, since the sender may outrun it.
void sink(Socket& socket) {
  socket.set(IPPROTO_UDP, UDP_GRO, 1);
  socket.receive();
  size_t bytes = 0;
  const double time = microseconds([&] {
    for (size_t length = 0; (length = socket.receive()) != kLastWordBytes;) bytes += length;
  });
  const double gigabytes_per_second = static_cast<double>(bytes) / time / 1000;
  std::memcpy(socket.buffer.data(), &gigabytes_per_second, sizeof gigabytes_per_second);
  socket.send(sizeof gigabytes_per_second);
}

void stream(Socket& socket, size_t packet_bytes) {
  socket.set(IPPROTO_UDP, UDP_SEGMENT, static_cast<int>(packet_bytes));
  const size_t batch = std::min(kMaxDatagramBytes / packet_bytes, kMaxSegments) * packet_bytes;
  for (const os::Time end = os::now() + kStreamTime; os::now() < end;) socket.send(batch);
  while (socket.try_receive() == 0) socket.send(kLastWordBytes);
  double gigabytes_per_second = 0;
  std::memcpy(&gigabytes_per_second, socket.buffer.data(), sizeof gigabytes_per_second);
  report("GB/s", gigabytes_per_second);
}

}  // namespace
}  // namespace weft::bench

int main(int argc, char** argv) {
  using namespace weft::bench;
  const std::string mode = argc == 4 || argc == 5 ? argv[1] : "";
  const size_t packet_bytes = mode.empty() ? 0 : std::strtoul(argv[2], nullptr, 10);
  if ((mode != "latency" && mode != "bandwidth") || packet_bytes <= kLastWordBytes) {
    std::fputs("usage: udp_baseline latency|bandwidth PACKET_BYTES PORT [SERVER_ADDRESS]\n",
               stderr);
    return 2;
  }
  const char* server = argv[4];
  Socket socket(static_cast<uint16_t>(std::strtoul(argv[3], nullptr, 10)), server);
  if (mode == "latency") {
    server == nullptr ? echo(socket) : ping(socket, packet_bytes);
  } else {
    server == nullptr ? sink(socket) : stream(socket, packet_bytes);
  }
}
