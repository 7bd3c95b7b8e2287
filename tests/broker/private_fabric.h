// A fixture that gives each test a runtime directory, and so a broker, of its own.
#pragma once

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <thread>

#include "broker/client/link.h"
#include "os/clock.h"

namespace weft::broker {

inline bool eventually(const std::function<bool()>& condition) {
  const os::Time deadline = os::now() + std::chrono::seconds(20);
  while (!condition()) {
    if (os::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

// The errno value that `action` throws, with its message, or 0.
inline std::pair<int, std::string> failure_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const os::Error& error) {
    return {error.code(), error.what()};
  }
  return {};
}

class PrivateFabric : public testing::Test {
 protected:
  PrivateFabric() {
    char pattern[] = "/tmp/weft test.XXXXXX";
    root_ = mkdtemp(pattern);
    setenv("WEFT_RUNTIME_DIR", root_.c_str(), 1);
    setenv("WEFT_FABRIC", "test", 1);
  }
  ~PrivateFabric() override {
    std::error_code broker_is_tidying_too;
    std::filesystem::remove_all(root_, broker_is_tidying_too);
  }

  static Link dial() {
    const FabricHome home = FabricHome::from_environment();
    return Link::dial(home, home.open_or_create());
  }

  static pid_t broker_pid() {
    ucred peer{};
    socklen_t size = sizeof peer;
    getsockopt(dial().socket(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer.pid;
  }

  static void kill_broker() {
    Link link = dial();
    const pid_t pid = broker_pid();
    ASSERT_GT(pid, 1);
    kill(pid, SIGKILL);
    ASSERT_TRUE(eventually([&] { return failure_of([&] { link.call(FindNode{}); }).first != 0; }));
  }

  std::string root_;
};

}  // namespace weft::broker
