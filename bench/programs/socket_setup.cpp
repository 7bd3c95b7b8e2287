// The median time for a TCP connection on loopback to be made, carry a byte each way, and be
// closed. The byte matters: SDP does its handshake only when a connection is first used.
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <vector>

#include "os/clock.h"
#include "os/error.h"
#include "os/fd.h"

namespace {

using namespace weft;

constexpr int kWarmUp = 50;
constexpr int kConnections = 1000;

os::Fd make_socket() { return os::Fd(os::check(socket(AF_INET, SOCK_STREAM, 0), "make a socket")); }

void expect_byte(ssize_t result) {
  if (os::check(result, "move a byte") != 1) os::fail(EPIPE, "the peer closed too soon");
}

void serve(const os::Fd& listener) {
  for (int i = 0; i < kWarmUp + kConnections; ++i) {
    const os::Fd connection(os::check(accept(listener.get(), nullptr, nullptr), "accept"));
    char byte = 0;
    expect_byte(read(connection.get(), &byte, 1));
    expect_byte(write(connection.get(), &byte, 1));
  }
}

void call(const sockaddr* server, socklen_t size) {
  std::vector<os::Duration> times;
  for (int i = 0; i < kWarmUp + kConnections; ++i) {
    const os::Time start = os::now();
    os::Fd connection = make_socket();
    os::check(connect(connection.get(), server, size), "connect");
    char byte = 0;
    expect_byte(write(connection.get(), &byte, 1));
    expect_byte(read(connection.get(), &byte, 1));
    connection.reset();
    if (i >= kWarmUp) times.push_back(os::now() - start);
  }
  std::sort(times.begin(), times.end());
  std::printf("us %.2f\n",
              std::chrono::duration<double, std::micro>(times[times.size() / 2]).count());
}

}  // namespace

int main() try {
  os::Fd listener = make_socket();
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  auto* name = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  os::check(bind(listener.get(), name, size), "bind");
  os::check(listen(listener.get(), SOMAXCONN), "listen");
  os::check(getsockname(listener.get(), name, &size), "find the port");
  if (os::check(fork(), "fork") == 0) {
    listener.reset();
    call(name, size);
    return 0;
  }
  serve(listener);
  int status = 0;
  wait(&status);
  return status == 0 ? 0 : 1;
} catch (const os::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
